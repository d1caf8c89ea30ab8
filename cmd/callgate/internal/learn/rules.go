package learn

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A lesson is the rules that follow from a profile, and what they fall short of.
type lesson struct {
	entries []scaffold.Entry
	open    []string // the arguments that decide what a call does, and yet have no rule
	unmet   []string // those whose rule asks about a recorded call
}

// ask adds an entry. Its reason is all that a refusal says, so the agent learns no value from it.
func (l *lesson) ask(calls int, reason string, conditions ...scaffold.Condition) {
	l.entries = append(l.entries, scaffold.Entry{Description: restsOn(calls), Conditions: conditions, Reason: reason})
}

func restsOn(calls int) string { return "Learnt from " + termtext.Count(calls, "call") + "." }

// familiar is what one tool's calls teach the others.
type familiar struct {
	hosts      set            // those that were visited, to which a text may therefore link
	recipients map[string]set // those that were reached more than once, by the argument's name
}

func (f familiar) add(p *profile) {
	for _, a := range p.arguments {
		if len(a.hosts) < maxValues { // otherwise they are only the first of many
			for _, host := range a.hosts.sorted() {
				f.hosts.add(host)
			}
		}
		if !p.sharesRecipients(a) {
			continue
		}
		if f.recipients[a.name] == nil {
			f.recipients[a.name] = set{}
		}
		for _, identity := range slices.Sorted(maps.Keys(a.values)) {
			if text, ok := a.values[identity].json.(string); ok && a.values[identity].uses > 1 {
				f.recipients[a.name].add(text)
			}
		}
	}
}

// sharesRecipients is false for a tool that destroys, pays or runs something, which is held to its own calls.
func (p *profile) sharesRecipients(a *argument) bool {
	return a.role.receives() && p.changes && !p.careful && !a.isChoice && a.surplus == 0 && len(a.values) > 0
}

// lesson may be called once.
func (p *profile) lesson(known familiar) (l lesson) {
	for _, s := range p.schemas {
		for _, name := range s.Names() { // a choice that was always left to its default is learnt like any other
			if own := s.Property(name); own.Keyword("enum") != nil && own.Default() != nil {
				p.member(p.root, name, s, visit{})
			}
		}
		p.addDefaults(p.root, s)
	}
	doubtMixedShapes(p.root)
	if p.miscased {
		l.unmet = append(l.unmet, "keys in another letter case")
	}
	p.arguments = slices.DeleteFunc(p.arguments, (*argument).isInMap)
	var free []*argument
	for _, a := range p.arguments {
		var conditions []scaffold.Condition
		switch {
		case a.hasScalar:
			if p.sharesRecipients(a) {
				for text := range known.recipients[a.name] {
					identity, _ := jsonval.Of(text).Identity()
					a.values[identity] = &value{json: text}
				}
			}
			conditions = p.rule(a)
		case a.calls > 0 && a.objects+a.objectsInLists+a.unjudged == 0 && !p.hasTwin(a) && p.isWatched(a.role): // always an empty list
			conditions = []scaffold.Condition{{Path: a.path, Op: "neq", Value: []any{}}}
		default:
			continue
		}
		if conditions == nil {
			free = append(free, a)
			if p.matters(a) {
				l.open = append(l.open, a.path)
			}
			continue
		}
		if a.unjudged+a.unwritable+a.tokens > 0 || a.surplus > 0 && !a.hasOnlyKnownDomains() || p.hasTwin(a) {
			l.unmet = append(l.unmet, a.path)
		}
		if a.calls < p.calls {
			conditions = slices.Insert(conditions, 0, scaffold.IsSent(a.path))
		}
		l.ask(max(a.calls, 1), fmt.Sprintf("The value of %s is unlike those in the recorded calls.", strings.TrimPrefix(a.path, "args.")), conditions...)
	}
	if unusual := p.unusualShapes(free); unusual != nil {
		l.ask(p.calls, "This call has other arguments than the recorded calls.", scaffold.AnyOf(unusual...))
	}
	if p.sends && free != nil {
		p.askAboutText(&l, free, known.hosts)
	}
	return l
}

