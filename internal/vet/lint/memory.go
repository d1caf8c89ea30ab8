package lint

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
)

// A memoryRead is one condition on a memory.
type memoryRead struct {
	*cond.Condition
	policyfile.Use
}

func (p *Policy) readsOf(d *memory.Declaration) (reads []memoryRead) {
	for _, b := range p.Blocks() {
		for use, conditions := range b.Conditions() {
			for c := range cond.Leaves(conditions) {
				if c.Memory == d {
					reads = append(reads, memoryRead{c, use})
				}
			}
		}
	}
	return reads
}

// checkMemory reports names that nothing writes or nothing reads, labels that permit, and scopes that cannot be inferred.
func (l *linter) checkMemory() {
	const orElsewhere = `; if Go code or another policy does, say "elsewhere" in its "description"`
	for _, d := range l.Memory {
		declaration, name := jsonval.Pointer("/memory", d.Name), syntax.Quote(d.Name)
		description, _ := l.root.Find(declaration + "/description").Any().(string)
		alone := !d.AllServers && d.Scope != "global" && !strings.Contains(strings.ToLower(description), "elsewhere")
		own := l.readsOf(d)
		written := d.Labelled || d.Remembered
		switch {
		case alone && !written:
			l.report(UnusedMemory, declaration, nil, "nothing writes the memory %s, so it is always empty"+orElsewhere, name)
		case alone && len(own) == 0:
			l.report(UnusedMemory, declaration, nil, "nothing reads the memory %s, so it has no effect"+orElsewhere, name)
		case slices.Contains(l.BothWays, d):
			l.report(MemoryScope, declaration, nil, `the memory %s both permits and restricts, and a reconnect clears it; give it a "scope", or use two names`, name)
		}
		for _, r := range own {
			switch tests := r.Path.From(args.FromMemory); {
			case tests && d.Labelled && r.WantsHeld() == r.Permits:
				l.report(LabelPermits, r.Rule, nil, `the label %s is used to permit, but a label is set even by a call that fails; write it with "remember" in place of "labels"`, name)
			case !tests && alone && written && !l.remembersValues(d):
				l.report(UnusedMemory, r.Rule, nil, `no value is ever in the memory %s: only "remember" with a "from" writes values`, name)
			}
		}
	}
}

func (p *Policy) remembersValues(d *memory.Declaration) bool {
	return slices.ContainsFunc(p.Blocks(), func(b *policyfile.Block) bool {
		return slices.ContainsFunc(b.Remember, func(w policyfile.Write) bool { return w.As == d && w.From != nil })
	})
}
