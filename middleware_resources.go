package callgate

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/uri"
)

// This file is the mcp-go adapter for resources and prompts. Reading and getting
// pass through middleware. For lists, subscriptions and completions there are only hooks.

func (in *installation) resourceMiddleware(next server.ResourceHandlerFunc) server.ResourceHandlerFunc {
	return func(ctx context.Context, req mcp.ReadResourceRequest) (contents []mcp.ResourceContents, err error) {
		// Such a handler cannot return a question, so there are no round trips.
		request := newRequest(ctx, &mcp.MultiRoundTripParams{})
		request.AskInReply = false
		reply, refusal := in.guard.Serve(ctx, Call{Target: TargetResource, Tool: req.Params.URI}, request, func(ctx context.Context, a adapter.Admission) adapter.Result {
			contents, err = next(ctx, req)
			return show(&a, adapter.Result{Err: err}, readResult{contents}, false)
		})
		if refusal != nil {
			return nil, refusalError(refusal)
		}
		return revise(&reply, contents, err, decodeContents)
	}
}

// readResult is the part of a resource's result that its handler gives.
type readResult struct {
	Contents []mcp.ResourceContents `json:"contents"`
}

func (in *installation) promptMiddleware(next server.PromptHandlerFunc) server.PromptHandlerFunc {
	return func(ctx context.Context, req mcp.GetPromptRequest) (result *mcp.GetPromptResult, err error) {
		trip := &req.Params.MultiRoundTripParams
		reply, refusal := in.guard.Serve(ctx, promptCall(req.Params.Name, req.Params.Arguments), newRequest(ctx, trip), func(ctx context.Context, a adapter.Admission) adapter.Result {
			applyToTrip(&a, trip)
			if result, err = next(ctx, req); err != nil || result == nil {
				return show(&a, adapter.Result{Err: err, IsError: true}, &mcp.GetPromptResult{}, false)
			}
			return show(&a, adapter.Result{NeedsInput: result.NeedsInput(), State: result.RequestState}, result, false)
		})
		switch {
		case refusal != nil:
			return nil, refusalError(refusal)
		case reply.Question != nil:
			return asking(&reply).PromptResult(), nil
		}
		result, err = revise(&reply, result, err, decodePromptResult)
		if err == nil && reply.State != "" {
			result = new(*result) // the handler may reuse its result
			result.RequestState = reply.State
		}
		return result, err
	}
}

func promptCall(name string, arguments map[string]string) Call {
	call := Call{Target: TargetPrompt, Tool: name, Args: make(map[string]any, len(arguments))}
	for key, value := range arguments {
		call.Args[key] = value
	}
	return call
}

func (in *installation) addResourceHooks() {
	in.hooks.AddAfterListResources(func(ctx context.Context, _ any, _ *mcp.ListResourcesRequest, list *mcp.ListResourcesResult) {
		list.Resources = keepVisible(ctx, in, TargetResource, list, list.Resources, func(r mcp.Resource) string { return r.URI })
	})
	in.hooks.AddAfterListResourceTemplates(func(ctx context.Context, _ any, _ *mcp.ListResourceTemplatesRequest, list *mcp.ListResourceTemplatesResult) {
		list.ResourceTemplates = keepVisible(ctx, in, TargetResource, list, list.ResourceTemplates, func(t mcp.ResourceTemplate) string {
			return jsonval.Text(jsonval.Encode(t.URITemplate)).Unquote()
		})
	})
	in.hooks.AddAfterListPrompts(func(ctx context.Context, _ any, _ *mcp.ListPromptsRequest, list *mcp.ListPromptsResult) {
		list.Prompts = keepVisible(ctx, in, TargetPrompt, list, list.Prompts, func(p mcp.Prompt) string { return p.Name })
	})
	in.hooks.AddAfterReadResource(func(ctx context.Context, _ any, _ *mcp.ReadResourceRequest, result *mcp.ReadResourceResult) {
		if in.serves(ctx) {
			keepPrivate(ctx, result)
		}
	})
	in.hooks.AddOnRequestInitialization(in.checkPreview)
	in.hooks.AddAfterComplete(in.inspectCompletion)
}

