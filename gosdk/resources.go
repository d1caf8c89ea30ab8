package gosdk

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/uri"
)

// This file has the requests for resources and prompts.

// private is the cache hint for a judged result. It must not be cached, since it
// depends on the caller and on the current policy.
var private = mcp.Cacheable{CacheScope: "private"}

func (in *installation) readResource(ctx context.Context, req *mcp.ReadResourceRequest) (mcp.Result, error) {
	call := callgate.Call{Target: callgate.TargetResource, Tool: req.Params.URI}
	request := newRequest(ctx, req, req.Params.RequestState, req.Params.InputResponses)
	result, err := in.serve(ctx, "resources/read", req, call, request, func(a adapter.Admission) mcp.Request {
		params := *req.Params
		params.RequestState, params.InputResponses = a.State, handlersAnswers(a, params.InputResponses)
		return withParams(req, &params)
	})
	if read, _ := result.(*mcp.ReadResourceResult); read != nil && err == nil {
		uncached := *read
		uncached.Cacheable = private
		return &uncached, nil
	}
	return result, err
}

func (in *installation) getPrompt(ctx context.Context, req *mcp.GetPromptRequest) (mcp.Result, error) {
	call := promptCall(req.Params.Name, req.Params.Arguments)
	request := newRequest(ctx, req, req.Params.RequestState, req.Params.InputResponses)
	return in.serve(ctx, "prompts/get", req, call, request, func(a adapter.Admission) mcp.Request {
		params := *req.Params
		params.RequestState, params.InputResponses = a.State, handlersAnswers(a, params.InputResponses)
		return withParams(req, &params)
	})
}

func promptCall(name string, arguments map[string]string) callgate.Call {
	args := make(map[string]any, len(arguments))
	for key, value := range arguments {
		args[key] = value
	}
	return callgate.Call{Target: callgate.TargetPrompt, Tool: name, Args: args}
}

func (in *installation) subscribe(ctx context.Context, req *mcp.SubscribeRequest) (mcp.Result, error) {
	return in.preview(ctx, "resources/subscribe", req, callgate.Call{Target: callgate.TargetResource, Tool: req.Params.URI})
}

// listen judges the subscriptions of the modern protocol, which the SDK makes
// without passing its middleware. As in the SDK, one refusal fails the whole request.
func (in *installation) listen(ctx context.Context, req *mcp.SubscriptionsListenRequest) (mcp.Result, error) {
	for _, resource := range orZero(orZero(req.Params).Notifications).ResourceSubscriptions {
		call := callgate.Call{Target: callgate.TargetResource, Tool: resource}
		_, refusal := in.guard.Serve(ctx, call, previewRequest(req), func(context.Context, adapter.Admission) adapter.Result {
			return adapter.Result{}
		})
		if refusal != nil {
			return refuse(callgate.TargetResource, refusal, true)
		}
	}
	return in.next(ctx, "subscriptions/listen", req)
}

// complete judges a completion as it would the template or the prompt, with the arguments typed so far.
func (in *installation) complete(ctx context.Context, req *mcp.CompleteRequest) (mcp.Result, error) {
	const method = "completion/complete"
	params := req.Params
	if params.Ref == nil {
		return in.next(ctx, method, req)
	}
	given, open := orZero(params.Context).Arguments, params.Argument
	call := callgate.Call{Target: callgate.TargetResource, Tool: uri.Fill(params.Ref.URI, given, open.Name)}
	if params.Ref.Type == "ref/prompt" {
		call = promptCall(params.Ref.Name, given)
		if _, isGiven := given[open.Name]; !isGiven {
			call.Args[open.Name] = open.Value
		}
	}
	return in.preview(ctx, method, req, call)
}

// withoutHiddenSuggestions returns a template's completion without the resources that can never be read.
func (in *installation) withoutHiddenSuggestions(ctx context.Context, req *mcp.CompleteRequest, template string, result mcp.Result) mcp.Result {
	all, _ := result.(*mcp.CompleteResult)
	if all == nil {
		return result
	}
	var calls []callgate.Call
	for _, suggestion := range all.Completion.Values {
		calls = append(calls, callgate.Call{Target: callgate.TargetResource, Tool: uri.Suggested(template, req.Params.Argument.Name, suggestion)})
	}
	visible, _ := in.guard.Visible(ctx, sessionID(req), calls...) // the guard logs the error
	kept := *all
	kept.Completion.Values = []string{}
	for i, suggestion := range all.Completion.Values {
		if visible[i] {
			kept.Completion.Values = append(kept.Completion.Values, suggestion)
		} else {
			kept.Completion.Total = 0 // It would count what was left out.
		}
	}
	return &kept
}

func (in *installation) preview(ctx context.Context, method string, req mcp.Request, call callgate.Call) (mcp.Result, error) {
	return in.serve(ctx, method, req, call, previewRequest(req), func(adapter.Admission) mcp.Request { return req })
}

func previewRequest(req mcp.Request) adapter.Request {
	return adapter.Request{Session: sessionID(req), OverHTTP: overHTTP(req), Preview: true}
}
