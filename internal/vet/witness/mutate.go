package witness

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A Check is a test that passes under a policy.
type Check struct {
	Tools []string // those that it calls

	// Fails plays the test under another policy. There, a rule has the name that rename gives it.
	Fails func(policy *callgate.Policy, rename func(rule string) string) bool
}

// A Mutant is a small change to a policy that makes it admit other calls, or may.
type Mutant struct {
	Place
	Change string

	// Noticed says that a check failed. If none did, Test is one that would, or nil if none was found.
	Noticed bool
	Test    *Test
}

// Mutate tries the checks on each mutant of a policy. It leaves out the mutants that surely change nothing.
func Mutate(p *Policy, checks []Check, opts Options) (results []Mutant) {
	s, progress, mutants := newSlicer(p), opts.Progress, p.mutants()
	calling := map[string][]Check{}
	for _, check := range checks {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(check.Tools))) {
			calling[name] = append(calling[name], check)
		}
	}
	opts.Progress = nil
	for i, m := range mutants {
		if progress != nil {
			progress(i, len(mutants))
		}
		result, names, concerned := Mutant{Place: p.place(m.rule), Change: m.change}, s.needed(m), checks
		var called []string
		if names != nil {
			concerned, called = calling[names[0]], slices.Clone(names)
			for _, check := range concerned {
				called = append(called, check.Tools...)
			}
		}
		mutated, err := callgate.Parse(p.name, m.apply(s.source(called)))
		if err != nil {
			continue
		}
		result.Noticed = slices.ContainsFunc(concerned, func(check Check) bool { return check.Fails(mutated, m.rename) })
		differs := result.Noticed
		if !differs {
			result.Test, differs = m.witness(s, names, opts)
		}
		if differs {
			results = append(results, result)
		}
	}
	return results
}

func (m mutant) apply(source []byte) []byte {
	value, err := hujson.Parse(source)
	if err != nil || value.Patch(jsonval.Encode(m.patch)) != nil {
		return nil // which does not load
	}
	return value.Pack()
}

// rename returns the name that a rule has in the mutant, where those after a dropped one have moved up.
func (m mutant) rename(rule string) string {
	list, last := path.Split(m.patch[0].Path)
	dropped, err := strconv.Atoi(last)
	rest, isInList := strings.CutPrefix(rule, list)
	index, otherErr := strconv.Atoi(rest)
	switch {
	case m.patch[0].Op != "remove" || !isInList || err != nil || otherErr != nil || index < dropped:
		return rule
	case index == dropped:
		return rule + " (dropped)"
	}
	return list + strconv.Itoa(index-1)
}

// witness returns a test that passes under the real policy and fails under the mutant, and whether there may be one.
func (m mutant) witness(s *slicer, names []string, opts Options) (_ *Test, differs bool) {
	original, source := s.Policy, s.source(names)
	if names != nil {
		original, _ = Parse(s.name, source) // the tools that it lacks are no fault
	}
	mutated, err := Parse(s.name, m.apply(source))
	if err != nil || original == nil {
		return nil, true
	}
	given := opts.Tools
	if len(given) > 0 {
		opts.Tools = map[string]*stage.Tool{}
		if names == nil { // A server may gain a tool.
			name := freshWord(original, mutated)
			opts.Tools[name] = stage.NewTool(object{"name": name})
			maps.Copy(opts.Tools, given)
		} else if given[names[0]] == nil {
			return nil, false
		}
		for _, name := range names {
			if given[name] != nil {
				opts.Tools[name] = given[name]
			}
		}
	}
	for _, c := range []*comparison{newComparison(original, mutated, Stricter, opts), newComparison(mutated, original, Looser, opts)} {
		c.wantsOne = true
		for _, change := range c.run() {
			if differs = true; change.Test != nil {
				return change.Test.forFile(m, given), true
			}
		}
	}
	return nil, differs
}

// forFile makes a witness ready for the test file that has the given tools.
func (t *Test) forFile(m mutant, given map[string]*stage.Tool) *Test {
	t.Name = fmt.Sprintf("%s: %s", m.rule, m.change)
	if len(given) > 0 {
		t.Tools = nil
		for i := range t.Steps {
			step := &t.Steps[i]
			step.Unlisted = step.Unlisted || step.Tool != "" && given[step.Tool] == nil
		}
	}
	return t
}

// A slicer cuts a policy down to the tools that a mutant concerns, so that the work for one does not grow with their number.
type slicer struct {
	*Policy
	head    []byte            // the policy without its tools, and without the closing brace
	entries map[string][]byte // of "tools", as they are written
	byRule  map[string]*policyfile.Block

	// Every slice has the patterns, and the tools that can change what happens to others:
	// those with memory, and two that redact. Of each counter it has two tools.
	always  []string
	sharers map[string][]string
}

func newSlicer(p *Policy) *slicer {
	s := &slicer{Policy: p, head: []byte("{"), entries: map[string][]byte{}, byRule: map[string]*policyfile.Block{}, sharers: map[string][]string{}}
	for _, m := range p.root.Members() {
		if m.Name != "tools" {
			s.head = fmt.Appendf(s.head, "%s:%s,", m.Key.JSON(), m.Value.JSON())
			continue
		}
		for _, tool := range m.Value.Optional().Members() {
			s.entries[tool.Name] = fmt.Appendf(nil, "%s:%s,", tool.Key.JSON(), tool.Value.JSON())
		}
	}
	redacting := 0
	for _, b := range p.doc.Tools {
		isGlobal := p.named[b.Key] == nil || len(b.Labels)+len(b.Remember) > 0
		for _, conditions := range b.Conditions() {
			isGlobal = isGlobal || slices.ContainsFunc(conditions, func(c cond.Condition) bool { return c.Reads(args.FromMemory) })
		}
		if redacting < 2 && slices.ContainsFunc(b.Output, func(r output.Rule) bool { return r.MaxSize == 0 }) {
			isGlobal, redacting = true, redacting+1
		}
		if isGlobal {
			s.always = append(s.always, b.Key)
		} else {
			s.byRule[b.Rule] = b
		}
		for _, l := range b.Limits {
			if len(s.sharers[l.Counter]) < 2 {
				s.sharers[l.Counter] = append(s.sharers[l.Counter], b.Key)
			}
		}
	}
	return s
}

// needed returns the one tool that a mutant concerns and then the others to keep, or nil for the whole policy.
func (s *slicer) needed(m mutant) []string {
	blockOf := func(e edit) *policyfile.Block {
		parts := strings.SplitN(e.Path, "/", 4)
		return s.byRule[strings.Join(parts[:min(3, len(parts))], "/")]
	}
	b := blockOf(m.patch[0])
	if b == nil || slices.ContainsFunc(m.patch, func(e edit) bool { return blockOf(e) != b }) {
		return nil
	}
	names := append([]string{b.Key}, s.always...)
	for _, l := range b.Limits {
		names = append(names, s.sharers[l.Counter]...)
	}
	return names
}

// source returns the policy with only some of its tools. Nil stands for all.
func (s *slicer) source(names []string) []byte {
	if names == nil {
		return slices.Clone(s.doc.Compact)
	}
	text, written := append(slices.Clone(s.head), `"tools":{`...), map[string]bool{}
	for _, name := range slices.Concat(s.always, names) { // so that the patterns keep their order
		if !written[name] {
			text, written[name] = append(text, s.entries[name]...), true
		}
	}
	return append(text, "}}"...)
}
