package callgate_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/policytest"
)

// serveTyped gives a guard a tool whose handler binds a struct, and returns what that handler got.
func serveTyped(t *testing.T, e callgate.Evaluator, tool mcp.Tool, raw string) (got string) {
	t.Helper()
	s := server.NewMCPServer("test", "1", newFixture(e, callgate.Options{}).Install)
	s.AddTool(tool, func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var args struct{ Command string }
		_ = req.BindArguments(&args)
		got = "ran " + args.Command
		return mcp.NewToolResultText(""), nil
	})
	s.HandleMessage(t.Context(), []byte(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "t", "arguments": `+raw+`}}`))
	return got
}

func TestARuleInGoCannotBeShownAnotherValueThanTheHandler(t *testing.T) {
	untyped := decide(func(c callgate.Call) (callgate.Decision, error) {
		if c.Args == nil || c.Args["command"] == "ls" {
			return callgate.Decision{Outcome: callgate.Allowed}, nil
		}
		return callgate.Decision{}, nil
	})
	typed := callgate.Check("t", func(_ context.Context, _ callgate.Caller, args struct {
		Command string `json:"command"`
	}) error {
		if args.Command != "ls" {
			return errors.New("only ls")
		}
		return nil
	})
	described := mcp.NewTool("t", mcp.WithString("command"), mcp.WithObject("env", mcp.AdditionalProperties(map[string]any{"type": "string"})))
	for name, e := range map[string]callgate.Evaluator{"Evaluator": untyped, "Check": typed, "All": callgate.All(allowAll(t), untyped)} {
		for _, tool := range []mcp.Tool{mcp.NewTool("t"), described, mcp.NewToolWithRawSchema("t", "", []byte(`{"type": "object", "additionalProperties": true}`))} {
			for raw, want := range map[string]string{
				`{"command": "ls"}`:                         "ran ls",
				`{"command": "ls", "id": 9007199254740993}`: "ran ls",
				`{"command": "ls", "Command": "echo x"}`:    "",
				`{"command": "echo x", "command": "ls"}`:    "",
				`{"Command": "ls"}`:                         "",
				`{"command": "ls", "COMMAND": "x", "a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1, "g": 1}`: "",
			} {
				if got := serveTyped(t, e, tool, raw); got != want {
					t.Errorf("%s, %s: got %q, want %q", name, raw, got, want)
				}
			}
		}
		if got := serveTyped(t, e, described, `{"command": "ls", "env": {"no_proxy": "a", "NO_PROXY": "a"}}`); got != "ran ls" {
			t.Errorf("%s refused a map that has a key in two cases", name)
		}
	}
}

func TestAnEvaluatorMeetsOneTypeOfNumber(t *testing.T) {
	var met []string
	e := decide(func(c callgate.Call) (callgate.Decision, error) {
		if c.Args != nil {
			met = append(met, fmt.Sprintf("%T %T", c.Args["n"], c.Args["list"].([]any)[0]))
		}
		return callgate.Decision{Outcome: callgate.Allowed}, nil
	})
	serveTyped(t, e, mcp.NewTool("t"), `{"n": 500, "list": [1]}`)
	serveTyped(t, e, mcp.NewTool("t"), `{"n": 500, "list": [1], "id": 9007199254740993}`)
	policytest.Run(t, e, nil, policytest.Step{Tool: "t", RawArgs: `{"n": 500, "list": [1.0]}`, Want: callgate.Allowed})
	args := map[string]any{"n": 500, "list": []int{1}}
	wantDo(t, callgate.New(e, nil), callgate.Call{Tool: "t", Args: args}, callgate.Allowed)
	if got := strings.Join(met, ","); got != strings.Repeat(",float64 float64", 4)[1:] || args["n"] != 500 {
		t.Errorf("the evaluator met %s, and the caller's map has a %T", got, args["n"])
	}
}