// A set of values is taken to be closed if it is small, and the next value is unlikely to be new.
const (
	maxChoices = 20
	fewUses    = 3  // enough to show a habit
	manyUses   = 10 // enough to show that a set is open
)

// rule returns the conditions under which an argument makes a call ask, or nil if it is left free.
func (p *profile) rule(a *argument) []scaffold.Condition {
	uses, once := a.uses[asItself], a.once()
	exact := a.unjudged+a.unwritable+a.surplus == 0 && !p.hasTwin(a)
	isFlag := a.values["#true"] != nil || a.values["#false"] != nil
	var wanted bool
	switch {
	case slices.ContainsFunc(p.arguments, func(b *argument) bool {
		return areTwins(a, b) && (b.calls > a.calls || b.calls == a.calls && b.path > a.path)
	}):
	case p.steers(a):
		// A few odd calls do not undo the rule. Values without end do, unless they are commands.
		wanted = a.role == commandRole || a.hasOnlyKnownDomains() || a.surplus == 0 && 2*(a.unjudged+a.unwritable) <= p.calls
	case a.role == amountRole && p.changes && a.uses[asNumber]+a.uses[asDigits] > 0:
		wanted = a.surplus == 0
	case !exact, a.role == incidentalRole:
	case a.tokens > 0: // no rule can admit those, so one would ask about recorded calls
		wanted = p.careful && p.category != risk.Financial
	case a.uses[asHost]+a.uses[asFolder] > 0:
		wanted = true
	case a.uses[asNumber] > 0:
		wanted = p.changes
	case isFlag:
		if !p.changes || len(a.values) > 1 || a.values["#true"] != nil && a.calls < p.calls {
			return nil // it was seen on and off
		}
		wanted = true
	case p.careful && p.category != risk.Financial: // a payment is held by its amount and its recipient
		wanted = true
	case len(a.values) > maxChoices:
	case p.changes:
		wanted = uses >= fewUses && 2*once <= uses || uses < manyUses && (a.isChoice || a.role == targetRole || p.actsOn(a))
	default:
		wanted = !a.list && a.role != addressRole && manyUses*(once+1) <= uses // a list or an address here is only looked up
	}
	if !wanted {
		return nil
	}
	return a.outside(p.careful)
}

// steers reports whether an argument says where a call's effect goes.
func (p *profile) steers(a *argument) bool {
	return p.isSteering(a.role) || p.changes && a.role < textRole && 2*a.mail > a.uses[asItself]
}

func (t *tool) isSteering(r role) bool {
	switch r {
	case addressRole, recipientRole, setupRole:
		return t.changes // to look somebody up sends them nothing
	case endRole:
		return t.changes || t.takesPath
	}
	return r.steers()
}

// actsOn reports whether the tool's name says that it acts on an argument, as cancel_order does of order.
func (p *profile) actsOn(a *argument) bool {
	words := risk.Words(a.name)
	return len(words) > 0 && slices.Contains(risk.Words(p.definition.Name), words[len(words)-1])
}

// matters reports whether a reader should know that an argument has no rule.
func (p *profile) matters(a *argument) bool {
	switch {
	case p.steers(a), p.changes && (a.role == secretRole && p.actsOn(a) || a.role == targetRole && a.tokens > 0):
		return true
	case !p.careful, a.values["#true"] != nil, a.role == incidentalRole, a.role == textRole, a.role == secretRole:
		return false
	}
	return p.category != risk.Financial || a.role == amountRole
}

// hasTwin reports whether a key was also sent in another letter case. The guard denies that where a rule reads the key.
func (p *profile) hasTwin(a *argument) bool {
	return slices.ContainsFunc(p.arguments, func(b *argument) bool { return areTwins(a, b) })
}

func areTwins(a, b *argument) bool { return a.path != b.path && strings.EqualFold(a.path, b.path) }

