package callgate_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"math"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

// everyKindOfContent is a server whose results have staffID, and an integer that a float64 would round, in every place.
func everyKindOfContent(options ...server.ServerOption) *server.MCPServer {
	const binary = "AAAA/wAA"
	fields := map[string]any{"n": int64(9007199254740993), "who": staffID}
	meta := mcp.NewMetaFromMap(fields)
	annotated := mcp.Annotated{Annotations: &mcp.Annotations{Audience: []mcp.Role{"user"}, Priority: new(0.5), LastModified: "2030-01-01T00:00:00Z"}}
	contents := []mcp.ResourceContents{
		mcp.TextResourceContents{URI: "db://x", Text: staffID, Meta: fields},
		mcp.BlobResourceContents{URI: "db://x", Blob: binary, MIMEType: "image/png", Meta: fields},
		mcp.TextResourceContents{},
	}
	blocks := []mcp.Content{
		mcp.TextContent{Type: "text", Text: "<a> " + staffID, Meta: meta, Annotated: annotated},
		mcp.TextContent{Type: "text"},
		mcp.ImageContent{Type: "image", Data: binary, MIMEType: "image/png", Meta: meta},
		mcp.AudioContent{Type: "audio", Data: binary, MIMEType: "audio/wav"},
		mcp.ResourceLink{Type: "resource_link", URI: "db://" + staffID, Name: staffID, Description: staffID},
		mcp.EmbeddedResource{Type: "resource", Resource: contents[0], Meta: meta},
		mcp.EmbeddedResource{Type: "resource", Resource: contents[1]},
	}
	s := server.NewMCPServer("test", "1", options...)
	s.AddTool(mcp.NewTool("t"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Result: mcp.Result{Meta: meta}, Content: blocks, StructuredContent: fields}, nil
	})
	s.AddPrompt(mcp.NewPrompt("t"), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		result := &mcp.GetPromptResult{Result: mcp.Result{Meta: meta}, Description: staffID}
		for _, block := range blocks {
			result.Messages = append(result.Messages, mcp.NewPromptMessage(mcp.RoleUser, block))
		}
		return result, nil
	})
	s.AddResource(mcp.NewResource("db://x", "x"), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		return contents, nil
	})
	return s
}

func TestARedactedResultDiffersInNothingElse(t *testing.T) {
	g := callgate.New(parse(t, `{"version": "1", "default": "allow", "all_tools": `+redactIDs+`, "resources": {"*": `+redactIDs+`}, "prompts": {"*": `+redactIDs+`}}`), nil)
	bare, guarded := overStdio(legacy)(t, everyKindOfContent(), nil), overStdio(legacy)(t, everyKindOfContent(g.Install), nil)
	for method, params := range map[string]string{"tools/call": `{"name": "t"}`, "prompts/get": `{"name": "t"}`, "resources/read": `{"uri": "db://x"}`} {
		got, want := send(t, guarded, method, params), strings.ReplaceAll(send(t, bare, method, params), staffID, "[redacted]")
		if got != want || !strings.Contains(got, "9007199254740993") {
			t.Errorf("%s:\n got %s\nwant %s", method, got, want)
		}
	}
}

func TestAResultThatIsNoJSONIsWithheld(t *testing.T) {
	g := callgate.New(policyFor(t, redactIDs), &callgate.Options{Logger: slog.New(slog.DiscardHandler)})
	for _, structured := range []any{json.RawMessage(`{"who": "` + staffID), map[string]any{staffID: math.NaN()}} {
		result, err := g.Wrap(func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultStructured(structured, staffID), nil
		})(t.Context(), toolRequest("t", ""))
		if err != nil || verdictOf(t, result).outcome != callgate.Withheld {
			t.Errorf("%T: got %+v, %v", structured, result, err)
		}
	}
}

func TestALongTextIsCutAmongOtherBlocks(t *testing.T) {
	own := &mcp.CallToolResult{Content: []mcp.Content{
		mcp.NewTextContent("by " + staffID), mcp.NewImageContent("AAAA/wAA", "image/png"), mcp.NewTextContent(strings.Repeat("long ", 1000)), mcp.NewTextContent("last"),
	}}
	before, _ := json.Marshal(own)
	result, err := callgate.New(policyFor(t, `{"result": {"max_size": 500, "redact": [{"regex": "EMP-[0-9]{6}"}]}}`), nil).Wrap(
		func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) { return own, nil })(t.Context(), toolRequest("t", ""))
	must(t, err)
	got, _ := json.Marshal(result)
	wantReply(t, string(got), "[redacted] AAAA/wAA long [Cut", staffID+" last")
	if after, _ := json.Marshal(own); len(got) > 1000 || string(after) != string(before) {
		t.Errorf("sent %s, and the handler's result is now %s", got, after)
	}
}
