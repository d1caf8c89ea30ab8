package gosdk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"runtime"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// decoy names the tool, resource or prompt that is added and removed again to
// send list_changed, which the SDK does on no other occasion. The name is
// random, so that it replaces nothing real.
var decoy = "callgate-" + rand.Text()

// announceReloads sends list_changed after each change of the guard's policy.
func announceReloads(g *callgate.Guard, s *mcp.Server) {
	alive := weak.Make(s) // the guard may outlive the server, and must not keep it alive
	stop := g.OnChange(func() {
		s := alive.Value()
		if s == nil {
			return
		}
		s.AddTool(&mcp.Tool{Name: decoy, InputSchema: json.RawMessage(`{"type":"object"}`)}, decoyHandler[*mcp.CallToolRequest, mcp.CallToolResult](targetTool))
		s.RemoveTools(decoy)
		s.AddResource(&mcp.Resource{Name: decoy, URI: decoy}, decoyHandler[*mcp.ReadResourceRequest, mcp.ReadResourceResult](callgate.TargetResource))
		s.RemoveResources(decoy)
		s.AddPrompt(&mcp.Prompt{Name: decoy}, decoyHandler[*mcp.GetPromptRequest, mcp.GetPromptResult](callgate.TargetPrompt))
		s.RemovePrompts(decoy)
	})
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
}

func decoyHandler[Request, Result any](target callgate.Target) func(context.Context, Request) (*Result, error) {
	return func(context.Context, Request) (*Result, error) { return nil, notFound(target, decoy) }
}