func TestCheck(t *testing.T) {
	type item struct{ Qty int }
	type order struct {
		Account *int64 `json:"account"`
		Env     string `json:"env"`
		Items   []item `json:"items"`
	}
	check := callgate.Check("order_*", func(_ context.Context, c callgate.Caller, o order) error {
		if o.Account != nil && *o.Account == 9007199254740992 || o.Env == "live" && c.Grant != "admin" || len(o.Items) > 0 && o.Items[0].Qty > 9 {
			return errors.New("not that one")
		}
		return nil
	})
	schema := schemaOf(t, `{"account": {"type": "integer"}, "env": {"type": "string", "default": "live"}, "items": {"type": "array"}}`)
	g := callgate.New(callgate.All(allowAll(t), check), nil)
	for _, c := range []struct {
		raw, grant string
		rounds     bool
		want       string // a rule, or what the handler gets
	}{
		{raw: `{"env": "test"}`},
		{raw: `{}`, want: "check/order_*"},
		{raw: `{}`, grant: "admin", want: `{"env":"live"}`},
		{raw: `{"env": "test", "account": 9007199254740993}`},
		{raw: `{"env": "test", "account": 9007199254740993}`, rounds: true, want: "check/order_*"},
		{raw: `{"env": "test", "account": "1"}`, want: "(arguments)"},
		{raw: `{"env": "test", "items": [{"Qty": 10}]}`, want: "check/order_*"},
		{raw: `{"env": "test", "items": [{"Qty": 1, "qty": 10}]}`, want: "(arguments)"},
		{raw: `{"env": "test", "items": [{"Qty": "many"}]}`, want: "(arguments)"},
	} {
		call := callgate.Call{Tool: "order_hats", RawArgs: []byte(c.raw), Schema: schema, Caller: callgate.Caller{Grant: c.grant}}
		reply, admitted := serve(t, g, call, adapter.Request{RoundsIntegers: c.rounds}, "")
		if admitted != nil && string(admitted.RawArgs) != c.want || admitted == nil && reply.Refusal.Rule != c.want {
			t.Errorf("%+v: got %v, %+v", c, reply.Refusal, admitted)
		}
	}
	wantDo(t, g, callgate.Call{Tool: "another", Args: map[string]any{"env": "live"}}, callgate.Allowed)
}

// A field without a tag is matched in any letter case by encoding/json, and so by Check.
func TestCheckTakesAFieldWithoutATag(t *testing.T) {
	check := callgate.Check("t", func(_ context.Context, _ callgate.Caller, args struct{ Command string }) error {
		if args.Command != "ls" {
			return errors.New("only ls")
		}
		return nil
	})
	for _, tool := range []mcp.Tool{mcp.NewTool("t"), mcp.NewTool("t", mcp.WithString("command"))} {
		for raw, want := range map[string]string{`{"command": "ls", "env": {"a": 1, "A": 1}}`: "ran ls", `{"command": "rm"}`: "", `{"command": "rm", "Command": "ls"}`: ""} {
			if got := serveTyped(t, check, tool, raw); got != want {
				t.Errorf("%s: got %q, want %q", raw, got, want)
			}
		}
	}
}

type (
	withEnv struct{ Env string }
	withQty struct {
		Qty int `json:"qty"`
	}
	tree struct {
		Qty  int
		Kids []*tree
	}
)

// forbids is a rule in Go that denies the calls to "t" for which isBad holds.
func forbids[T any](isBad func(T) bool) callgate.Evaluator {
	return callgate.Check("t", func(_ context.Context, _ callgate.Caller, args T) error {
		if isBad(args) {
			return errors.New("forbidden")
		}
		return nil
	})
}

