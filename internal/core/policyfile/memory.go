package policyfile

import (
	"cmp"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/syntax"
)

var memoryKeys = []string{"scope", "for", "servers", "description"}

const day = 24 * time.Hour

// ParseMemory reads a "memory" object that stands alone, for a policy whose rules cannot be
// read here. So a name permits if writes says that it is only remembered into, and may otherwise do either.
// If the policy has no name, what it remembers belongs to loadedAs.
func ParseMemory(rule string, src []byte, policyName, loadedAs string, writes func(name string) (labelled, remembered bool)) ([]*memory.Declaration, error) {
	root, err := syntax.Parse(rule, src)
	if err != nil {
		return nil, err
	}
	declared := readMemory(root)
	for _, d := range declared {
		d.Labelled, d.Remembered = writes(d.Name)
		permits := d.Remembered && !d.Labelled
		d.EitherWay = d.Scope == "" && !permits
		settle(d, permits, policyName, loadedAs)
		if d.EitherWay {
			d.SessionFor = cmp.Or(d.SessionFor, d.For)
		}
	}
	return declared, root.Err()
}

// readMemory returns the declarations as they are written, for [settle] to complete.
func readMemory(n syntax.Node) (declared []*memory.Declaration) {
	for _, m := range n.Members() {
		if m.Name == "" || strings.TrimFunc(m.Name, isBlank) != m.Name {
			m.Key.Errorf("the name of a memory cannot be empty or have spaces around it")
		}
		o := described(m.Value, memoryKeys)
		d := &memory.Declaration{
			Name:       m.Name,
			Scope:      o.Get("scope").Keyword("scope", scopes...),
			AllServers: o.Get("servers").Keyword(`value of "servers"`, "all") == "all",
			For:        readWindow(o.Get("for")),
		}
		if d.For == counter.Month {
			o.Get("for").Errorf(`"for" needs a length, such as "720h", and a month has none`)
		}
		if d.AllServers && d.Scope != "grant" {
			o.Get("servers").Errorf(`"servers" needs "scope": "grant"`)
		}
		declared = append(declared, d)
	}
	return declared
}

// settle fills in what a declaration leaves unsaid, in the way that admits less.
// What permits ends with the session, while what restricts outlasts a reconnect.
func settle(d *memory.Declaration, permits bool, policyName, loadedAs string) {
	switch {
	case d.Scope != "":
	case permits:
		d.Scope = "session"
	case d.For == 0:
		// A session that has read something still has it in its context a day later.
		d.Scope, d.SessionFor = "grant", 30*day
	default:
		d.Scope = "grant"
	}
	d.For, d.Policy = cmp.Or(d.For, day), cmp.Or(policyName, loadedAs)
	*d = *memory.Declare(*d)
	d.Policy = policyName // unnamed policies share the scope "policy", though not their values
}

// settleMemory completes the declarations from how the rules use them.
func (doc *Document) settleMemory(loadedAs string) {
	permits, restricts := map[*memory.Declaration]bool{}, map[*memory.Declaration]bool{}
	for _, b := range doc.Blocks() {
		for _, w := range b.Labels {
			w.As.Labelled = true
		}
		for _, w := range b.Remember {
			w.As.Remembered, permits[w.As] = true, true
		}
		for use, conditions := range b.Conditions() {
			for c := range cond.Leaves(conditions) {
				opens := c.WantsHeld() == use.Permits
				permits[c.Memory] = permits[c.Memory] || opens || c.From != nil
				restricts[c.Memory] = restricts[c.Memory] || !opens
			}
		}
	}
	for _, d := range doc.Memory {
		if d.Scope == "" && permits[d] && restricts[d] {
			doc.BothWays = append(doc.BothWays, d)
		}
		settle(d, permits[d], doc.Name, loadedAs)
	}
}

// declared returns the memory of a name, or records a fault at n.
func (doc *Document) declared(n syntax.Node, name string) *memory.Declaration {
	var names []string
	for _, d := range doc.Memory {
		if d.Name == name {
			return d
		}
		names = append(names, d.Name)
	}
	if near := syntax.Nearest(name, names); near != "" {
		n.Errorf(`the memory %s is not declared under "memory"; did you mean %s?`, syntax.Quote(name), syntax.Quote(near))
	} else if n.Kind() == syntax.String {
		n.Errorf(`the memory %s is not declared under "memory"`, syntax.Quote(name))
	}
	return nil
}
