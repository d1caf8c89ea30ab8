package learn

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/recording"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// A call is the arguments of one record.
type call struct {
	args           map[string]any
	reading        args.Reading // has the values marked that no rule can judge
	roundsIntegers bool
}

// newCall fails if the arguments were not recorded, or are ambiguous.
func newCall(r *recording.Record) (*call, bool) {
	c := &call{roundsIntegers: r.RoundsIntegers}
	if r.Args.Missing() {
		return c, !slices.Contains(r.Cut, recording.PartArgs)
	}
	decoded, err := jsonval.Decode(r.Args)
	c.args, _ = decoded.(map[string]any)
	return c, err == nil && c.args != nil
}

// A tool holds what was seen of one tool or prompt.
type tool struct {
	definition              toollist.Tool
	base                    scaffold.Rules
	category                risk.Category
	changes, sends          bool
	takesPath, takesCommand bool

	schemas  []schema.Schema // the listing's or the first recorded one, and a few that it changed to
	schemaOf map[*recording.Definition]schema.Schema

	all       *profile
	questions []*question
}

// A question is an entry of the starting policy, and the calls that it would have asked about.
type question struct {
	scaffold.Entry
	conditions []cond.Condition
	reads      args.Reads
	asked      *profile
}

func newTool(definition toollist.Tool, base scaffold.Rules, first *call) *tool {
	t := &tool{definition: definition, base: base, category: risk.Rate(definition).Category,
		schemas: []schema.Schema{schema.Of(definition.Input())}, schemaOf: map[*recording.Definition]schema.Schema{}}
	t.changes, t.sends = t.category != risk.Read, risk.TraitsOf(definition).Has(risk.Sends)
	var addressed, hasMessage bool
	for _, name := range slices.Concat(t.schemas[0].Names(), args.Names(first.args, nil)) {
		r := roleOf(name)
		t.sends = t.sends || r.receives() || r == urlRole
		t.takesPath = t.takesPath || r == pathRole
		t.takesCommand = t.takesCommand || r == commandRole && t.schemas[0].Property(name).Keyword("enum") == nil
		addressed, hasMessage = addressed || r == addressRole, hasMessage || name == "body" || name == "message"
	}
	t.changes = t.changes || t.takesCommand || addressed && hasMessage // whatever its name says
	t.sends = t.sends && t.changes && !t.takesCommand
	t.all = newProfile(t, t.category.Dangerous() || t.takesCommand || base.Action != "")
	for _, e := range base.ApproveIf {
		q := &question{Entry: e, conditions: compile(e.Conditions), asked: newProfile(t, t.all.careful || e.After == nil)}
		for i := range q.conditions {
			q.conditions[i].NoteReads(&q.reads)
		}
		t.questions = append(t.questions, q)
	}
	return t
}

// alone returns the text of a policy that has only the entries, for a tool named "t".
func alone(entries []scaffold.Entry, memory map[string]scaffold.Memory) []byte {
	p := scaffold.Policy{Version: "1", Default: "deny", Memory: memory, Tools: map[string]scaffold.Rules{"t": {ApproveIf: entries}}}
	return []byte(toollist.Compact(p))
}

func compile(conditions []scaffold.Condition) []cond.Condition {
	doc, err := policyfile.Parse("", alone([]scaffold.Entry{{Conditions: conditions}}, nil))
	if err != nil {
		return nil // it has no conditions
	}
	return doc.Tools[0].ApproveIf[0].Conditions
}

// withoutDead leaves out the entries that lint shows can never fire, mostly because an earlier one always does.
func (t *tool) withoutDead(entries []scaffold.Entry, memory map[string]scaffold.Memory) (live []scaffold.Entry) {
	linted, err := lint.Parse("", alone(entries, memory))
	if err != nil {
		return entries // the whole policy will fail to load, and say why
	}
	findings := linted.Check(toollist.Listing{Tools: []toollist.Tool{{Name: "t", Definition: t.definition.Definition}}})
	for i, e := range entries {
		rule := fmt.Sprint("/tools/t/approve_if/", i)
		if !slices.ContainsFunc(findings, func(f lint.Finding) bool { return f.Check == lint.NeverFires && f.Rule == rule }) {
			live = append(live, e)
		}
	}
	return live
}