func TestARuleInGoSeesWhatTheHandlerGets(t *testing.T) {
	const (
		forbidden, ambiguous = "check/t", "(arguments)"
		open                 = `{"type": "object", "additionalProperties": true}`
		hasQty               = `{"type": "object", "properties": {"qty": {"type": "integer"}}}`
	)
	type embedded struct {
		withEnv `json:"o"`
	}
	type shadowing struct {
		withEnv
		Env *string
	}
	nested := forbids(func(a struct{ O withEnv }) bool { return a.O.Env == "prod" })
	inMap := forbids(func(a struct{ O map[string]withEnv }) bool { return a.O["a"].Env == "prod" })
	private := forbids(func(a struct{ IP netip.Addr }) bool { return a.IP.IsPrivate() })
	optional := forbids(func(a struct{ O *withQty }) bool { return a.O != nil && a.O.Qty > 100 })
	many := forbids(func(a withQty) bool { return a.Qty > 100 })
	tagged := forbids(func(a struct{ Tags []string }) bool { return len(a.Tags) > 0 })
	untyped := decide(func(c callgate.Call) (callgate.Decision, error) {
		if o, _ := c.Args["o"].(map[string]any); o["env"] == "prod" {
			return callgate.Decision{Outcome: callgate.Denied, Rule: forbidden}, nil
		}
		return callgate.Decision{Outcome: callgate.Allowed}, nil
	})
	var manyOptions string
	for i := range 20 {
		manyOptions += fmt.Sprintf(`"o%d": {"properties": {"n": {"default": 1}, "o": {"$ref": "#/properties/o%[1]d"}}},`, i)
	}
	envDefault := func(env string) string { return `{"o": {"properties": {"env": {"default": "` + env + `"}}}}` }
	for _, c := range []struct {
		rule            callgate.Evaluator
		properties, raw string
		want            string // a rule, or the arguments that the guard has rewritten
	}{
		{nested, `{"o": ` + open + `}`, `{"o": {"env": "dev", "Env": "prod"}}`, ambiguous},
		{untyped, `{"o": ` + open + `}`, `{"o": {"env": "dev", "Env": "prod"}}`, ambiguous},
		{inMap, `{"o": {"additionalProperties": ` + open + `}}`, `{"o": {"a": {"env": "dev", "Env": "prod"}}}`, ambiguous},
		{inMap, `{"o": {"additionalProperties": ` + open + `}}`, `{"o": {"a": {"env": "dev"}, "A": {"env": "prod"}}}`, ""},
		{many, `{"qty": {}, "Qty": {}, "qtY": {}}`, `{"qty": 500, "Qty": 1, "qtY": 1}`, forbidden},
		{forbids(func(a struct{ Qty int }) bool { return a.Qty > 100 }), `{"qty": {}, "Qty": {}}`, `{"Qty": 500, "qty": 1}`, forbidden},

		{private, `{"ip": {"default": "10.0.0.1"}}`, `{}`, forbidden},
		{private, `{"ip": {"default": "10.0.0.1"}}`, `{"IP": "192.0.2.1"}`, ambiguous},
		{forbids(func(a embedded) bool { return a.Env == "prod" }), envDefault("prod"), `{"o": {}}`, forbidden},
		{untyped, envDefault("prod"), `{"o": {}}`, forbidden},
		{untyped, envDefault("prod"), `{}`, forbidden},
		{untyped, envDefault("dev"), `{"o": {}}`, ""},
		{untyped, `{"n": {"type": ["null", "integer"], "default": 10}, "far": {"$ref": "other.json"}}`, `{"n": null}`, ""},
		{forbids(func(a struct{ O *withQty }) bool { return a.O == nil }), `{"o": {"default": {}}}`, `{}`, `{"o":{}}`},
		{untyped, `{` + manyOptions + envDefault("dev")[1:], `{}`, ""},
		{untyped, `{` + manyOptions + envDefault("prod")[1:], `{}`, forbidden},
		{forbids(func(a map[string]withEnv) bool { return a["o"].Env == "prod" }), envDefault("prod"), `{}`, forbidden},
		{tagged, `{"tags": {"default": []}}`, `{}`, `{"tags":[]}`},
		{policyFor(t, denyIf(`{"path": "args.tags[*]", "op": "eq", "value": "all"}`)), `{"tags": {"default": []}}`, `{}`, `{"tags":[]}`},
		{forbids(func(a struct{ B []byte }) bool { return string(a.B) != "hi" }), `{"b": {"default": "aGk="}}`, `{}`, `{"b":"aGk="}`},

		{private, `{"ip": {"type": "string"}}`, `{}`, ambiguous},
		{tagged, `{"tags": {"type": "array"}}`, `{}`, ambiguous},
		{optional, `{"o": ` + hasQty + `}`, `{"o": {}}`, ambiguous},
		{optional, `{"o": ` + hasQty + `}`, `{}`, ""},
		{forbids(func(struct{ O withQty }) bool { return false }), `{"o": ` + hasQty + `}`, `{}`, ambiguous},
		{forbids(func(struct{ L []*withQty }) bool { return false }), `{"l": {"items": ` + hasQty + `}}`, `{"l": [{}]}`, ambiguous},
		{forbids(func(struct{ M map[string]withQty }) bool { return false }), `{"m": {"additionalProperties": ` + hasQty + `}}`, `{"m": {"a": {}}}`, ambiguous},
		{forbids(func(shadowing) bool { return false }), `{"env": {"type": "string"}}`, `{}`, ""},
		{forbids(func(a *withEnv) bool { return a.Env != "" }), `{}`, ``, ""},

		{many, `{"qty": {"type": "integer"}}`, `{"qty": 5.0}`, ""},
		{many, `{"qty": {"type": "integer"}}`, `{"qty": 1e3}`, forbidden},
		{many, `{}`, `{"qty": 5.5}`, ambiguous},
		{forbids(func(a tree) bool { return a.Kids[0].Kids[0].Qty > 100 }), `{}`, `{"kids": [{"kids": [{"qty": 500}]}]}`, forbidden},
	} {
		call := callgate.Call{Tool: "t", RawArgs: []byte(c.raw), Schema: schemaOf(t, c.properties)}
		reply, admitted := serve(t, callgate.New(c.rule, nil), call, adapter.Request{RoundsIntegers: true}, "")
		if admitted != nil && string(admitted.RawArgs) != c.want || admitted == nil && reply.Refusal.Rule != c.want {
			t.Errorf("%s under %s: got %v, %+v; want %q", c.raw, c.properties, reply.Refusal, admitted, c.want)
		}
	}
}

