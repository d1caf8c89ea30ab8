package callgate

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"

	"github.com/callgate/callgate/store"
)

// This file puts the lines of a bill into the form that a store takes.

// appendCharges appends a caller's charge for each line.
func (g *Guard) appendCharges(charges []store.Charge, caller *Caller, lines []line) []store.Charge {
	from := len(charges)
	charges = append(charges, make([]store.Charge, len(lines))...)
	for i := range lines {
		n, c := &lines[i], &charges[from+i]
		c.Cost, c.Max, c.Burst = n.cost, n.max, n.burst
		n.limit.setKey(&c.Key)
		g.locate(&c.Key, caller, n.limit.Policy)
		if c.Key.Kind == Distinct {
			c.Value = n.perValue
		} else {
			c.Key.PerValue = n.perValue
		}
	}
	return charges
}

// setKey fills in the parts of a key that a limit gives.
func (l *Limit) setKey(k *store.Key) {
	k.Kind, k.Window, k.Counter, k.Scope = cmp.Or(l.Kind, Fixed), l.Window, l.Counter, cmp.Or(l.Scope, ScopeGrant)
	if l.terms != nil {
		k.Per, k.Zone = l.terms.PerText, l.terms.Zone
	}
}

// locate fills in whose a key is, by its scope.
func (g *Guard) locate(k *store.Key, caller *Caller, policyName string) {
	k.Server, k.DryRun = g.opts.Server, g.opts.DryRun
	switch k.Scope {
	case ScopeGrant:
		k.Owner = caller.Grant
	case ScopeSession:
		k.Owner, k.Session = caller.Grant, caller.Session
	case ScopePolicy:
		k.Owner = policyName
	case ScopeGlobal:
		k.Server = ""
	}
}

// refundDigest identifies the charges that a refund would give back.
func (g *Guard) refundDigest(caller *Caller, b *bill) [sha256.Size]byte {
	var text []byte
	for _, c := range g.appendCharges(nil, caller, pick(b.lines, func(n *line) bool { return n.refundAfter != "" })) {
		text = binary.AppendVarint(append(text, c.Key.String()...), int64(c.Cost))
	}
	return sha256.Sum256(text)
}
