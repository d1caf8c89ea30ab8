// Package cond compiles and evaluates the conditions of a policy.
package cond

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/links"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/shell"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Operators lists the operators' names.
var Operators = []string{
	"eq", "neq", "lt", "lte", "gt", "gte", "in", "not_in",
	"regex", "contains", "exists", "under", "host_in", "max_size", "links_in", "detect", "glob", "command_in",
}

// TakesValueFrom reports whether an operator can compare with another value of the call.
func TakesValueFrom(op string) bool {
	return slices.Index(Operators, op) <= slices.Index(Operators, "not_in")
}

// A Condition compares the value at Path, or each of those at Paths, with Value
// or with the value at From. Or it has nothing but Any, and holds if one of those does.
// Once compiled it never changes, so rules and goroutines can share it.
type Condition struct {
	Path  *args.Path
	Paths []*args.Path
	Op    string
	Value any
	From  *args.Path
	Not   bool

	Any []Condition // none of them has Any itself

	// Memory is the declaration of the memory that Path or From names.
	Memory *memory.Declaration

	// Commands is the Value of command_in, once compiled.
	Commands shell.Entries

	// AllTools says that the condition stands in all_tools, and so meets tools that have none of its Paths.
	AllTools bool

	ignoresDefaults bool
	doubtsOmitted   bool // it is unknown where the handler picks the value
	detect          detect.Set
	want            jsonval.Value
	test            test
	missing         jsonval.Truth // the answer when there is no value at Path
}

// Leaves yields the conditions in order, with each one that has Any replaced by those.
func Leaves(conditions []Condition) iter.Seq[*Condition] {
	return func(yield func(*Condition) bool) {
		for i := range conditions {
			leaves := conditions[i].Any
			if leaves == nil {
				leaves = conditions[i : i+1]
			}
			for j := range leaves {
				if !yield(&leaves[j]) {
					return
				}
			}
		}
	}
}

// Places returns Paths, or else Path alone. A condition with Any has none.
func (c *Condition) Places() []*args.Path {
	if c.Path != nil {
		return []*args.Path{c.Path}
	}
	return c.Paths
}

// Reads reports whether one of the condition's paths starts at one of the roots.
func (c *Condition) Reads(roots ...args.Root) bool {
	for i := range c.Any {
		if c.Any[i].Reads(roots...) {
			return true
		}
	}
	return c.Path.From(roots...) || c.From.From(roots...) ||
		slices.ContainsFunc(c.Paths, func(p *args.Path) bool { return p.From(roots...) })
}

// WantsHeld reports whether a condition on a memory comes true by what the memory holds, and not by what it lacks.
func (c *Condition) WantsHeld() bool { return (c.Op == "in" || c.Value == true) != c.Not }

// SeeDefaults makes "exists" true for a default too. It is for the loader.
func (c *Condition) SeeDefaults() { c.ignoresDefaults = false }

// NoteReads adds to r the arguments that the condition reads. It may judge only inputs that such an r has read.
func (c *Condition) NoteReads(r *args.Reads) {
	for i := range c.Any {
		c.Any[i].NoteReads(r)
	}
	use := args.Value
	switch {
	case c.ignoresDefaults:
		use = args.Presence
	case c.Memory == nil && slices.Contains([]string{"eq", "neq", "in", "not_in", "contains"}, c.Op):
		use = args.Whole
		r.AddKeys(c.Value)
	}
	r.AddPath(c.From, use)
	for _, p := range c.Places() {
		if c.Op == "detect" && p.Steps == nil {
			r.AddPath(p, args.Presence)
			continue
		}
		r.AddPath(p, use)
		if c.Paths != nil && c.Op != "exists" || c.Commands != nil {
			r.AddPath(p.Each(), use)
		}
	}
}

// A test judges a value that is present against the value that the condition wants.
type test func(got, want jsonval.Value) jsonval.Truth

// Compile prepares the condition. Its error says what is wrong with Value.
func (c *Condition) Compile() (err error) {
	c.want = jsonval.Of(c.Value)
	if c.From == nil {
		if err := checkValue(c.Op, c.want); err != nil {
			return err
		}
	}
	switch c.Op {
	case "eq":
		c.test = jsonval.Equal
	case "neq":
		c.test, c.missing = not(jsonval.Equal), jsonval.Maybe
	case "lt":
		c.test = ordered(-1, -1)
	case "lte":
		c.test = ordered(-1, 0)
	case "gt":
		c.test = ordered(1, 1)
	case "gte":
		c.test = ordered(0, 1)
	case "in":
		c.test = c.membership(c.want)
	case "not_in":
		c.test, c.missing = c.membership(c.want), jsonval.Maybe
	case "regex":
		c.test, err = matches(c.want.Text)
	case "contains":
		c.test = contains
	case "exists":
		c.test, c.missing, c.ignoresDefaults = exists, jsonval.Is(c.want.Float == 0), true
	case "under":
		c.test, err = under(texts(c.want))
	case "glob":
		c.test, err = glob(texts(c.want))
	case "host_in", "links_in":
		c.test, err = onHosts(c.Op, texts(c.want))
	case "command_in":
		c.Commands, err = shell.Compile(c.Value, underDirs)
	case "max_size":
		c.test = fits
	case "detect":
		c.detect, err = Detectors(c.Value)
	}
	if c.Not && c.Op != "exists" {
		c.missing = jsonval.Maybe
	}
	// An omitted flag is off and omitted text is empty, but a number, a choice or a place may be any.
	c.doubtsOmitted = c.Op == "eq" && c.Value != true ||
		slices.Contains([]string{"in", "lt", "lte", "gt", "gte", "under", "glob", "host_in", "command_in"}, c.Op)
	return err
}