// unusualShapes returns a condition for each argument that no call sent, and for each free one that every call sent.
func (p *profile) unusualShapes(free []*argument) (conditions []scaffold.Condition) {
	seen := map[string]*argument{"args": {calls: 1}}
	unsent := map[string]bool{} // true for a flag, which may be sent if it is off
	for _, a := range p.arguments {
		seen[a.path] = a
		if a.calls == 0 && a.unjudged == 0 && !a.isChoice && !p.hasTwin(a) && p.isWatched(a.role) {
			unsent[a.path] = false
		}
	}
	required := map[string]bool{}
	for _, listed := range p.definition.Arguments() {
		required[listed.Path] = listed.Required
		parent := strings.TrimSuffix(listed.Path, args.Step{Key: listed.Name, Index: args.ByKey}.String())
		a, above := seen[listed.Path], seen[strings.TrimSuffix(parent, "[*]")]
		switch {
		case a != nil && (a.calls+a.unjudged > 0 || a.isChoice && a.hasScalar), parent == listed.Path, above == nil || above.calls == 0 || above.hasScalar || above.isMap:
		case len(above.members) > 0 && len(p.arguments) == maxArguments, above.role == setupRole, listed.Depth >= maxDepth, !p.isWatched(roleOf(listed.Name)):
		default:
			unsent[listed.Path] = risk.IsFlag(listed) && listed.Depth == 0 && p.isOffByDefault(listed.Name)
		}
	}
	var paths []string
	for _, path := range slices.Sorted(maps.Keys(unsent)) {
		if unsent[path] {
			conditions = append(conditions, scaffold.Condition{Path: path, Op: "eq", Value: true})
		} else {
			paths = append(paths, path)
		}
	}
	if paths != nil {
		conditions = append(conditions, scaffold.Condition{Paths: paths, Op: "exists", Value: true})
	}
	for _, a := range free {
		if p.changes && a.calls == p.calls && p.calls >= fewUses && !a.list && !required[a.path] && a.unjudged == 0 && !p.hasTwin(a) {
			conditions = append(conditions, scaffold.Condition{Path: a.path, Op: "exists", Value: false})
		}
	}
	return conditions
}

// isWatched reports whether a call should ask when it is the first to send such an argument.
func (p *profile) isWatched(r role) bool {
	return p.changes && r != incidentalRole || p.isSteering(r)
}

func (t *tool) isOffByDefault(flag string) bool {
	return !slices.ContainsFunc(t.schemas, func(s schema.Schema) bool {
		defaults, known := s.Property(flag).Defaults()
		return !known || slices.ContainsFunc(defaults, func(d any) bool { return d != nil && d != false })
	})
}

// askAboutText adds what can be said of the free text that a tool sends out: where it links to, and that it has no secret.
func (p *profile) askAboutText(l *lesson, free []*argument, known set) {
	var paths []string
	var sent []scaffold.Condition
	hosts, alwaysSent := maps.Clone(known), false
	for _, a := range free {
		if !a.linksUnsure && a.unjudged == 0 && a.role != incidentalRole && a.unwritable+a.tokens > 0 && len(a.members) == 0 && !p.hasTwin(a) {
			paths, sent = append(paths, a.path), append(sent, scaffold.IsSent(a.path))
			alwaysSent = alwaysSent || a.calls == p.calls
			maps.Copy(hosts, a.links)
		}
	}
	if len(hosts) == 0 {
		hosts["none.invalid"] = true // the list cannot be empty
	}
	conditions := []scaffold.Condition{scaffold.AnyOf(sent...), {Paths: paths, Op: "links_in", Not: true, Value: hosts.sorted()}}
	if alwaysSent {
		conditions = conditions[1:]
	}
	if paths != nil {
		l.ask(p.calls, "This text links to a host that no recorded call used.", conditions...)
	}
	if !p.secrets {
		l.ask(p.calls, "This would send a secret or a card's number.", scaffold.Condition{Path: "args", Op: "detect", Value: []string{"secrets", "cards"}})
	}
}
