package gosdk

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"runtime"
	"sync/atomic"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// decoy names the tool, resource or prompt that is added and removed again to
// send list_changed, which the SDK does on no other occasion. The name is
// random, so that it replaces nothing real.
var decoy = "callgate-" + rand.Text()

// announced says for which lists the server has told a client to expect list_changed.
// A decoy in any other list would give the server a capability.
type announced struct{ tools, resources, prompts atomic.Bool }

func (a *announced) note(tools, resources, prompts bool) {
	a.tools.CompareAndSwap(false, tools)
	a.resources.CompareAndSwap(false, resources)
	a.prompts.CompareAndSwap(false, prompts)
}

func (a *announced) noteHandshake(result mcp.Result) {
	var c mcp.ServerCapabilities
	switch r := result.(type) {
	case *mcp.InitializeResult:
		c = orZero(orZero(r).Capabilities)
	case *mcp.DiscoverResult:
		c = orZero(orZero(r).Capabilities)
	}
	a.note(orZero(c.Tools).ListChanged, orZero(c.Resources).ListChanged, orZero(c.Prompts).ListChanged)
}

// announceReloads sends list_changed after each change of the guard's policy.
func announceReloads(g *callgate.Guard, s *mcp.Server, lists *announced) {
	alive := weak.Make(s) // the guard may outlive the server, and must not keep it alive
	stop := g.OnChange(func() {
		s := alive.Value()
		if s == nil {
			return
		}
		if lists.tools.Load() {
			s.AddTool(&mcp.Tool{Name: decoy, InputSchema: json.RawMessage(`{"type":"object"}`)}, decoyHandler[*mcp.CallToolRequest, mcp.CallToolResult](targetTool))
			s.RemoveTools(decoy)
		}
		if lists.resources.Load() {
			s.AddResource(&mcp.Resource{Name: decoy, URI: decoy}, decoyHandler[*mcp.ReadResourceRequest, mcp.ReadResourceResult](callgate.TargetResource))
			s.RemoveResources(decoy)
		}
		if lists.prompts.Load() {
			s.AddPrompt(&mcp.Prompt{Name: decoy}, decoyHandler[*mcp.GetPromptRequest, mcp.GetPromptResult](callgate.TargetPrompt))
			s.RemovePrompts(decoy)
		}
	})
	runtime.AddCleanup(s, func(stop func()) { stop() }, stop)
}

func decoyHandler[Request, Result any](target callgate.Target) func(context.Context, Request) (*Result, error) {
	return func(context.Context, Request) (*Result, error) { return nil, notFound(target, decoy) }
}