// everything reads all of a call's arguments, as no one policy would.
var everything = func() (r args.Reads) {
	r.Add(nil, args.Whole)
	return r
}()

// add learns a call. The labels are those that its grant had.
func (t *tool) add(c *call, d *recording.Definition, labels set) {
	s := t.schema(d)
	_ = everything.Read(&c.reading, c.args, s) // what is too ambiguous as a whole still has its doubts marked
	t.all.add(c)
	for _, q := range t.questions {
		in := args.Input{RoundsIntegers: c.roundsIntegers}
		if !slices.ContainsFunc(q.After, func(label string) bool { return !labels[label] }) &&
			q.reads.Read(&in.Reading, c.args, s) == nil && cond.All(q.conditions, &in, false) != jsonval.False {
			q.asked.add(c)
		}
	}
}

func (t *tool) schema(d *recording.Definition) schema.Schema {
	const most = 8
	if d != nil && t.schemaOf[d] == nil && len(t.schemas) < most && d.Schema != nil {
		t.schemaOf[d] = t.schemas[0]
		if !reflect.DeepEqual(toollist.Schema(d.Schema), t.definition.Input()) {
			t.schemaOf[d] = schema.Of(d.Schema)
			t.schemas = append(t.schemas, t.schemaOf[d])
		}
	}
	if s := t.schemaOf[d]; s != nil {
		return s
	}
	return t.schemas[0]
}

// rules returns the base's rules with the learnt ones. A question of the base is lifted
// for calls like those that it would have asked about, if rules can say what those are like.
func (t *tool) rules(p *scaffold.Policy, known familiar) scaffold.Rules {
	r, all := t.base, t.all.lesson(known)
	r.Description, r.ApproveIf = describe(r.Description, t.all.calls), nil
	if r.Action != "" && all.open != nil {
		p.Warnf("%q still asks every time, since no rule can hold %s to what was recorded", t.definition.Name, strings.Join(all.open, " and "))
		return r
	}
	r.Action, r.Reason = "", ""
	for _, q := range t.questions {
		q.Description = "Kept from the starting policy. It applied to " + termtext.Count(q.asked.calls, "call") + "."
		if q.asked.calls == 0 {
			r.ApproveIf = append(r.ApproveIf, q.Entry)
			continue
		}
		if slices.ContainsFunc(q.Conditions, func(c scaffold.Condition) bool { return c.Op == "command_in" }) && !slices.Contains(all.open, q.Conditions[0].Path) {
			continue // the learnt commands take the place of the read-only ones
		}
		asked := q.asked.lesson(familiar{hosts: known.hosts})
		if asked.open != nil {
			p.Warnf("%q still asks (%s), since no rule can hold %s to what was recorded", t.definition.Name, q.Reason, strings.Join(asked.open, " and "))
			r.ApproveIf = append(r.ApproveIf, q.Entry)
			continue
		}
		for _, e := range asked.entries {
			if !slices.ContainsFunc(all.entries, func(other scaffold.Entry) bool { return reflect.DeepEqual(e.Conditions, other.Conditions) }) {
				e.After, e.Conditions, e.Reason = q.After, slices.Concat(q.Conditions, e.Conditions), q.Reason
				r.ApproveIf = append(r.ApproveIf, e)
			}
		}
		all.unmet = append(all.unmet, asked.unmet...)
	}
	r.ApproveIf = t.withoutDead(append(r.ApproveIf, all.entries...), p.Memory)
	if all.open != nil {
		p.Warnf("%q may be given any %s, since its values fit no rule", t.definition.Name, strings.Join(all.open, " and any "))
	}
	if slices.Sort(all.unmet); all.unmet != nil {
		p.Warnf("%q still asks about some recorded calls, since no rule can safely admit their %s", t.definition.Name, strings.Join(slices.Compact(all.unmet), " or "))
	}
	return r
}
