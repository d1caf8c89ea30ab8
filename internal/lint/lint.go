// Package lint holds a JSON policy against the tools that a server really has.
//
// It reports only what the schemas make certain or very likely. Where a schema
// is silent, or a rule is too involved to decide, it says nothing.
package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/policyfile"
	"github.com/callgate/callgate/internal/termtext"
	"github.com/callgate/callgate/internal/toollist"
)

// A Check is a kind of finding. Scripts may rely on these names.
type Check string

// The checks.
const (
	UnknownTool     Check = "unknown-tool"
	UnknownArgument Check = "unknown-argument"
	UnknownValue    Check = "unknown-value"
	WrongType       Check = "wrong-type"
	NeverFires      Check = "never-fires"
	NeverPasses     Check = "never-passes"
	Omitted         Check = "omitted-argument"
	Fraction        Check = "fraction"
	Unguarded       Check = "unguarded-tool"
)

// A Finding is one thing that is wrong with a policy.
type Finding struct {
	File    string   `json:"file"`
	Line    int      `json:"line"`
	Column  int      `json:"column"`
	Check   Check    `json:"check"`
	Rule    string   `json:"rule"`  // a JSON Pointer into the policy
	Tools   []string `json:"tools"` // those that it concerns
	Message string   `json:"message"`
}

// String returns the finding as one line that is safe to print.
func (f Finding) String() string {
	subject := ""
	if n := len(f.Tools); n > 0 {
		if subject = jsonfile.Quote(f.Tools[0]); n > 1 {
			subject += " and " + termtext.Count(n-1, "other tool")
		}
		subject += ": "
	}
	return termtext.Line(fmt.Sprintf("%s:%d:%d: %s%s (%s)", f.File, f.Line, f.Column, subject, f.Message, f.Check))
}

// Read parses the JSON policy at a path.
func Read(path string) (*Policy, error) {
	src, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// A Policy is a valid policy, ready to be checked.
type Policy struct {
	*policyfile.Document
	blocks []*policyfile.Block // those of Tools, then AllTools
	places map[string]jsonfile.Position
}

// Parse reads a policy as the library does. The name is for positions.
func Parse(name string, src []byte) (*Policy, error) {
	doc, err := policyfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	root, err := jsonfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	p := &Policy{doc, append(slices.Clip(doc.Tools), doc.AllTools), doc.Rules}
	p.places["/default"] = root.Find("/default").Position()
	for _, b := range p.blocks {
		p.places[b.Rule] = b.At
	}
	return p, nil
}

// Admits returns what lets a tool past "default", and where that stands.
func (p *Policy) Admits(name string) (rule string, at jsonfile.Position) {
	rule = "/default"
	if blocks := p.blocksOf(name); len(blocks) > 1 {
		rule = blocks[0].Rule
	}
	return rule, p.places[rule]
}

// Check returns the findings in file order. The slice is not nil.
func (p *Policy) Check(listed []toollist.Tool) []Finding {
	l := &linter{Policy: p, findings: []Finding{}, index: map[findingKey]int{}, faulty: map[string]bool{}}
	matched := map[*policyfile.Block][]*tool{}
	var tools []*tool
	for _, definition := range listed {
		t := p.toolOf(definition)
		tools = append(tools, t)
		for _, b := range t.blocks {
			matched[b] = append(matched[b], t)
		}
	}

	l.checkNames(tools, matched)
	for _, b := range p.blocks {
		if live := l.reachable(b, matched[b]); len(live) > 0 {
			l.checkArguments(b, live)
			l.checkEntries(b, live)
			l.checkLimits(b, live)
		}
	}
	for _, t := range tools {
		l.checkDanger(t)
	}
	slices.SortStableFunc(l.findings, func(a, b Finding) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return l.findings
}

type linter struct {
	*Policy
	findings []Finding
	index    map[findingKey]int
	faulty   map[string]bool // rules that misread an argument; what follows from that is not news
}

type findingKey struct{ rule, message string }

// report adds a finding. Those that differ only in their tools become one.
func (l *linter) report(check Check, rule string, tools []*tool, format string, args ...any) {
	key := findingKey{rule, fmt.Sprintf(format, args...)}
	i, seen := l.index[key]
	if !seen {
		at := l.places[rule]
		i, l.index[key] = len(l.findings), len(l.findings)
		l.findings = append(l.findings, Finding{at.File, at.Line, at.Column, check, rule, []string{}, key.message})
	}
	f := &l.findings[i]
	for _, t := range tools {
		if at, listed := slices.BinarySearch(f.Tools, t.Name); !listed {
			f.Tools = slices.Insert(f.Tools, at, t.Name)
		}
	}
}

// hint ends a message about an unknown word with the one that was likely meant, if any.
func hint(word string, known []string) string {
	near := jsonfile.Nearest(word, known)
	if near == "" {
		// A rename often adds or drops a word: path, file_path.
		i := slices.IndexFunc(known, func(k string) bool { return hasWords(k, word) || hasWords(word, k) })
		if i < 0 {
			return ""
		}
		near = known[i]
	}
	return "; did you mean " + jsonfile.Quote(near) + "?"
}

// hasWords reports whether a name holds every word of another.
func hasWords(name, other string) bool {
	name = strings.ToLower(name)
	words := strings.FieldsFunc(strings.ToLower(other), unicode.IsPunct)
	return len(other) >= 4 && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(name, word) })
}
