package bench

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/rego"
)

// BenchmarkDefaults sends a list of about one megabyte under a rule on items[*].qty.
// Its elements either all leave qty to the default, which is refused, or all give it.
func BenchmarkDefaults(b *testing.B) {
	const schema = `{"type": "object", "properties": {"items": {"type": "array", "items": {"type": "object", "properties": {"qty": {"type": "integer", "default": 1}}}}}}`
	inRego, err := rego.Parse("policy.rego", []byte("package callgate\nallow := true\ndeny contains \"no\" if input.args.items[_].qty > 5"), &rego.Options{Timeout: 1 << 40})
	if err != nil {
		b.Fatal(err)
	}
	inJSON := mustParse(b, []byte(`{"version": "1", "default": "deny", "tools": {"t": {"deny_if": [{"conditions": [{"path": "args.items[*].qty", "op": "gt", "value": 5}]}]}}}`))
	for _, list := range []struct {
		name, element string
		refused       bool
	}{{"omitted", `{}`, true}, {"given", `{"qty":1}`, false}} {
		items := strings.Repeat(list.element+",", 1<<20/(len(list.element)+1)) + list.element
		message := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"items":[` + items + `]}}}`)
		for _, guard := range []struct {
			name    string
			options []server.ServerOption
		}{{"bare", nil}, {"JSON", []server.ServerOption{callgate.New(inJSON, nil).Install}}, {"Rego", []server.ServerOption{callgate.New(inRego, nil).Install}}} {
			s := server.NewMCPServer("shop", "1", guard.options...)
			s.AddTool(mcp.NewToolWithRawSchema("t", "", json.RawMessage(schema)), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return mcp.NewToolResultText("ok"), nil
			})
			b.Run(list.name+"/"+guard.name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					response, _ := s.HandleMessage(b.Context(), message).(mcp.JSONRPCResponse)
					if result, ok := response.Result.(*mcp.CallToolResult); !ok || result.IsError != (list.refused && guard.options != nil) {
						b.Fatal(response)
					}
				}
			})
		}
	}
}