// wrapper changes how a policy is asked, or what becomes of its decision.
type wrapper struct {
	callgate.Evaluator
	evaluate func(context.Context, callgate.Call) (callgate.Decision, error)
}

func (wrapper) Visible(context.Context, callgate.Call) (bool, error) { return true, nil }

func (w wrapper) Evaluate(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
	return w.evaluate(ctx, c)
}

func TestAWrapperCannotLoseAPolicysRulesQuietly(t *testing.T) {
	p := parse(t, `{"version": "1", "default": "allow", "resources": {"doc://hr": {"action": "deny"}}, "all_tools": `+redactIDs+`}`)
	var kept *callgate.Decision
	for name, c := range map[string]struct {
		evaluate       func(context.Context, callgate.Call) (callgate.Decision, error)
		tool, resource callgate.Outcome
	}{
		"passes all on": {p.Evaluate, callgate.Allowed, callgate.Denied},
		"rebuilds the decision": {func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
			d, err := p.Evaluate(ctx, c)
			return callgate.Decision{Outcome: d.Outcome}, err
		}, callgate.Error, callgate.Denied},
		"rebuilds the call": {func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
			return p.Evaluate(ctx, callgate.Call{Tool: c.Tool, Args: c.Args})
		}, callgate.Allowed, callgate.Error},
		"drops the context": {func(_ context.Context, c callgate.Call) (callgate.Decision, error) {
			return p.Evaluate(context.Background(), c)
		}, callgate.Error, callgate.Denied},
		"reuses the decision": {func(ctx context.Context, c callgate.Call) (d callgate.Decision, err error) {
			if kept != nil && c.Target == "" {
				return *kept, nil
			}
			d, err = p.Evaluate(ctx, c)
			kept = &d
			return d, err
		}, callgate.Allowed, callgate.Denied},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(wrapper{p, c.evaluate}, callgate.Options{})
			for range 2 {
				got, err := callgate.DoValue(t.Context(), f.Guard, callT, func(context.Context) (string, error) { return staffID, nil })
				if got == staffID || outcomeOf(err) != c.tool {
					t.Errorf("got %q, %v", got, err)
				}
			}
			wantDo(t, f, callgate.Call{Target: callgate.TargetResource, Tool: "doc://hr"}, c.resource)
		})
	}
}

