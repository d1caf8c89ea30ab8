package bench

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"golang.org/x/time/rate"

	"github.com/callgate/callgate"
)

func BenchmarkDecision(b *testing.B) {
	ctx, call := context.Background(), callgate.Call{Tool: "create_charge", Args: chargeArgs()}
	among := func(tools int) func() error {
		policy := mustParse(b, workloadSource(tools))
		return func() error {
			d, err := policy.Evaluate(ctx, call)
			return check(d.Outcome == callgate.Allowed, err)
		}
	}
	programs := celPrograms(b, 50)
	withCEL := func() error {
		out, _, err := programs[call.Tool].Eval(map[string]any{"args": call.Args})
		return check(err == nil && out.Value() == true, err)
	}
	// These two run apart: in turns, the collection of cel-go's garbage would count against callgate.
	for _, c := range []contender{{"callgate", among(50)}, {"cel-go", withCEL}} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := c.call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	b.Run("tools", func(b *testing.B) { race(b, 2000, contender{"50", among(50)}, contender{"10000", among(10_000)}) })
}

func celPrograms(b *testing.B, tools int) map[string]cel.Program {
	env, err := cel.NewEnv(cel.Variable("args", cel.MapType(cel.StringType, cel.DynType)))
	if err != nil {
		b.Fatal(err)
	}
	ast, issues := env.Compile(`args.amount <= 50000.0 && args.currency in ["usd", "eur"] && has(args.reason)`)
	if issues.Err() != nil {
		b.Fatal(issues.Err())
	}
	programs := map[string]cel.Program{}
	for i := range tools {
		if programs[toolName(i)], err = env.Program(ast); err != nil {
			b.Fatal(err)
		}
	}
	return programs
}

// steppingClock reads the real clock, as a server would, and adds a day for each
// million calls, so that the daily cap never fills.
func steppingClock() func() time.Time {
	var calls int64
	return func() time.Time {
		calls++
		return time.Now().Add(time.Duration(calls>>20) * 24 * time.Hour)
	}
}

// handWritten is the workload's checks as an author would write them without a library.
type handWritten struct {
	now      func() time.Time
	tools    map[string]bool
	mu       sync.Mutex
	counters map[handKey]*handCounter
}

type handKey struct{ grant, counter string }

// A handCounter is a fixed window, or with several slots a sliding one.
type handCounter struct {
	latest int64 // the number of the latest slot
	slots  []float64
	spent  float64
}

func (c *handCounter) advance(slot int64) *handCounter {
	for c.latest = max(c.latest, slot-int64(len(c.slots))); c.latest < slot; {
		c.latest++
		expired := &c.slots[c.latest%int64(len(c.slots))]
		c.spent, *expired = c.spent-*expired, 0
	}
	return c
}

func (c *handCounter) add(cost float64) {
	c.slots[c.latest%int64(len(c.slots))] += cost
	c.spent += cost
}

func newHandWritten() *handWritten {
	h := &handWritten{now: steppingClock(), tools: map[string]bool{}, counters: map[handKey]*handCounter{}}
	for i := range 50 {
		h.tools[toolName(i)] = true
	}
	return h
}

func (h *handWritten) counter(key handKey, slots int) *handCounter {
	c := h.counters[key]
	if c == nil {
		c = &handCounter{slots: make([]float64, slots)}
		h.counters[key] = c
	}
	return c
}

func (h *handWritten) do(ctx context.Context, call callgate.Call, run func(context.Context) error) error {
	amount, isNumber := call.Args["amount"].(float64)
	currency, _ := call.Args["currency"].(string)
	if !h.tools[call.Tool] || !isNumber || amount > 50000 || currency != "usd" && currency != "eur" || call.Args["reason"] == nil {
		return errors.New("denied")
	}
	now := h.now().Unix()
	h.mu.Lock()
	calls, spend := h.counter(handKey{call.Caller.Grant, "calls"}, 21).advance(now/3), h.counter(handKey{call.Caller.Grant, "spend"}, 1).advance(now/86400)
	fits := calls.spent+1 <= 9e9 && spend.spent+amount <= 9e9
	if fits {
		calls.add(1)
		spend.add(amount)
	}
	h.mu.Unlock()
	if !fits {
		return errors.New("limited")
	}
	return run(ctx)
}

