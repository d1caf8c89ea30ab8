package gosdk

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate"
)

// A connection is what the guard knows of one of the SDK's sessions, until that closes.
type connection struct {
	id string

	mu      sync.Mutex
	lasting bool                       // the session is more than one request of a stateless server
	latest  context.Context            //nolint:containedctx // of the latest request, which says who is calling
	running map[*context.Context]bool  // of the handlers whose results are inspected
	callers map[string]callgate.Caller // by grant
}

func (in *installation) connectionOf(req mcp.Request) *connection {
	known, _ := in.connections.Load(req.GetSession())
	if c, ok := known.(*connection); ok {
		return c
	}
	return newConnection(req) // It has closed, or it has sent no request yet.
}

func newConnection(req mcp.Request) *connection {
	return &connection{id: sessionID(req), running: map[*context.Context]bool{}, callers: map[string]callgate.Caller{}}
}

// noteRequest starts to follow a session with its first request.
func (in *installation) noteRequest(ctx context.Context, method string, req mcp.Request) {
	session, _ := req.GetSession().(*mcp.ServerSession)
	if session == nil {
		return
	}
	c := in.connectionOf(req)
	if known, loaded := in.connections.LoadOrStore(session, c); loaded {
		c = known.(*connection)
	} else {
		go in.awaitEnd(context.WithoutCancel(ctx), session, c)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latest, c.lasting = ctx, c.lasting || method == "initialize" || session.ID() == ""
}

func (in *installation) awaitEnd(ctx context.Context, session *mcp.ServerSession, c *connection) {
	_ = session.Wait() // however it ends
	in.connections.Delete(session)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, caller := range c.callers {
		_ = in.guard.EndSession(ctx, caller) // what is left will expire
	}
}

// run notes a handler's context, until done is called.
func (c *connection) run(ctx context.Context, inspected bool) (done func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A session that the server named itself may be more than this connection.
	if caller, _ := callgate.CallerFrom(ctx); c.lasting && caller.Session == c.id {
		c.callers[caller.Grant] = caller
	}
	if inspected {
		c.running[&ctx] = true
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, &ctx)
	}
}

// senders returns the contexts whose rules apply to a notification. One that does
// not come with a handler's context may belong to any call that is running, or to none.
func (c *connection) senders(ctx context.Context) []*context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	if callgate.CallID(ctx) != "" || c.latest == nil {
		return []*context.Context{&ctx}
	}
	return append(slices.Collect(maps.Keys(c.running)), new(c.latest))
}

// ownQuestion marks the context of the guard's question, which must show the call as it is.
type ownQuestion struct{}

// send is the middleware for all that the server sends on its own.
func (in *installation) send(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (_ mcp.Result, err error) {
		params := req.GetParams()
		if params == nil || reflect.ValueOf(params).IsNil() {
			return next(ctx, method, req)
		}
		switch p := params.(type) {
		case *mcp.SubscriptionsAcknowledgedParams: // A modern client needs no handshake.
			in.announced.note(p.Notifications.ToolsListChanged, p.Notifications.ResourcesListChanged, p.Notifications.PromptsListChanged)
			params = in.redactMeta(ctx, req, params)
		case *mcp.ResourceUpdatedNotificationParams, *mcp.ElicitationCompleteParams, *mcp.PingParams,
			*mcp.ToolListChangedParams, *mcp.ResourceListChangedParams, *mcp.PromptListChangedParams:
			params = in.redactMeta(ctx, req, params)
		default:
			if ctx.Value(ownQuestion{}) == nil {
				params, err = in.redact(ctx, req, params)
			}
		}
		if err != nil {
			return nil, err
		}
		if params != req.GetParams() {
			req = shallowCopy(req)
			reflect.ValueOf(req).Elem().FieldByName("Params").Set(reflect.ValueOf(params))
		}
		return next(ctx, method, req)
	}
}

// redact returns the params of a notification or a request as the policy lets them go out. It changes only a copy.
func (in *installation) redact(ctx context.Context, req mcp.Request, params mcp.Params) (mcp.Params, error) {
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	c, text := in.connectionOf(req), string(encoded)
	for _, sender := range c.senders(ctx) {
		if text, err = in.guard.Redact(*sender, c.id, text); err != nil {
			return nil, err
		}
	}
	if text == string(encoded) {
		return params, nil
	}
	changed := reflect.New(reflect.TypeOf(params).Elem()).Interface().(mcp.Params)
	return changed, decodeExactly(text, changed)
}

// redactMeta is for a message that only names something which the client knows, such as a resource that it
// watches. That name and the subscription's id must arrive as they are. The rest of _meta is redacted, or left out if that fails.
func (in *installation) redactMeta(ctx context.Context, req mcp.Request, params mcp.Params) mcp.Params {
	rest := maps.Clone(params.GetMeta())
	if delete(rest, mcp.MetaKeySubscriptionID); len(rest) == 0 {
		return params
	}
	meta := mcp.Meta{}
	if redacted, err := in.redact(ctx, req, &mcp.PingParams{Meta: rest}); err == nil { // a ping has nothing but _meta
		maps.Copy(meta, redacted.GetMeta())
	}
	if id, ok := params.GetMeta()[mcp.MetaKeySubscriptionID]; ok {
		meta[mcp.MetaKeySubscriptionID] = id
	}
	params = shallowCopy(params)
	params.SetMeta(meta)
	return params
}