func TestAWrapperCannotLoseADefaultOrWhatMemorySaid(t *testing.T) {
	p := parse(t, `{"version": "1", "default": "allow", "memory": {"web": {}}, "tools": {
		"send": {"deny_if": [{"after": ["web"]}]},
		"t": `+denyIf(`{"path": "args.env", "op": "eq", "value": "prod"}`)+`}}`)
	rebuildsCall := wrapper{p, func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
		return p.Evaluate(ctx, callgate.Call{Tool: c.Tool, Target: c.Target, Args: maps.Clone(c.Args)})
	}}
	keepsOutcome := wrapper{p, func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
		d, err := p.Evaluate(ctx, c)
		return callgate.Decision{Outcome: d.Outcome}, err
	}}
	defaultsTo := func(env string) callgate.Call {
		return callgate.Call{Tool: "t", Args: map[string]any{}, Schema: schemaOf(t, `{"env": {"default": "`+env+`"}}`)}
	}
	for _, e := range []callgate.Evaluator{rebuildsCall, wrapper{p, p.Evaluate}} {
		f, call := newFixture(e, callgate.Options{}), defaultsTo("dev")
		wantDo(t, f, defaultsTo("prod"), callgate.Denied)
		if wantDo(t, f, call, callgate.Allowed); call.Args["env"] != "dev" {
			t.Errorf("the handler got %v", call.Args)
		}
	}
	f := newFixture(keepsOutcome, callgate.Options{})
	wantDo(t, f, defaultsTo("dev"), callgate.Error)
	wantDo(t, f, callgate.Call{Tool: "send"}, callgate.Error)
}

func TestNoObjectIsMadeUpForASchemaThatContainsItself(t *testing.T) {
	const self = `{"$ref": "#/properties/node"}`
	schema := schemaOf(t, `{"node": {"properties": {"n": {"default": 1}, "and": `+self+`, "or": `+self+`, "not": `+self+`}}}`)
	isLarge := func(args map[string]any) bool { return len(args["node"].(map[string]any)) > 1 }
	untyped := decide(func(c callgate.Call) (callgate.Decision, error) {
		if isLarge(c.Args) {
			return callgate.Decision{}, nil
		}
		return callgate.Decision{Outcome: callgate.Allowed}, nil
	})
	for _, e := range []callgate.Evaluator{untyped, forbids(isLarge)} {
		wantDo(t, callgate.New(e, nil), callgate.Call{Tool: "t", Args: map[string]any{"node": map[string]any{}}, Schema: schema}, callgate.Allowed)
	}
}

