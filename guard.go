package callgate

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/callgate/callgate/internal/args"
)

// A Guard stands between callers and tool handlers, and lets through only the
// calls that its evaluator allows and its limits have room for. Make one with
// [New]. It is safe for concurrent use, and may guard several servers.
type Guard struct {
	opts      Options // with the defaults filled in
	evaluator atomic.Pointer[Evaluator]
	passages  sync.Pool
	listeners sync.Map // set of *func(), for OnChange
	tools     toolCache
}

// Options configures a [Guard]. Every field is optional.
type Options struct {
	// Server names the server in counters and events. Servers that share a store
	// and a name share counters, and so do those that share a store and have no
	// name. The default is "", not the MCP server's name.
	Server string

	// Store keeps the counters. The default is NewMemoryStore(nil).
	Store Store

	// StoreTimeout is how long to wait for the store. The default is 2 seconds.
	StoreTimeout time.Duration

	// FailOpen lets an allowed call run uncounted when the store fails, where by
	// default it is refused. Each time is logged, and marked in the call's Event.
	FailOpen bool

	// Identify says who is calling; an error refuses the call. The default is
	// what WithCaller stored, or else the anonymous caller.
	Identify func(context.Context) (Caller, error)

	// Approve answers for a call that needs approval. The default is to ask the
	// client's user by elicitation, which trusts the client.
	Approve func(context.Context, Call, Decision) (bool, error)

	// ApprovalTimeout is how long an answer may take. The default is 5 minutes.
	ApprovalTimeout time.Duration

	// PromptsPerMinute is how often one grant's client may be asked. The default is 20.
	PromptsPerMinute int

	// TicketKey signs the tickets that tie a call's round trips together. Replicas
	// must share it, and the store. It needs at least 16 bytes. The default is random.
	TicketKey []byte

	// Observe gets one Event for each request, on the request's goroutine.
	Observe func(context.Context, Event)

	// DryRun decides, counts and reports, but refuses only what Identify rejects.
	// It hides nothing, asks nobody, sets no deadline and fills in no defaults.
	DryRun bool

	// Now is the clock. The default is time.Now.
	Now func() time.Time

	// Logger gets the guard's own errors. The default is slog.Default().
	Logger *slog.Logger
}

// New returns a guard that enforces e. The options may be nil.
func New(e Evaluator, opts *Options) *Guard {
	g := &Guard{}
	g.evaluator.Store(&e)
	if opts != nil {
		g.opts = *opts
	}
	o := &g.opts
	o.StoreTimeout = positiveOr(o.StoreTimeout, 2*time.Second)
	o.ApprovalTimeout = positiveOr(o.ApprovalTimeout, 5*time.Minute)
	o.PromptsPerMinute = positiveOr(o.PromptsPerMinute, 20)
	o.TicketKey = g.ticketKey(o.TicketKey)
	if o.Now == nil {
		o.Now = time.Now
	}
	switch o.Store.(type) {
	case nil:
		o.Store = NewMemoryStore(nil)
	case *memoryStore: // it cannot hang, and a timeout would allocate
	default:
		o.Store = boundedStore{o.Store, o.StoreTimeout}
	}
	return g
}

// Do judges a call, and runs it if it is allowed. It returns run's error, or
// else a [*Refusal]. It needs no SDK, and it checks also when it is called from
// inside a guarded handler.
//
// A call.Caller that is not zero wins over [Options.Identify]. If the decision
// relied on defaults from call.Schema, Do writes them into call.Args first.
func (g *Guard) Do(ctx context.Context, call Call, run func(context.Context) error) error {
	p := g.begin(&call)
	defer p.finish(ctx) // gives back what is due and reports the event, also after a panic
	// From an mcp-go resource or prompt, count in the same session as the connection's tool calls.
	p.round.session, p.round.nowhereToFill = sessionID(ctx), call.Args == nil

	if refusal := p.admit(ctx); refusal != nil {
		return refusal
	}
	if defaults := p.defaults(); len(defaults) > 0 {
		maps.Copy(call.Args, args.Fill(call.Args, defaults))
	}
	running := p.enter(ctx)
	err := run(running)
	p.ending = endingOf(running, err, false)
	return err
}

// SetEvaluator replaces the policy, and tells connected clients that the tool
// list may have changed. Counters are kept. A call that has been judged
// finishes under the old policy.
func (g *Guard) SetEvaluator(e Evaluator) {
	g.evaluator.Store(&e)
	for listener := range g.listeners.Range {
		(*listener.(*func()))()
	}
}

func (g *Guard) logger() *slog.Logger { return cmp.Or(g.opts.Logger, slog.Default()) }

func positiveOr[T int | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}
