package callgate_test

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

// acted is the arguments as a handler reads them.
type acted struct {
	Amount float64  `json:"amount"`
	Port   int      `json:"port"`
	ID     int      `json:"id"`
	Force  bool     `json:"force"`
	Kind   string   `json:"kind"`
	Path   string   `json:"path"`
	Argv   []string `json:"argv"`
	Ports  []int    `json:"ports"`
	Opts   struct {
		Sudo bool `json:"sudo"`
	} `json:"opts"`
}

const fuzzedRules = `{
	"require": [{"conditions": [{"path": "args.path", "op": "under", "value": "/data"}, {"path": "args.kind", "op": "not_in", "value": ["root"]}]}],
	"deny_if": [
		{"conditions": [{"path": "args.amount", "op": "gte", "value": 100}]},
		{"conditions": [{"path": "args.port", "op": "eq", "value": 22}]},
		{"conditions": [{"path": "args.id", "op": "eq", "value": 9007199254740992}]},
		{"conditions": [{"path": "args.force", "op": "eq", "value": true}]},
		{"conditions": [{"path": "args.argv[0]", "op": "eq", "value": "rm"}]},
		{"conditions": [{"path": "args.ports", "op": "contains", "value": 22}]},
		{"conditions": [{"path": "args.opts.sudo", "op": "eq", "value": true}]}]}`

func (a *acted) breaksARule() bool {
	return !strings.HasPrefix(path.Clean(a.Path)+"/", "/data/") || a.Kind == "root" || a.Amount >= 100 || a.Port == 22 ||
		int64(a.ID) == 9007199254740992 || a.Force || len(a.Argv) > 0 && a.Argv[0] == "rm" || slices.Contains(a.Ports, 22) || a.Opts.Sudo
}

// If a call is allowed, then each argument that was sent or has a default,
// read as its schema's type by mcp-go's binders and getters, satisfies the rule.
func FuzzHandlerActsOnWhatWasJudged(f *testing.F) {
	for _, seed := range []string{
		`{}`, `null`,
		`{"amount":99.5,"port":23,"id":9007199254740993,"force":false,"kind":"user","path":"/data/a/..","argv":["ls","rm"],"ports":[2,2e0],"opts":{"sudo":false}}`,
		`{"Amount":500}`, `{"amount":500,"amount":null}`, `{"amount":"0x1p9"}`, `{"amount":99.99999999999999999}`, `{"opts":{"sudo":true},"opts":{}}`,
		`{"port":22.5}`, `{"port":21.999999999999999999}`, `{"id":9007199254740993.0}`, `{"force":1}`, `{"\u212aind":"root"}`,
		`{"argv":[null,"rm"]}`, `{"argv":[1,"rm"]}`, `{"ports":["22",22.5]}`, `{"path":null,"kind":null}`,
		`{"kind":"user","path":"/data"},"arguments":null`, `{"amount":500},"Arguments":{"port":1}`,
	} {
		f.Add(seed)
	}
	type broken struct{}
	tool := mcp.NewToolWithRawSchema("t", "", json.RawMessage(`{"type": "object", "properties": {
		"amount": {"type": "number"}, "port": {"type": "integer"}, "id": {"type": "integer"}, "force": {"type": "boolean"},
		"kind": {"type": "string", "default": "user"}, "path": {"type": "string", "default": "/data"},
		"argv": {"type": "array", "items": {"type": "string"}}, "ports": {"type": "array", "items": {"type": "integer"}},
		"opts": {"type": "object", "properties": {"sudo": {"type": "boolean"}}}}}`))
	s := server.NewMCPServer("test", "1", callgate.New(policyFor(f, fuzzedRules), nil).Install)
	s.AddTool(tool, func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		got := acted{
			Amount: req.GetFloat("amount", 0), Port: req.GetInt("port", 0), ID: req.GetInt("id", 0), Force: req.GetBool("force", false),
			Kind: req.GetString("kind", "root"), Path: req.GetString("path", "/"), Argv: req.GetStringSlice("argv", nil), Ports: req.GetIntSlice("ports", nil),
		}
		var bound acted
		if got.breaksARule() || req.BindArguments(&bound) == nil && bound.breaksARule() {
			ctx.Value(broken{}).(*testing.T).Errorf("getters read %+v, and the binder %+v", got, bound)
		}
		return mcp.NewToolResultText("ran"), nil
	})
	f.Fuzz(func(t *testing.T, args string) {
		s.HandleMessage(context.WithValue(t.Context(), broken{}, t), []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":`+args+`}}`))
	})
}
