package proxy

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
)

// The rules in the events of calls that the proxy refuses for reasons of its own.
const (
	ruleUnlisted = "(unlisted)"
	rulePin      = "(pin)"
)

// serveListed is serve for a tool or a pinned prompt, which is judged with its definition.
func (c *call) serveListed(ctx context.Context, ahead latch, from *catalog) value {
	r, name := c.r, c.name.Unquote()
	listed, pinned, err := from.find(ctx, name, c.exchange)
	if listed == nil && err == nil && c.target != "" {
		// A prompt need not be listed, unless the pin holds the prompts.
		listed = r.newEntry(lists[methodPrompts], name, value("{}").With(c.name, "name"))
		pinned = listed.isPinned()
	}
	ahead.waitAtMost(turnTimeout)

	var tool *adapter.Tool
	if listed != nil {
		c.mirrored, tool = listed.mirrored, listed.tool()
	}
	guard := r.guard
	asked, req := c.request(tool)
	if listed != nil && c.target == "" {
		req.CurrentTool = func(ctx context.Context) (*adapter.Tool, error) {
			listed, pinned, err := from.find(ctx, name, c.exchange)
			if listed == nil || !pinned {
				return nil, err
			}
			return listed.tool(), nil
		}
	}
	isVisible := func() bool { return r.isVisible(describe(c.target, name, tool)) }
	switch {
	case !pinned:
		guard, asked.RawArgs = r.hiderFor(rulePin), nil // A fault in the arguments must not show that it exists.
	case listed != nil, r.Options.DryRun, err == nil && slices.Contains(r.Unlisted, name):
	case err == nil && name == noticeTool && r.pins():
		return c.failed(pinAdvice, nil)
	case err != nil || !isVisible():
		guard.ReportNotFound(ctx, asked, req)
		return c.notFound(err)
	default:
		r.hiderFor(ruleUnlisted).ReportNotFound(ctx, asked, req)
		return c.notFound(nil)
	}
	// The mismatch must not give away that a hidden tool exists.
	if mismatch := c.checkParamHeaders(); mismatch != nil && guard == r.guard && isVisible() {
		return newFault(c.id, mcp.HEADER_MISMATCH, mismatch)
	}

	reply, refusal := guard.Serve(ctx, asked, req, c.run)
	switch {
	case refusal == nil || refusal.Outcome != callgate.Hidden:
		return c.respond(reply, refusal)
	case !pinned && isVisible():
		return newError(c.id, mcp.INVALID_PARAMS, refusal.Error()+". "+pinAdvice)
	case c.target != "":
		return c.refused(refusal)
	}
	// The proxy lists again for a missing tool. It does so here too, or timing would reveal a hidden one.
	c.endTurn()
	_, err = from.refresh(ctx, c.exchange, func(*listing) bool { return false })
	return c.notFound(err)
}

// hiderFor returns a guard that hides every tool by a rule, so that the refusal is reported like any other.
func (r *relay) hiderFor(rule string) *callgate.Guard { return callgate.New(hider(rule), &r.Options) }

type hider string

func (hider) Visible(context.Context, callgate.Call) (bool, error) { return false, nil }

func (rule hider) Evaluate(context.Context, callgate.Call) (callgate.Decision, error) {
	return callgate.Decision{Outcome: callgate.Hidden, Rule: string(rule)}, nil
}

// notFound answers for a tool that is hidden or missing. The proxy answers for
// both, so that the wording is the same. If err is not nil, the tools could not
// be listed, and the response says that instead.
func (c *call) notFound(err error) value {
	if remote, ok := errors.AsType[remoteError](err); ok {
		// Its code and data may tell the client what to do, such as which protocol to speak.
		text := "callgate: the server would not list its " + cmp.Or(string(c.target), "tool") + "s: " + remote.Error()
		return newFailure(c.id, remote.failure.With(encode(text), "message"))
	}
	if err != nil {
		return newFault(c.id, mcp.INTERNAL_ERROR, err)
	}
	missing := callgate.Refusal{Tool: c.name.Unquote(), Outcome: callgate.Hidden}
	return newError(c.id, mcp.INVALID_PARAMS, missing.Error())
}
