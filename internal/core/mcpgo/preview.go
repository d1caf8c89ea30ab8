package mcpgo

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/uri"
)

// This file judges subscriptions and completions, for which mcp-go has no middleware.

// refuseInWords judges a subscription or a completion ahead of before, since only this hook can say why it is refused.
func (h *Hooks) refuseInWords(ctx context.Context, _, message any) error {
	raw, _ := message.(json.RawMessage)
	if h.DryRun || !mayNeedWords(raw) {
		return nil
	}
	var request any
	switch mcp.MCPMethod(jsonval.Text(bytes.TrimSpace(raw)).Get("method").Unquote()) {
	case mcp.MethodResourcesSubscribe:
		request = &mcp.SubscribeRequest{}
	case mcp.MethodSubscriptionsListen:
		request = &mcp.SubscriptionsListenRequest{}
	case mcp.MethodCompletionComplete:
		request = &mcp.CompleteRequest{}
	default:
		return nil
	}
	_ = json.Unmarshal(raw, request) // If that fails, mcp-go refuses the request itself.
	return h.judge(ctx, request, true)
}

// mayNeedWords spares most requests the search for their method. It looks for words after a slash, since few letters are as rare.
func mayNeedWords(raw []byte) bool {
	for {
		_, raw, _ = bytes.Cut(raw, []byte("/"))
		if raw == nil || bytes.HasPrefix(raw, []byte("subscribe")) || bytes.HasPrefix(raw, []byte("listen")) || bytes.HasPrefix(raw, []byte("complete")) {
			return raw != nil
		}
	}
}

// judge returns the refusal of a subscription or a completion, or nil. If quiet, it reports only a refusal.
func (h *Hooks) judge(ctx context.Context, request any, quiet bool) error {
	if !h.serves(ctx) {
		return nil
	}
	for _, subject := range subjectsOf(request) {
		_, refusal := h.Preview(ctx, subject, previewRequest(ctx, quiet), func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} })
		if refusal != nil {
			return refusal
		}
	}
	return nil
}

func previewRequest(ctx context.Context, quiet bool) adapter.Request {
	session := server.ClientSessionFromContext(ctx)
	return adapter.Request{Session: idOf(session), OverHTTP: overHTTP(session), Preview: true, Quiet: quiet}
}

// subjectsOf returns what a request subscribes to, or completes the arguments of.
func subjectsOf(request any) (subjects []Subject) {
	switch req := request.(type) {
	case *mcp.SubscribeRequest:
		return []Subject{{Target: resource, Name: req.Params.URI}}
	case *mcp.SubscriptionsListenRequest:
		for _, name := range req.Params.Notifications.ResourceSubscriptions {
			subjects = append(subjects, Subject{Target: resource, Name: name})
		}
	case *mcp.CompleteRequest:
		given, open := req.Params.Context.Arguments, req.Params.Argument
		switch ref := req.Params.Ref.(type) {
		case mcp.PromptReference:
			arguments := PromptArguments(given)
			if _, isGiven := given[open.Name]; !isGiven {
				arguments[open.Name] = open.Value
			}
			return []Subject{{prompt, ref.Name, arguments}}
		case mcp.ResourceReference:
			return []Subject{{Target: resource, Name: uri.Fill(ref.URI, given, open.Name)}}
		}
	}
	return subjects
}

// inspectCompletion drops the suggestions of denied resources, and redacts the rest or drops them too.
func (h *Hooks) inspectCompletion(ctx context.Context, request *mcp.CompleteRequest, result *mcp.CompleteResult) {
	for _, subject := range subjectsOf(request) {
		if c := &result.Completion; subject.Target == resource {
			kept := visibleOf(ctx, h, c.Values, resource, func(value string) string { return uri.Suggested(subject.Name, request.Params.Argument.Name, value) })
			if len(kept) < len(c.Values) {
				c.Values, c.Total = kept, 0 // The total would count what was left out.
			}
		}
		reply, refusal := h.Preview(ctx, subject, previewRequest(ctx, false), func(_ context.Context, a adapter.Admission) adapter.Result {
			return Show(&a, adapter.Result{}, result)
		})
		if refusal != nil || reply.Output != "" {
			result.Completion = mcp.Completion{Values: []string{}}
			_ = json.Unmarshal([]byte(reply.Output), result) // after a refusal there is none
		}
	}
}
