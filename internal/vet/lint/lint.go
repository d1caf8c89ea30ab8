// Package lint checks a JSON policy against what a server really lists.
//
// It reports only what the schemas make certain or very likely. Where a schema
// is silent, or a rule is too involved to decide, it says nothing.
package lint

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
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
	OpenSibling     Check = "open-sibling"
	UnknownItem     Check = "unknown-item"
	WrongOperator   Check = "wrong-operator"
	UnanchoredRegex Check = "unanchored-regex"
	BroadCommand    Check = "broad-command"
	MemoryScope     Check = "memory-scope"
	UnusedMemory    Check = "unused-memory"
	LabelPermits    Check = "label-permits"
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
		subject = syntax.Quote(f.Tools[0])
		if n > 1 {
			subject += " and " + termtext.Count(n-1, "other tool")
		}
		subject += ": "
	}
	return termtext.Line(fmt.Sprintf("%s:%d:%d: %s%s (%s)", f.File, f.Line, f.Column, subject, f.Message, f.Check))
}

// Read parses the JSON policy at a path.
func Read(path string) (*Policy, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// A Policy is a valid policy, ready to be checked.
type Policy struct {
	*policyfile.Document
	root syntax.Node
}

// Parse reads a policy as the library does. The name is for positions.
func Parse(name string, src []byte) (*Policy, error) {
	doc, err := policyfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	root, err := syntax.Parse(name, src)
	if err != nil {
		return nil, err
	}
	return &Policy{doc, root}, nil
}

// placeOf returns where the value at a JSON Pointer stands.
func (p *Policy) placeOf(rule string) syntax.Position { return p.root.Find(rule).Position() }

// Admits returns the rule that admits a tool, which is its first block or else "/default", and that rule's position.
func (p *Policy) Admits(name string) (rule string, at syntax.Position) {
	rule = "/default"
	if blocks := p.blocksOf(name); len(blocks) > 1 {
		rule = blocks[0].Rule
	}
	return rule, p.placeOf(rule)
}

// Check returns the findings in file order. The slice is not nil.
func (p *Policy) Check(listed toollist.Listing) []Finding {
	l := &linter{Policy: p, findings: []Finding{}, index: map[findingKey]int{}, faulty: map[string]bool{}}
	matched := map[*policyfile.Block][]*tool{}
	var tools []*tool
	for _, definition := range listed.Tools {
		t := p.toolOf(definition)
		tools = append(tools, t)
		for _, b := range t.blocks {
			matched[b] = append(matched[b], t)
		}
	}

	l.checkNames(tools, matched)
	l.matchItems(listed, matched)
	for _, b := range p.Blocks() {
		if live := l.reachable(b, matched[b]); len(live) > 0 {
			l.checkArguments(b, live)
			l.checkEntries(b, live)
			l.checkLimits(b, live)
			l.checkOperators(b, live)
		}
	}
	for _, t := range tools {
		l.checkDanger(t)
	}
	l.checkSiblings(tools)
	l.checkMemory()
	slices.SortStableFunc(l.findings, func(a, b Finding) int { return cmp.Or(a.Line-b.Line, a.Column-b.Column) })
	return l.findings
}

type linter struct {
	*Policy
	findings []Finding
	index    map[findingKey]int
	faulty   map[string]bool // rules that misread an argument, about which nothing more is reported
}

type findingKey struct{ rule, message string }

// report adds a finding. Those that differ only in their tools become one.
func (l *linter) report(check Check, rule string, tools []*tool, format string, args ...any) {
	key := findingKey{rule, fmt.Sprintf(format, args...)}
	i, seen := l.index[key]
	if !seen {
		at := l.placeOf(rule)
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
