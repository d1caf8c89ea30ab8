package cond

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/links"
	"github.com/callgate/callgate/internal/core/shell"
	"github.com/callgate/callgate/internal/core/syntax"
)

// compiled is what [Condition.Compile] works out.
type compiled struct {
	test    test          // nil for detect and command_in, which need more than the value
	inverts bool          // the answer is the opposite of the test's
	missing jsonval.Truth // the answer when there is no value at Path
	want    jsonval.Value
	detect  detect.Set

	// These, if set, answer as test does for a plain argument, in fewer steps.
	onText   textTest
	onNumber func(float64) jsonval.Truth

	ignoresDefaults bool
	doubtsOmitted   bool // it is unknown where the handler picks the value
}

// A test judges a value that is present against the value that the condition wants.
type test func(got, want jsonval.Value) jsonval.Truth

type textTest = func(string) jsonval.Truth

// Compile prepares a condition that has no Any. Its error says what is wrong with Value.
func (c *Condition) Compile() (err error) {
	c.compiled = compiled{want: jsonval.Of(c.Value)}
	if c.From == nil {
		if err := checkValue(c.Op, c.want); err != nil {
			return err
		}
	}
	negative := c.Op == "neq" || c.Op == "not_in"
	if c.inverts = c.Not != negative; c.Not || negative {
		c.missing = jsonval.Maybe
	}
	switch c.Op {
	case "eq", "neq":
		if c.test = jsonval.Equal; c.want.Kind == jsonval.String {
			c.onText = oneOf(texts(c.want))
		}
	case "lt", "lte", "gt", "gte":
		c.test, c.onNumber = ordered(c.Op, c.want)
	case "in", "not_in":
		if c.test = inList; len(c.want.List()) > 0 {
			c.test, c.onText = indexed(c.want.List()), oneOf(texts(c.want))
		}
	case "contains":
		c.test = contains
	case "max_size":
		c.test = fits
	case "exists":
		c.inverts, c.ignoresDefaults = c.Not == (c.Value == true), true
		c.missing, c.test = jsonval.Is(c.inverts), func(_, _ jsonval.Value) jsonval.Truth { return jsonval.True }
		c.onText = func(string) jsonval.Truth { return jsonval.True }
	case "detect":
		c.detect, err = Detectors(c.Value)
	case "command_in":
		c.Commands, err = shell.Compile(c.Value, under)
	case "regex":
		c.onText, err = matches(c.want.Text)
	case "under":
		c.onText, err = under(texts(c.want))
	case "glob":
		c.onText, err = glob(texts(c.want))
	case "host_in", "links_in":
		c.onText, err = onHosts(c.Op, texts(c.want))
	}
	if onText := c.onText; c.test == nil && onText != nil {
		c.test = func(got, _ jsonval.Value) jsonval.Truth {
			if got.Kind != jsonval.String {
				return jsonval.Maybe
			}
			return onText(got.Text)
		}
	}
	// An omitted flag is off and omitted text is empty, but a number, a choice or a place may be any.
	c.doubtsOmitted = c.Op == "eq" && c.Value != true ||
		slices.Contains([]string{"in", "lt", "lte", "gt", "gte", "under", "glob", "host_in", "command_in"}, c.Op)
	return err
}

func matches(pattern string) (textTest, error) {
	re, err := Regex(pattern)
	return func(text string) jsonval.Truth { return jsonval.Is(re.MatchString(text)) }, err
}

func onHosts(op string, list []string) (textTest, error) {
	hosts, err := links.NewHosts(op, list)
	if op == "host_in" {
		return hosts.JudgeURL, err
	}
	return hosts.JudgeText, err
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
