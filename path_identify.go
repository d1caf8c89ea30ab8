package callgate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/callgate/callgate/internal/core/contain"
)

// identify is the first stage. It completes the request's caller.
func (g *Guard) identify(ctx context.Context, req *request) *Refusal {
	if err := g.findCaller(ctx, &req.Call.Caller, req.Session); err != nil {
		return req.Call.fail(err)
	}
	return nil
}

// findCaller fills in what is not yet known of the caller.
func (g *Guard) findCaller(ctx context.Context, caller *Caller, session string) (err error) {
	switch {
	case !caller.isZero():
	case g.opts.Identify == nil:
		if stored := storedCaller(ctx); stored != nil {
			if stored.err != nil {
				return fmt.Errorf("identifying the caller: %w", stored.err)
			}
			*caller = stored.caller
		}
	default:
		defer contain.Catch("Identify", &err)
		found, err := g.opts.Identify(ctx)
		if err != nil {
			return fmt.Errorf("identifying the caller: %w", err)
		}
		// A call made from inside a handler stays in that handler's session.
		if outer, _ := CallerFrom(ctx); outer.Grant == found.Grant {
			session = cmp.Or(session, outer.Session)
		}
		*caller = found
	}
	if caller.Session == "" {
		caller.Session = session
	}
	return nil
}
