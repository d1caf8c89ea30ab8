package learn

import (
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Keys can be data too, so what is learnt of a tool's arguments is bounded.
const maxArguments, maxDepth, maxKey = 64, 4, 64

// A profile holds what was seen in the arguments of some of a tool's calls.
type profile struct {
	*tool
	// careful is for calls that destroy, pay or run something. Every argument that can get a rule then gets one.
	careful bool

	calls     int
	root      *argument
	arguments []*argument // parents first
	miscased  bool        // some key was the schema's in another letter case
	secrets   bool        // some call held one
}

func newProfile(t *tool, careful bool) *profile {
	return &profile{tool: t, careful: careful, root: newArgument("", "args", anyRole)}
}

func (p *profile) add(c *call) {
	p.calls++
	p.secrets = p.secrets || p.sends && holdsSecret(c.args)
	p.addMembers(p.root, c.reading.Sent, c.reading.Schema, visit{call: c})
}

// A visit is a step in a walk through a call's arguments, or through a default if there is no call.
type visit struct {
	call   *call
	depth  int
	inList bool // the object is an element of its argument
}

func (p *profile) addMembers(parent *argument, members map[string]any, s schema.Schema, at visit) {
	for _, name := range slices.Sorted(maps.Keys(members)) { // in order, so that a bound cuts off the same ones each time
		if a := p.member(parent, name, s, at); a != nil {
			p.addValue(a, members[name], s.Property(name), visit{call: at.call, depth: at.depth + 1})
		}
	}
}

// member returns nil for a key that no rule should name.
func (p *profile) member(parent *argument, name string, s schema.Schema, at visit) *argument {
	step := args.Step{Key: name, Index: args.ByKey}.String()
	if at.inList {
		step = "[*]" + step
	}
	if a := parent.members[step]; a != nil {
		return a
	}
	// Most servers drop a key that their schema leaves out, but one that could steer a call is not left to that.
	ignored := !s.Declares(name) && len(s.Names()) > 0 && s.Keyword("additionalProperties") != true && !roleOf(name).steers()
	if ignored && slices.ContainsFunc(s.Names(), func(listed string) bool { return strings.EqualFold(listed, name) }) {
		p.miscased = true
	}
	if at.depth > 0 && !s.Declares(name) && len(parent.members) >= maxChoices {
		parent.isMap = true
		return nil
	}
	if ignored || len(p.arguments) == maxArguments || at.depth == maxDepth || len(name) > maxKey || isProse(name) || holdsSecret(name) || holdsToken(name) {
		return nil
	}
	a := newArgument(name, parent.path+step, roleOf(name))
	if parent.role == secretRole || parent.role == textRole && a.role == anyRole {
		a.role = parent.role
	}
	if a.role == setupRole && !p.takesCommand {
		a.role = anyRole
	}
	a.parent, a.list = parent, parent.list
	a.isChoice = s.Property(name).Keyword("enum") != nil || s.Property(name).Items().Keyword("enum") != nil
	if !a.isChoice && strings.HasSuffix(strings.ToLower(name), "value") && roleOf(p.definition.Name) == secretRole { // as of set_password
		a.role = secretRole
	}
	parent.members[step], p.arguments = a, append(p.arguments, a)
	return a
}

func (p *profile) addValue(a *argument, raw any, s schema.Schema, at visit) {
	v := jsonval.Of(raw)
	if v.Kind == jsonval.Null {
		if at.call != nil && s.Default() != nil && s.NamesKind(jsonval.Null) { // it may mean "none" or the default
			a.unjudged++
		}
		return
	}
	more := at.call != nil && a.lastCall == p.calls
	if at.call != nil && !more {
		a.calls, a.lastCall = a.calls+1, p.calls
	}
	isWords := v.Kind == jsonval.List && a.role == commandRole && !a.list && !strings.HasSuffix(a.name, "s")
	if v.Kind != jsonval.List || isWords || a.role == setupRole {
		p.addElement(a, raw, s, at, more)
		return
	}
	a.list, at.inList = true, true
	for i, element := range v.List() {
		p.addElement(a, element, s.Item(i), at, more || i > 0)
	}
}

func (p *profile) addElement(a *argument, raw any, s schema.Schema, at visit, more bool) {
	switch v := jsonval.Of(raw); {
	case v.Kind == jsonval.Object && a.role != setupRole:
		if at.inList {
			a.objectsInLists++
		} else {
			a.objects++
		}
		p.addMembers(a, v.Object(), s, at)
	case v.Kind <= jsonval.Null, v.Kind == jsonval.List && at.inList, at.call != nil && at.call.roundsIntegers && v.IsWrittenOut():
		a.hasScalar, a.linksUnsure = true, true
		a.unjudged++
	default:
		a.add(raw, more)
		if p.sends {
			a.addLinks(v)
		}
	}
}

// doubtMixedShapes marks the arguments whose path did not always lead through the same shape, which a rule cannot judge.
func doubtMixedShapes(a *argument) {
	scalars := 0
	for _, n := range a.uses {
		scalars += n
	}
	for step, member := range a.members {
		member.unjudged += a.unjudged + scalars
		if strings.HasPrefix(step, "[*]") {
			member.unjudged += a.objects
		} else if a.list && !strings.Contains(a.path, "[*]") || a.objectsInLists > 0 {
			member.unjudged++
		}
		doubtMixedShapes(member)
	}
	if a.hasScalar {
		a.unjudged += a.objects + a.objectsInLists
	}
}

// addDefaults learns the defaults of the members that some call may have left out, since rules judge those too.
func (p *profile) addDefaults(parent *argument, s schema.Schema) {
	for _, step := range slices.Sorted(maps.Keys(parent.members)) {
		a, own := parent.members[step], s
		if strings.HasPrefix(step, "[*]") {
			own = s.Items()
		}
		own = own.Property(a.name)
		if a.calls < p.calls || strings.Contains(a.path, "[*]") {
			defaults, _ := own.Defaults()
			for _, d := range defaults {
				p.addValue(a, d, own, visit{})
			}
		}
		p.addDefaults(a, own)
	}
}