// serves reports whether a hook runs for this server, since several may share one Hooks.
func (in *installation) serves(ctx context.Context) bool {
	return server.ServerFromContext(ctx) == in.server
}

func keepVisible[T any](ctx context.Context, in *installation, target Target, list mcp.CacheHintSetter, items []T, name func(T) string) []T {
	if !in.serves(ctx) {
		return items
	}
	keepPrivate(ctx, list)
	calls := make([]Call, len(items))
	for i, item := range items {
		calls[i] = Call{Target: target, Tool: name(item)}
	}
	visible, _ := in.guard.Visible(ctx, sessionID(ctx), calls...) // it logs the error
	kept := []T{}
	for i, item := range items {
		if visible[i] {
			kept = append(kept, item)
		}
	}
	return kept
}

// keepPrivate forbids caching a result that depends on the caller and on the policy of the moment.
func keepPrivate(ctx context.Context, result mcp.CacheHintSetter) {
	if info := server.RequestProtocolInfoFromContext(ctx); info != nil && info.Modern {
		result.SetCacheHints(0, mcp.CacheScopePrivate)
	}
}

// checkPreview refuses a subscription or a completion. No other hook can refuse a request.
func (in *installation) checkPreview(ctx context.Context, _ any, message any) error {
	if !in.serves(ctx) {
		return nil
	}
	raw, _ := message.(json.RawMessage)
	var calls []Call
	method := mcp.MCPMethod(jsonval.Text(bytes.TrimSpace(raw)).Get("method").Unquote())
	// Params are decoded as mcp-go will decode them. If that fails, it refuses the request itself.
	switch method {
	case mcp.MethodResourcesSubscribe:
		var req mcp.SubscribeRequest
		_ = json.Unmarshal(raw, &req)
		calls = []Call{{Target: TargetResource, Tool: req.Params.URI}}
	case mcp.MethodSubscriptionsListen:
		var req mcp.SubscriptionsListenRequest
		_ = json.Unmarshal(raw, &req)
		for _, resource := range req.Params.Notifications.ResourceSubscriptions {
			calls = append(calls, Call{Target: TargetResource, Tool: resource})
		}
	case mcp.MethodCompletionComplete:
		if in.guard.opts.DryRun {
			return nil // inspectCompletion will report it
		}
		var req mcp.CompleteRequest
		_ = json.Unmarshal(raw, &req)
		calls = completionCalls(&req.Params)
	}
	for _, call := range calls {
		// An allowed completion is reported later, with its result.
		req := adapter.Request{Session: sessionID(ctx), Preview: true, Quiet: method == mcp.MethodCompletionComplete}
		if _, refusal := in.guard.Serve(ctx, call, req, func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} }); refusal != nil {
			return refusal
		}
	}
	return nil
}

// completionCalls returns the call that a completion prepares, if it names a prompt or a resource.
func completionCalls(params *mcp.CompleteParams) []Call {
	switch ref := params.Ref.(type) {
	case mcp.PromptReference:
		arguments := map[string]string{}
		maps.Copy(arguments, params.Context.Arguments)
		if _, given := arguments[params.Argument.Name]; !given {
			arguments[params.Argument.Name] = params.Argument.Value
		}
		return []Call{promptCall(ref.Name, arguments)}
	case mcp.ResourceReference:
		return []Call{{Target: TargetResource, Tool: uri.Fill(ref.URI, params.Context.Arguments, params.Argument.Name)}}
	}
	return nil
}

// inspectCompletion redacts a completion's values, or drops them all.
func (in *installation) inspectCompletion(ctx context.Context, _ any, req *mcp.CompleteRequest, result *mcp.CompleteResult) {
	for _, call := range completionCalls(&req.Params) {
		if !in.serves(ctx) {
			return
		}
		about := adapter.Request{Session: sessionID(ctx), Preview: true}
		reply, refusal := in.guard.Serve(ctx, call, about, func(_ context.Context, a adapter.Admission) adapter.Result {
			return show(&a, adapter.Result{}, result, false)
		})
		if refusal != nil || reply.Output != "" {
			result.Completion = mcp.Completion{Values: []string{}}
			_ = json.Unmarshal([]byte(reply.Output), result) // after a refusal there is none
		}
	}
}
