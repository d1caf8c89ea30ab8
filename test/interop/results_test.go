package interop

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/gosdk"
	"github.com/callgate/callgate/internal/test/testenv"
)

// The digits in the second regex would also match dates, sizes and base64 that the client parses.
const resultPolicy = `{
  "version": "1",
  "default": "allow",
  "all_tools": {"result": {"redact": [{"regex": "plum[0-9]*"}, {"regex": "[0-9]{4}"}, {"detect": "secrets"}]}},
  "tools": {
    "path_*": {"result": {"redact": [{"path": "result.v"}]}},
    "size_*": {"result": {"max_size": 12}},
    "deny_*": {"result": {"deny_if": [{"conditions": [{"path": "result.v", "op": "exists", "value": true}]}]}}
  },
  "resources": {"*": {"result": {"redact": [{"regex": "plum"}], "max_size": 12}}},
  "prompts": {"*": {"result": {"redact": [{"regex": "plum"}], "max_size": 12}}}
}`

const (
	withheld = `"outcome":"withheld"`
	longText = "a plum and a long tail"
)

// A resultTool returns a fixed result. If it has a schema for v, it has an output schema that requires v.
type resultTool struct {
	name, schema, result, want string
}

func structured(v string) string {
	twin, _ := json.Marshal(`{"v":` + v + `}`)
	return `{"content":[{"type":"text","text":` + string(twin) + `}],"structuredContent":{"v":` + v + `}}`
}

var resultTools = []resultTool{
	{"text", "", `{"content":[{"type":"text","text":"a plum"}],"_meta":{"note":"plum"}}`, `"a [redacted]"`},
	{"blocks", "", `{"content":[
		{"type":"image","mimeType":"image/png","data":"/wAA1234","annotations":{"lastModified":"2030-01-07T12:00:00Z"}},
		{"type":"resource_link","uri":"db://me:plum@host/a","name":"plum","size":12345},
		{"type":"resource","resource":{"uri":"db://a","blob":"` + base64.StdEncoding.EncodeToString([]byte("a plum")) + `"}}]}`,
		base64.StdEncoding.EncodeToString([]byte("a [redacted]"))},
	{"string", `{"type":"string"}`, structured(`"a plum"`), `"structuredContent":{"v":"a [redacted]"}`},
	{"keys", `{"type":"object"}`, structured(`{"plum1":1,"plum2":2}`), `"[redacted] 2":2`},
	{"failed", `{"type":"string"}`, `{"isError":true,` + structured(`"plum"`)[1:], `{"v":"[redacted]"}`},
	{"failed_enum", `{"enum":["plum"]}`, `{"isError":true,` + structured(`"plum"`)[1:], withheld},
	{"number", `{"type":"integer"}`, structured(`1234`), withheld},
	{"enum", `{"enum":["plum"]}`, structured(`"plum"`), withheld},
	{"length", `{"type":"string","maxLength":4}`, structured(`"plum"`), withheld},
	{"unique", `{"type":"array","uniqueItems":true}`, structured(`["plum1","plum2"]`), withheld},
	{"lookahead", `{"type":"string","pattern":"^(?!x)[a-z]+$"}`, structured(`"plum"`), withheld},
	{"email", `{"type":"string","format":"email"}`, structured(`"plum@example.com"`), withheld},
	{"uri", `{"type":"string","format":"uri"}`, structured(`"https://example.com/?a=plum"`), withheld},
	{"date", `{"type":"string","format":"date"}`, structured(`"2030-01-07"`), withheld},
	{"path_string", `{"type":"string"}`, structured(`"fig"`), `{"v":"[redacted]"}`},
	{"path_required", `{"type":"integer"}`, structured(`1`), withheld},
	{"size_text", "", `{"content":[{"type":"text","text":"` + longText + `"}]}`, "[Cut: "},
	{"size_beside", `{"type":"integer"}`, `{"content":[{"type":"text","text":"` + longText + `"}],"structuredContent":{"v":1}}`, "[Cut: "},
	{"size_structured", `{"type":"string"}`, structured(`"` + longText + `"`), "[Cut: "},
	{"size_list", `{"type":"array"}`, structured(`["` + longText + `"]`), withheld},
	{"deny_typed", `{"type":"string"}`, structured(`"plum"`), withheld},
}

