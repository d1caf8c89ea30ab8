package lint

import (
	"slices"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/counter"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// checkLimits reports the limits of a block that always or never refuse.
func (l *linter) checkLimits(b *policyfile.Block, tools []*tool) {
	for _, limit := range b.Limits {
		switch {
		case l.faulty[limit.Rule]:
			continue
		case limit.CostFrom == nil && limit.Cost == 0:
			l.report(NeverFires, limit.Rule, tools, "the limit can never fire: a call costs 0")
		case limit.CostFrom == nil && limit.Cost > limit.Burst && limit.Conditions == nil:
			l.report(NeverPasses, limit.Rule, tools, `no call can pass: one costs %s, and the limit holds %s; to refuse them all, say "action": "deny"`,
				amount.Format(limit.Cost), amount.Format(limit.Burst))
		default:
			i := slices.IndexFunc(b.Limits, func(other policyfile.Limit) bool { return fillsFirst(other, limit) })
			if i >= 0 && !l.shared(limit) {
				l.report(NeverFires, limit.Rule, tools, "the limit can never fire: %s allows less, over a longer window", b.Limits[i].Rule)
			}
		}
		for _, t := range tools {
			for _, path := range append([]*args.Path{limit.CostFrom}, limit.Per...) {
				if path != nil && limit.Conditions == nil && t.argument(path).fault != nil {
					l.report(NeverPasses, limit.Rule, []*tool{t}, "no call can pass: the schema has no %s, and the limit refuses a call without it", path.Text)
				}
			}
		}
	}
}

// fillsFirst reports whether long counts the same calls as short, and is always full before it.
func fillsFirst(long, short policyfile.Limit) bool {
	var fills bool
	switch {
	case short.Kind != counter.Fixed && short.Kind != counter.Sliding:
	case long.Kind == counter.Sliding, long.Kind == counter.Fixed && short.Kind == counter.Fixed && long.Window%short.Window == 0:
		fills = long.Max < short.Max
	case long.Kind == counter.Fixed: // a short window may straddle two long ones
		fills = 2*long.Max <= short.Max
	}
	return fills && long.Window > short.Window && long.Conditions == nil &&
		long.Scope == short.Scope && long.Zone == short.Zone && long.Refund == short.Refund && long.RefundOnSuccess == short.RefundOnSuccess && long.PerText() == short.PerText() &&
		long.CostFrom == nil && short.CostFrom == nil && long.Cost == short.Cost
}

// shared reports whether other calls may fill a limit's counter too.
func (l *linter) shared(limit policyfile.Limit) bool {
	return limit.Scope == "global" || slices.ContainsFunc(l.Blocks(), func(b *policyfile.Block) bool {
		return slices.ContainsFunc(b.Limits, func(other policyfile.Limit) bool {
			return other.Rule != limit.Rule && other.Counter == limit.Counter && other.Window == limit.Window
		})
	})
}