// Detectors reads the name of a detector, or a list of names.
func Detectors(names any) (set detect.Set, _ error) {
	for _, name := range texts(jsonval.Of(names)) {
		named := detect.Named(strings.ToLower(strings.TrimSpace(name)))
		if named == 0 {
			return 0, fmt.Errorf("unknown detector %s; %s", syntax.Quote(name), syntax.Suggest(name, detect.Names))
		}
		set |= named
	}
	if set == 0 {
		return 0, errors.New(`a detector must be "secrets", "cards" or a list of them`)
	}
	return set, nil
}

// checkValue returns an error unless the operator can use the value.
func checkValue(op string, v jsonval.Value) error {
	need := func(ok bool, what string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("the value of %s must be %s", op, what)
	}
	switch v.Kind {
	case jsonval.Null:
		return fmt.Errorf(`the value of %s cannot be null; to test for a missing argument use "op": "exists"`, op)
	case jsonval.Unknown:
		return errors.New("the value is a number out of range")
	}
	switch op {
	case "lt", "lte", "gt", "gte":
		return need(v.Kind == jsonval.Number, "a number")
	case "in", "not_in":
		if jsonval.HoldsNull(v.List()) {
			return fmt.Errorf(`the list of %s cannot hold null; to test for a missing argument use "op": "exists"`, op)
		}
		return need(v.Kind == jsonval.List, "a list")
	case "regex":
		return need(v.Kind == jsonval.String, "a string")
	case "exists":
		return need(v.Kind == jsonval.Bool, "true or false")
	case "under", "glob", "host_in", "links_in", "detect":
		return need(len(texts(v)) > 0, "a string or a list of strings that is not empty")
	case "max_size":
		return need(v.Kind == jsonval.Number && v.Float >= 0 && !v.IsFraction(), "a whole number, 0 or more")
	}
	return nil
}

// texts returns a string or a list of strings as a list, and nil for anything else.
func texts(v jsonval.Value) (list []string) {
	if v.Kind == jsonval.String {
		return []string{v.Text}
	}
	for _, element := range v.List() {
		text, ok := element.(string)
		if !ok {
			return nil
		}
		list = append(list, text)
	}
	return list
}

func not(t test) test {
	return func(got, want jsonval.Value) jsonval.Truth { return t(got, want).Not() }
}

// ordered tests that got compares with want as least, most or between.
func ordered(least, most int) test {
	return func(got, want jsonval.Value) jsonval.Truth {
		if got.Kind != jsonval.Number || want.Kind != jsonval.Number {
			return jsonval.Maybe
		}
		order, known := jsonval.Compare(got, want)
		if !known {
			return jsonval.Maybe
		}
		return jsonval.Is(least <= order && order <= most)
	}
}

// onText makes a test that is unknown for anything but a string.
func onText(judge func(string) jsonval.Truth) test {
	return func(got, _ jsonval.Value) jsonval.Truth {
		if got.Kind != jsonval.String {
			return jsonval.Maybe
		}
		return judge(got.Text)
	}
}

// Regex compiles a pattern, with errors for the author of a policy.
func Regex(pattern string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("bad regex (RE2 syntax): %q", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if strings.Contains(pattern, "\b") {
		return nil, errors.New(`bad regex: JSON reads \b as a backspace; write \\b for a word boundary`)
	}
	return re, nil
}

func matches(pattern string) (test, error) {
	re, err := Regex(pattern)
	return onText(func(text string) jsonval.Truth { return jsonval.Is(re.MatchString(text)) }), err
}

func onHosts(op string, list []string) (test, error) {
	hosts, err := links.NewHosts(op, list)
	if op == "host_in" {
		return onText(hosts.JudgeURL), err
	}
	return onText(hosts.JudgeText), err
}

func contains(got, want jsonval.Value) jsonval.Truth {
	if got.Kind == jsonval.String && want.Kind == jsonval.String {
		return jsonval.Is(strings.Contains(got.Text, want.Text))
	}
	if got.Kind != jsonval.List {
		return jsonval.Maybe
	}
	answer := jsonval.False
	for _, element := range got.List() {
		answer = max(answer, jsonval.Equal(jsonval.Of(element), want))
	}
	return answer
}

// isScopeClaim reports whether a path names the claim that lists OAuth scopes, with spaces between them.
func isScopeClaim(p *args.Path) bool {
	return p.Text == "caller.claims.scope" || p.Text == "caller.claims.scp"
}

// containsWords is contains for scopes, where "refunds" must not be found in "refunds:read".
func containsWords(got, want jsonval.Value) jsonval.Truth {
	if got.Kind != jsonval.String || want.Kind != jsonval.String {
		return contains(got, want)
	}
	for wanted := range strings.FieldsSeq(want.Text) {
		found := false
		for word := range strings.FieldsSeq(got.Text) {
			found = found || word == wanted
		}
		if !found {
			return jsonval.False
		}
	}
	return jsonval.True
}

func exists(_, want jsonval.Value) jsonval.Truth { return jsonval.Is(want.Float != 0) }

func fits(got, want jsonval.Value) jsonval.Truth {
	switch got.Kind {
	case jsonval.String:
		return jsonval.Is(float64(len(got.Text)) <= want.Float)
	case jsonval.List:
		return jsonval.Is(float64(len(got.List())) <= want.Float)
	}
	return jsonval.Maybe
}