func BenchmarkDo(b *testing.B) {
	ctx, hand, guard := context.Background(), newHandWritten(), workloadGuard(b)
	call := callgate.Call{Tool: "create_charge", Args: chargeArgs(), Caller: callgate.Caller{Grant: "alice"}}
	race(b, 2000,
		contender{"hand", func() error { return hand.do(ctx, call, succeed) }},
		contender{"callgate", func() error { return guard.Do(ctx, call, succeed) }},
	)
}

// wrapper is an evaluator that only passes calls on.
type wrapper struct{ callgate.Evaluator }

func BenchmarkComposed(b *testing.B) {
	ctx, policy := context.Background(), mustParse(b, workloadSource(50))
	call := callgate.Call{Tool: "create_charge", Args: chargeArgs(), Caller: callgate.Caller{Grant: "alice"}}
	do := func(e callgate.Evaluator, observe func(context.Context, callgate.Event)) func() error {
		guard := callgate.New(e, &callgate.Options{Now: steppingClock(), Store: callgate.NewMemoryStore(nil), Observe: observe})
		return func() error { return guard.Do(ctx, call, succeed) }
	}
	race(b, 2000,
		contender{"alone", do(policy, nil)},
		contender{"all", do(callgate.All(policy), nil)},
		contender{"wrapped", do(wrapper{policy}, nil)},
		contender{"observed", do(policy, func(context.Context, callgate.Event) {})},
	)
}

func succeed(context.Context) error { return nil }

func workloadGuard(b *testing.B) *callgate.Guard {
	return callgate.New(mustParse(b, workloadSource(50)), &callgate.Options{Now: steppingClock(), Store: callgate.NewMemoryStore(nil)})
}

func BenchmarkHandleMessage(b *testing.B) {
	ctx := callgate.WithCaller(context.Background(), callgate.Caller{Grant: "alice"})
	message := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"create_charge","arguments":` + chargeJSON + `}}`)
	serve := func(options ...server.ServerOption) func() error {
		s := workloadServer(options...)
		return func() error {
			response, _ := s.HandleMessage(ctx, message).(mcp.JSONRPCResponse)
			result, ok := response.Result.(*mcp.CallToolResult)
			return check(ok && !result.IsError, nil)
		}
	}
	race(b, 100, contender{"bare", serve()}, contender{"hand", serve(newHandWritten().install)}, contender{"callgate", serve(workloadGuard(b).Install)})
}

func (h *handWritten) install(s *server.MCPServer) {
	server.WithToolFilter(func(_ context.Context, tools []mcp.Tool) []mcp.Tool {
		return slices.DeleteFunc(tools, func(t mcp.Tool) bool { return !h.tools[t.Name] })
	})(s)
	s.Use(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			caller, _ := callgate.CallerFrom(ctx)
			if err := h.do(ctx, callgate.Call{Tool: req.Params.Name, Args: req.GetArguments(), Caller: caller}, succeed); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}
	})
}

func workloadServer(options ...server.ServerOption) *server.MCPServer {
	s := server.NewMCPServer("payments", "1", options...)
	for i := range 50 {
		tool := mcp.NewTool(toolName(i), mcp.WithNumber("amount"), mcp.WithString("currency"), mcp.WithString("customer"), mcp.WithString("reason"))
		s.AddTool(tool, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultText("ok"), nil
		})
	}
	return s
}

func BenchmarkMillionCounters(b *testing.B) {
	const n = 1_000_000
	measure := func(fill func() any) func(*testing.B) {
		return func(b *testing.B) {
			for b.Loop() {
				before := liveHeap()
				kept := fill()
				b.ReportMetric(float64(liveHeap()-before)/n, "B/counter")
				runtime.KeepAlive(kept)
			}
		}
	}
	grant := func(i int) string { return "grant-" + strconv.Itoa(i) }
	b.Run("callgate", measure(func() any {
		policy := mustParse(b, []byte(`{"version": "1", "default": "deny", "tools": {"calls": {"rate_limit": "10/day"}}}`))
		now := time.Now()
		guard := callgate.New(policy, &callgate.Options{Now: func() time.Time { return now }, Store: callgate.NewMemoryStore(nil)})
		for i := range n {
			call := callgate.Call{Tool: "calls", Caller: callgate.Caller{Grant: grant(i)}}
			if err := guard.Do(context.Background(), call, succeed); err != nil {
				b.Fatal(err)
			}
		}
		return guard
	}))
	b.Run("rate.Limiter", measure(func() any {
		limiters := map[string]*rate.Limiter{}
		for i := range n {
			limiters[grant(i)] = rate.NewLimiter(1, 10)
		}
		return limiters
	}))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools last for two collections
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
