package callgate

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/mcpgo"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/storeclient"
	"github.com/callgate/callgate/store"
)

// A Guard stands between callers and tool handlers, and lets through only the
// calls that its evaluator allows and its limits have room for. Make one with
// [New]. It is safe for concurrent use, and may guard several servers.
type Guard struct {
	opts       Options // with the defaults filled in
	store      *storeclient.Client
	current    atomic.Pointer[Evaluator]
	labelHints *rate.Limiter // keeps a runaway agent from flooding the log
	listeners  sync.Map      // set of *func(), for OnChange
	reloading  sync.Mutex    // keeps one Watch from undoing another's part of an All
	tools      mcpgo.Tools

	limitsApprove bool // PromptsPerMinute was set, so it bounds Options.Approve too
}

// Options configures a [Guard]. Every field is optional.
type Options struct {
	// Server names the server in counters and events. Servers on one store have
	// the same counters if they have the same name. The default is "", not the MCP server's name.
	Server string

	// Store keeps the counters and the policy's memory. Without one they are kept
	// in the process, and a call is refused if it needs what a restart must not
	// forget: a window above an hour or a label, unless its scope is the session.
	Store Store

	// StoreTimeout is how long to wait for the store. The default is 2 seconds.
	StoreTimeout time.Duration

	// FailOpen lets an allowed call run uncounted when the store fails, where by
	// default it is refused. Each time is logged, and marked in the call's Event.
	// A call that reads or writes memory never fails open.
	FailOpen bool

	// Identify says who is calling; an error refuses the call. The default is
	// what WithCaller stored, or else the anonymous caller.
	Identify func(context.Context) (Caller, error)

	// Approve answers for a call that needs approval. The default is to ask the
	// client's user by elicitation, which trusts the client. The call has the
	// arguments that the handler would get, with a json.Number where a float64 would
	// round. The context works with CallID and NoteApprover.
	Approve func(context.Context, Call, Decision) (bool, error)

	// ApprovalTimeout is how long an answer may take. The default is 5 minutes.
	ApprovalTimeout time.Duration

	// PromptsPerMinute is how often one grant's client may be asked. The default is 20.
	// If it is set, it also bounds how often Approve is asked for one grant.
	PromptsPerMinute int

	// TicketKey signs what the guard sends with a question, so that an answer approves
	// one call, once. Replicas must share it, and a Store that outlasts them. It
	// needs at least 16 bytes. The default is random.
	TicketKey []byte

	// Observe gets one Event for each request, on the request's goroutine.
	Observe func(context.Context, Event)

	// Record gets each request after Observe does, with its data. The call has its
	// caller, and the arguments as they were sent in RawArgs. Output is the JSON of
	// the result or error after the policy's redaction, or "" if there is none to show.
	Record func(ctx context.Context, e Event, call Call, req adapter.Request, output string)

	// FindSecrets is a scanner of your own, whose matches count as "secrets" beside
	// the built-in ones. It returns pairs of byte offsets, as
	// regexp.FindAllStringIndex does. An error refuses the call or withholds its result.
	FindSecrets func(ctx context.Context, text string) ([][]int, error)

	// DryRun decides, counts and reports, but refuses only what Identify rejects.
	// It hides nothing, asks nobody, sets no deadline, and changes no argument and no result.
	DryRun bool

	// Now is the clock. The default is time.Now.
	Now func() time.Time

	// Logger gets the guard's own errors. The default is slog.Default().
	Logger *slog.Logger
}

// New returns a guard that enforces e. The options may be nil.
func New(e Evaluator, opts *Options) *Guard {
	g := &Guard{labelHints: rate.NewLimiter(rate.Every(time.Minute), 3)}
	if opts != nil {
		g.opts = *opts
	}
	o := &g.opts
	o.StoreTimeout = positiveOr(o.StoreTimeout, 2*time.Second)
	o.ApprovalTimeout = positiveOr(o.ApprovalTimeout, 5*time.Minute)
	g.limitsApprove = o.PromptsPerMinute > 0
	o.PromptsPerMinute = positiveOr(o.PromptsPerMinute, 20)
	o.TicketKey = g.ticketKey(o.TicketKey)
	if o.Now == nil {
		o.Now = time.Now
	}
	backend := o.Store
	if backend == nil {
		backend = NewMemoryStore(nil)
	}
	g.store = storeclient.New(backend, o.StoreTimeout, o.FailOpen)
	g.SetEvaluator(e)
	return g
}

// SetEvaluator replaces the policy, and tells connected clients that their
// lists may have changed. Counters and memory are kept. A call that has been
// judged finishes under the old policy.
func (g *Guard) SetEvaluator(e Evaluator) {
	if err := g.check(e); err != nil {
		g.logger().Error("callgate: calls will be refused", "error", err)
	}
	g.current.Store(&e)
	for listener := range g.listeners.Range {
		(*listener.(*func()))()
	}
}

// check looks for mistakes in the set-up, so that they show before the first call does.
func (g *Guard) check(e Evaluator) error {
	for _, info := range appendPolicies(nil, e, nil) {
		p, isJSON := info.Policy.(*Policy)
		lastingLabel := slices.ContainsFunc(info.Memory, func(d *memory.Declaration) bool { return d.Labelled && Scope(d.Scope) != ScopeSession })
		if g.opts.Store == nil && (lastingLabel || isJSON && slices.ContainsFunc(p.rules.Limits(), func(l Limit) bool { return l.isLasting() })) {
			return memory.ErrNoStore
		}
	}
	if parts, ok := e.(all); ok {
		return slices.DeleteFunc(slices.Clone(parts), func(e Evaluator) bool { return !isPolicy(e) }).checkApart(nil)
	}
	return nil
}

func (g *Guard) ticketKey(given []byte) []byte {
	const shortest = 16
	// Without a store, a restart would forget which tickets were used, and the key would make them valid again.
	if len(given) >= shortest && g.opts.Store != nil {
		return slices.Clone(given)
	}
	if len(given) > 0 {
		g.logger().Error("callgate: Options.TicketKey needs 16 bytes and an Options.Store; using a random key, which replicas do not share")
	}
	return []byte(rand.Text())
}

func (g *Guard) evaluator() Evaluator { return *g.current.Load() }

func (g *Guard) logger() *slog.Logger { return cmp.Or(g.opts.Logger, slog.Default()) }

func positiveOr[T int | time.Duration](value, fallback T) T {
	if value > 0 {
		return value
	}
	return fallback
}

// A Store keeps counters and memory. Packages store/sqlitestore and store/redisstore
// have stores that outlast the process, and package store says how to write another.
type Store = store.Store

// MemoryOptions bounds the memory of [NewMemoryStore].
type MemoryOptions = store.MemoryOptions

// NewMemoryStore returns a store whose counters and memory last as long as the
// process. It runs no goroutine and needs no closing. The options may be nil.
func NewMemoryStore(opts *MemoryOptions) Store { return store.NewMemory(opts) }