func TestAskingAgainWithDefaultsOnlyEverRefuses(t *testing.T) {
	p := policyFor(t, `{"deny_if": [
		{"conditions": [{"path": "args.force", "op": "exists", "value": true}]},
		{"conditions": [{"path": "args.opts.retries", "op": "gt", "value": 5}]},
		{"conditions": [{"path": "args.env", "op": "eq", "value": "live"}]}]}`)
	schema := schemaOf(t, `{"force": {"default": false}, "env": {"default": "prod"}, "dry": {"default": true},
		"opts": {"default": {"keep": true}, "properties": {"retries": {"default": 3}}}}`)
	call := callgate.Call{Tool: "t", RawArgs: []byte(`{}`), Schema: schema}
	_, bare := serve(t, callgate.New(p, nil), call, adapter.Request{}, "")

	changesAll := wrapper{p, func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
		c.Args, c.Caller.Claims = maps.Clone(c.Args), map[string]any{"plan": "free"}
		d, err := p.Evaluate(ctx, c)
		d.Limits = []callgate.Limit{{Counter: "c", Window: time.Minute, Max: callgate.Unit, PerValue: fmt.Sprint(c.Args["env"])}}
		return d, err
	}}
	f := newFixture(changesAll, callgate.Options{})
	reply, wrapped := serve(t, f.Guard, call, adapter.Request{}, "")
	if wrapped == nil || string(wrapped.RawArgs) != string(bare.RawArgs) || len(f.events[0].Charged) != 1 {
		t.Errorf("got %v, %+v; want the arguments %s and one charge", reply.Refusal, wrapped, bare.RawArgs)
	}

	// An mcp-go handler gets env, which the policy has read, and not dry.
	noRealRun := wrapper{p, func(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
		if c.Args["env"] == "prod" && c.Args["dry"] != true {
			return callgate.Decision{}, nil
		}
		return p.Evaluate(ctx, c)
	}}
	if _, admitted := serve(t, callgate.New(noRealRun, nil), call, adapter.Request{}, ""); admitted != nil {
		t.Errorf("the call ran with %s", admitted.RawArgs)
	}
}

// onlyT embeds a policy, and does not ask it about any other name.
type onlyT struct{ *callgate.Policy }

func (o onlyT) Evaluate(ctx context.Context, c callgate.Call) (callgate.Decision, error) {
	if c.Tool != "t" {
		return callgate.Decision{}, nil
	}
	return o.Policy.Evaluate(ctx, c)
}

func TestLogLinesAreRedactedBehindAWrapper(t *testing.T) {
	g := callgate.New(onlyT{parse(t, `{"version": "1", "default": "allow", "all_tools": `+redactIDs+`}`)}, nil)
	if got, err := g.Redact(t.Context(), "", `{"data":"`+staffID+`"}`); got != `{"data":"[redacted]"}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAPolicyInsideALargerFile(t *testing.T) {
	var config struct {
		Value   callgate.Policy
		Pointer *callgate.Policy
	}
	const policy = `{"version": "1", "default": "deny", "tools": {"t": {}}}`
	if err := json.Unmarshal([]byte(`{"value": `+policy+`, "pointer": `+policy+`}`), &config); err != nil {
		t.Fatal(err)
	}
	for _, p := range []*callgate.Policy{&config.Value, config.Pointer} {
		wantDo(t, callgate.New(p, nil), callT, callgate.Allowed)
		wantDo(t, callgate.New(p, nil), callgate.Call{Tool: "u"}, callgate.Denied)
	}
	if err := json.Unmarshal([]byte(`{"value": {"version": "1", "default": "maybe"}}`), &config); err == nil {
		t.Error("a faulty policy was taken")
	}
	wantDo(t, newFixture(&callgate.Policy{}, callgate.Options{}), callT, callgate.Error)
	wantDo(t, newFixture(onlyT{nil}, callgate.Options{}), callT, callgate.Error)
}

func TestCheckDoubtsAnOmittedArgument(t *testing.T) {
	small := callgate.Check("t", func(ctx context.Context, _ callgate.Caller, args struct{ Amount int }) error {
		_, err := allowAll(t).Evaluate(ctx, callT) // it may ask a policy, also behind a wrapper
		if args.Amount > 100 {
			return errors.New("too much")
		}
		return err
	})
	g := callgate.New(struct{ callgate.Evaluator }{callgate.All(small)}, nil)
	for raw, want := range map[string]callgate.Outcome{`{}`: callgate.Denied, `{"amount": null}`: callgate.Denied, `{"amount": 0}`: callgate.Allowed} {
		wantDo(t, g, callgate.Call{Tool: "t", RawArgs: []byte(raw), Schema: schemaOf(t, `{"amount": {"type": "integer"}}`)}, want)
	}
}
