package gosdk_test

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// From v1.9 on, the SDK takes a result with only a requestState as a request
// for input. Before, it took it as finished. The guard must agree with either.
func TestAResultWithOnlyAState(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		run := func(s *mcp.Server) (u *user, states string) {
			addTool(s, "slow", func(p *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
				states += "[" + p.RequestState + "]"
				if len(p.RequestState) < 2 {
					return &mcp.CallToolResult{RequestState: p.RequestState + "x"}, nil
				}
				return textResult("done"), nil
			})
			u = newUser(t, s, version, mcp.ClientOptions{})
			result, err := u.CallTool(t.Context(), &mcp.CallToolParams{Name: "slow"})
			if err != nil || result.IsError {
				t.Fatalf("%v: %s", err, u.received())
			}
			return u, states
		}
		_, want := run(mcp.NewServer(implementation, nil))
		g, events := observed(t, `"default": "deny", "tools": {"slow": {"action": "require_approval", "rate_limit": "1/hour"}}`)
		u, got := run(guarded(g))
		if got != want || u.asked.Load() != 1 {
			t.Errorf("the handler got the states %s, want %s; the user was asked %d times", got, want, u.asked.Load())
		}
		var last callgate.Event
		for len(events) > 0 {
			last = <-events
		}
		if last.Ending != callgate.Succeeded {
			t.Errorf("the call ended as %q", last.Ending)
		}
	})
}

func TestAFinishedResultGetsNoTicket(t *testing.T) {
	eachProtocol(t, func(t *testing.T, version string) {
		g, events := observed(t, allowAll)
		s := guarded(g)
		addTool(s, "odd", func(*mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
			result := textResult("done")
			result.RequestState = "left over"
			return result, nil
		})
		result, err := newUser(t, s, version, mcp.ClientOptions{}).CallTool(t.Context(), &mcp.CallToolParams{Name: "odd"})
		// From v1.9 on, the SDK calls such a result a bug.
		if err == nil && result.RequestState != "left over" || err != nil && !strings.Contains(err.Error(), "server bug") {
			t.Errorf("got %+v, %v", result, err)
		}
		if e := <-events; e.Ending == callgate.NeedsInput {
			t.Errorf("the call ended as %q", e.Ending)
		}
	})
}