func (r resultTool) outputSchema() json.RawMessage {
	return json.RawMessage(`{"type":"object","required":["v"],"properties":{"v":` + r.schema + `}}`)
}

func mcpGoResults(opts ...server.ServerOption) http.Handler {
	s := server.NewMCPServer("results", "1", opts...)
	for _, r := range resultTools {
		tool := mcp.NewTool(r.name)
		if r.schema != "" {
			tool.RawOutputSchema = r.outputSchema()
		}
		s.AddTool(tool, func(context.Context, mcp.CallToolRequest) (result *mcp.CallToolResult, err error) {
			err = json.Unmarshal([]byte(r.result), &result)
			return result, err
		})
	}
	s.AddResource(mcp.NewResource("db://long", "long"), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: "db://long", Text: longText}}, nil
	})
	s.AddPrompt(mcp.NewPrompt("prompt"), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return mcp.NewGetPromptResult("plum", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(longText))}), nil
	})
	return server.NewStreamableHTTPServer(s)
}

func sdkResults(guard *callgate.Guard) http.Handler {
	s := sdk.NewServer(&sdk.Implementation{Name: "results", Version: "1"}, nil)
	gosdk.Install(guard, s)
	for _, r := range resultTools {
		tool := &sdk.Tool{Name: r.name, InputSchema: map[string]any{"type": "object"}}
		if r.schema != "" {
			tool.OutputSchema = r.outputSchema()
		}
		s.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (result *sdk.CallToolResult, err error) {
			err = json.Unmarshal([]byte(r.result), &result)
			return result, err
		})
	}
	s.AddResource(&sdk.Resource{URI: "db://long", Name: "long"}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
		return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{{URI: "db://long", Text: longText}}}, nil
	})
	s.AddPrompt(&sdk.Prompt{Name: "prompt"}, func(context.Context, *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{Description: "plum", Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: longText}}}}, nil
	})
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return s }, nil)
}

// proxiedResults puts the command's proxy in front of a server that has no guard.
func proxiedResults(t *testing.T) endpoint {
	program, policy := buildCommand(t), savePolicy(t, resultPolicy)
	return endpoint{Transport: "stdio", Command: program, Args: append(proxyArgs(t, policy), "--url", overHTTP(t, "http", mcpGoResults()).URL)}
}

func TestTypeScriptClientReadsChangedResults(t *testing.T) {
	testenv.NPMFile(t, ".", "@modelcontextprotocol/sdk")
	client := testenv.Transpile(t, ".", "results.ts")
	policy, err := callgate.Parse("policy.json", []byte(resultPolicy))
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]string{"db://long": `a [redacted]\n[Cut: `, "prompt": `a [redacted]\n[Cut: `}
	for _, r := range resultTools {
		want[r.name] = r.want
	}
	for name, start := range map[string]func(*testing.T) endpoint{
		"mcp-go": func(t *testing.T) endpoint {
			return overHTTP(t, "http", mcpGoResults(callgate.New(policy, nil).Install))
		},
		"go-sdk": func(t *testing.T) endpoint { return overHTTP(t, "http", sdkResults(callgate.New(policy, nil))) },
		"proxy":  proxiedResults,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			at, err := json.Marshal(start(t))
			if err != nil {
				t.Fatal(err)
			}
			cmd := node(t, "--input-type=module", "--eval", client)
			cmd.Stdin = bytes.NewReader(at)
			var report map[string]string
			if err := json.Unmarshal(output(t, cmd), &report); err != nil {
				t.Fatal(err)
			}
			for name, part := range want {
				if got := report[name]; strings.HasPrefix(got, "thrown") || strings.Contains(got, "plum") || !strings.Contains(got, part) {
					t.Errorf("%s: got %s, want a result with %s", name, got, part)
				}
			}
		})
	}
}
