package witness

import (
	"slices"
	"strconv"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// A clause holds if one of its atoms does. So the empty clause never holds.
type clause []*atom

// A rule lets a call pass if all of its clauses hold.
type rule struct {
	name    string
	clauses []clause
}

// A side is what one policy says of the calls in a scope.
type side struct {
	*Policy
	scope    *scope
	listedBy string // the first block that lists the names, or ""

	// A call runs if it passes runs, is not asked about if it passes unasked, and is not withheld if it passes shown.
	runs, unasked, shown []rule

	outputs output.Rules
	limits  []limit
	writes  []write
}

// A limit applies to a call unless the call is spared.
type limit struct {
	*policyfile.Limit
	spared []clause
}

// A write is a label, which is set unless its clauses hold, or a "remember", which needs them to hold.
type write struct {
	*policyfile.Write
	isLabel bool
	clauses []clause
}

func refusal(name string) rule { return rule{name, []clause{{}}} }

func at(list string, i int) string { return list + "/" + strconv.Itoa(i) }

func (s *scope) newSide(p *Policy) *side {
	d := &side{Policy: p, scope: s}
	blocks := s.blocksOf(p)
	if i := slices.IndexFunc(blocks, s.isListedBy); i >= 0 {
		d.listedBy = blocks[i].Rule
	}
	hidden := slices.IndexFunc(p.doc.Hide, s.fits)
	denied := slices.IndexFunc(blocks, func(b *policyfile.Block) bool { return b.Action == "deny" })
	switch {
	case s.target == "" && hidden >= 0:
		d.runs = []rule{refusal(policyfile.HideRule(hidden))}
	case d.listedBy == "" && !p.doc.DefaultAllow:
		d.runs = []rule{refusal("/default")}
	case denied >= 0:
		d.runs = []rule{refusal(blocks[denied].Rule + "/action")}
	case d.listedBy == "" && p.doc.DefaultAsks:
		d.unasked = []rule{refusal("/default")}
	}
	if d.runs != nil {
		return d
	}
	if s.target == "" {
		blocks = append(blocks, p.doc.AllTools)
	} else {
		d.outputs = slices.DeleteFunc(slices.Clone(p.doc.AllTools.Output), func(r output.Rule) bool { return r.Detect == 0 && r.Regex == nil })
	}
	for _, b := range blocks {
		d.add(b)
	}
	for _, l := range d.limits {
		d.runs = append(d.runs, rule{l.Rule, s.either(l.spared, d.chargeable(l.Limit))})
	}
	return d
}

func (d *side) add(b *policyfile.Block) {
	unlessFalse := func(rules *[]rule, entries []policyfile.Entry) {
		for _, e := range entries {
			*rules = append(*rules, rule{e.Rule, d.someFalse(e.Conditions)})
		}
	}
	for _, e := range b.Require {
		d.runs = append(d.runs, rule{e.Rule, d.allTrue(e.Conditions)})
	}
	unlessFalse(&d.runs, b.DenyIf)
	if b.Action == "require_approval" {
		d.unasked = append(d.unasked, refusal(b.Rule+"/action"))
	}
	unlessFalse(&d.unasked, b.ApproveIf)
	unlessFalse(&d.shown, b.ResultDenyIf)
	d.outputs = append(d.outputs, b.Output...)
	for i := range b.Limits {
		d.limits = append(d.limits, limit{&b.Limits[i], d.someFalse(b.Limits[i].Conditions)})
	}
	for i := range b.Labels {
		d.writes = append(d.writes, write{&b.Labels[i], true, d.someFalse(b.Labels[i].Conditions)})
	}
	for i := range b.Remember {
		d.writes = append(d.writes, write{&b.Remember[i], false, d.allTrue(b.Remember[i].Conditions)})
	}
}

// allTrue returns the clauses which say that each condition is true.
func (d *side) allTrue(conditions []cond.Condition) (clauses []clause) {
	for i := range conditions {
		clauses = append(clauses, d.atoms(conditions, i, true))
	}
	return clauses
}

// someFalse returns the clauses which say that one of the conditions is false.
func (d *side) someFalse(conditions []cond.Condition) []clause {
	clauses := []clause{{}}
	for i := range conditions {
		clauses = d.scope.either(clauses, each(d.atoms(conditions, i, false)))
	}
	return clauses
}

// chargeable returns the clauses which say that a call has a cost and a counter for a limit.
func (d *side) chargeable(l *policyfile.Limit) []clause {
	if l.CostFrom == nil && l.Cost > l.Burst {
		return []clause{{}}
	}
	var needs []*atom
	for _, path := range l.Per {
		if !path.From(args.FromGrant, args.FromToolName, args.FromHour, args.FromWeekday) { // every call has those
			needs = append(needs, d.newAtom(&cond.Condition{Path: path, Op: opPer}, true, nil))
		}
	}
	if l.CostFrom != nil {
		needs = append(needs, d.newAtom(&cond.Condition{Path: l.CostFrom, Op: opCost, Value: l.Burst}, true, nil))
	}
	return each(needs)
}

// each returns the clauses which say that each atom holds.
func each(atoms []*atom) (clauses []clause) {
	for _, a := range atoms {
		clauses = append(clauses, clause{a})
	}
	return clauses
}

// maxClauses bounds one rule, in which each "any" multiplies the clauses.
const maxClauses = 1024

// either returns the clauses which say that all of a hold, or all of b.
func (c *comparison) either(a, b []clause) (clauses []clause) {
	if len(a)*len(b) > max(maxClauses, len(a), len(b)) {
		c.tooLarge = true
		return a
	}
	for _, first := range a {
		for _, second := range b {
			clauses = append(clauses, slices.Concat(first, second))
		}
	}
	return clauses
}

func clausesOf(lists ...[]rule) (clauses []clause) {
	for _, r := range slices.Concat(lists...) {
		clauses = append(clauses, r.clauses...)
	}
	return clauses
}

// bothRun returns the clauses which say that both policies run a call.
func (s *scope) bothRun() []clause { return clausesOf(s.next.runs, s.base.runs) }

// mayBeNamed reports whether a name is one of the scope's.
func (s *scope) mayBeNamed(name string) bool {
	return !slices.ContainsFunc(s.keys, func(key string) bool { return !match.Glob(key, name) })
}
