package mcpgo

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A Subject is a resource or a prompt that a request is about.
type Subject struct {
	Target, Name string
	Args         map[string]any
}

// The targets of a Subject, as the guard names them.
const resource, prompt = "resource", "prompt"

// Hooks guards what mcp-go's middleware does not see: the lists of resources and
// prompts, subscriptions, completions, and the reading of tasks. Set all exported fields.
type Hooks struct {
	Server *server.MCPServer
	DryRun bool

	// These are the guard's methods. The error of Preview is a refusal.
	Grant          func(context.Context) (string, error)
	Visible        func(ctx context.Context, target string, names []string) []bool
	Preview        func(context.Context, Subject, adapter.Request, func(context.Context, adapter.Admission) adapter.Result) (adapter.Reply, error)
	ReportNotFound func(context.Context, *mcp.CallToolParams)
	EndSession     func(ctx context.Context, session string)
	Redacts        func(ctx context.Context, session string) bool
	Redact         Redactor
	Warn           func(message string) // logs each message once

	addedTo    atomic.Pointer[server.Hooks]
	announced  atomic.Pointer[mcp.ServerCapabilities]
	toolLists  sync.Map // set of the tools/list requests in progress
	taskOwners sync.Map // a task's id → the grant that started it

	registry        *sync.Map    // the server's sessions
	lacksRegistry   bool         // they were not found, so registry is only a copy that the hooks keep
	peers           sync.Map     // a session's id → *peer
	met             atomic.Int64 // counts them
	covering        sync.Mutex
	firstTask       sync.Once
	grantsHaveTasks atomic.Bool
}

// Add adds the hooks to the server's own, and sees to it that a later WithHooks does not lose them.
func (h *Hooks) Add() {
	if h.registry = privateMap(h.Server, registryField); !knowsRegistry() {
		h.registry, h.lacksRegistry = new(sync.Map), true
	}
	hooks := h.addToServer()
	// These may run at any moment, so they cannot be added while the server serves. No decision needs them.
	hooks.AddOnRequestInitialization(h.refuseInWords)
	hooks.AddOnRegisterSession(h.registered)
	hooks.AddOnUnregisterSession(h.unregistered)
	watch(h)
}

func (h *Hooks) addToServer() *server.Hooks {
	hooks := h.Server.GetHooks()
	if hooks == nil {
		hooks = &server.Hooks{}
		server.WithHooks(hooks)(h.Server)
	}
	hooks.AddBeforeAny(h.before)
	hooks.AddOnSuccess(h.after)
	hooks.AddOnError(h.failed)
	h.addEdits(hooks)
	h.addedTo.Store(hooks)
	return hooks
}

// InPlace reports whether the server has the hooks.
func (h *Hooks) InPlace() bool { return h.Server.GetHooks() == h.addedTo.Load() }

// serves reports whether a hook runs for this server, since several may share their hooks.
func (h *Hooks) serves(ctx context.Context) bool { return server.ServerFromContext(ctx) == h.Server }

// before cannot refuse a request. It takes out what is not allowed, so that mcp-go does.
func (h *Hooks) before(ctx context.Context, _ any, _ mcp.MCPMethod, request any) {
	if session := server.ClientSessionFromContext(ctx); session != nil {
		h.meet(ctx, session, true)
	}
	switch req := request.(type) {
	case *mcp.CallToolRequest:
		if req.Params.Task != nil {
			h.expectTask(ctx, req.Params.Task)
		}
	case *mcp.ListToolsRequest:
		h.toolLists.Store(req, nil)
	case *mcp.GetTaskRequest:
		h.hideTask(ctx, &req.Params.TaskId)
	case *mcp.TaskResultRequest:
		h.hideTask(ctx, &req.Params.TaskId)
	case *mcp.CancelTaskRequest:
		h.hideTask(ctx, &req.Params.TaskId)
	case *mcp.SubscribeRequest:
		if h.judge(ctx, req, false) != nil {
			req.Params.URI = ""
		}
	case *mcp.SubscriptionsListenRequest:
		if h.judge(ctx, req, false) != nil {
			req.Params.Notifications.ResourceSubscriptions = nil
		}
		if !h.coverListener(ctx) {
			h.Warn(hiddenNotices)
			req.Params.Notifications = mcp.SubscriptionFilter{}
		}
	case *mcp.CompleteRequest:
		if !h.DryRun && h.judge(ctx, req, true) != nil { // It is reported with its result.
			req.Params.Ref = nil
		}
	}
}

// after takes notes.
func (h *Hooks) after(ctx context.Context, _ any, _ mcp.MCPMethod, request, result any) {
	h.flush(ctx)
	if req, isList := request.(*mcp.ListToolsRequest); isList {
		h.toolLists.Delete(req)
	}
	if _, isCall := result.(*mcp.CallToolResult); isCall || !h.serves(ctx) {
		return
	}
	switch result := result.(type) {
	case *mcp.InitializeResult:
		h.announced.Store(new(result.Capabilities))
	case *mcp.DiscoverResult:
		h.announced.Store(new(result.Capabilities))
	case *mcp.CreateTaskResult:
		h.noteTask(ctx, request.(*mcp.CallToolRequest).Params.Task, &result.Task)
	}
}

// addEdits adds the hooks that change a result. They run after the server's own, which may add to it.
func (h *Hooks) addEdits(hooks *server.Hooks) {
	hooks.AddAfterListTasks(edit(h, func(ctx context.Context, _ *mcp.ListTasksRequest, list *mcp.ListTasksResult) {
		list.Tasks = slices.DeleteFunc(list.Tasks, h.foreignTasks(ctx))
	}))
	hooks.AddAfterListResources(edit(h, func(ctx context.Context, _ *mcp.ListResourcesRequest, list *mcp.ListResourcesResult) {
		keepVisible(ctx, h, list, &list.Resources, resource, func(r mcp.Resource) string { return r.URI })
	}))
	hooks.AddAfterListResourceTemplates(edit(h, func(ctx context.Context, _ *mcp.ListResourceTemplatesRequest, list *mcp.ListResourceTemplatesResult) {
		keepVisible(ctx, h, list, &list.ResourceTemplates, resource, func(t mcp.ResourceTemplate) string {
			return jsonval.Text(jsonval.Encode(t.URITemplate)).Unquote()
		})
	}))
	hooks.AddAfterListPrompts(edit(h, func(ctx context.Context, _ *mcp.ListPromptsRequest, list *mcp.ListPromptsResult) {
		keepVisible(ctx, h, list, &list.Prompts, prompt, func(p mcp.Prompt) string { return p.Name })
	}))
	hooks.AddAfterReadResource(edit(h, func(ctx context.Context, _ *mcp.ReadResourceRequest, result *mcp.ReadResourceResult) {
		keepPrivate(ctx, result)
	}))
	hooks.AddAfterComplete(edit(h, h.inspectCompletion))
}

func edit[Request, Result any](h *Hooks, f func(context.Context, Request, Result)) func(context.Context, any, Request, Result) {
	return func(ctx context.Context, _ any, req Request, result Result) {
		if h.serves(ctx) {
			f(ctx, req, result)
		}
	}
}

func (h *Hooks) failed(ctx context.Context, _ any, _ mcp.MCPMethod, request any, err error) {
	h.flush(ctx)
	switch req := request.(type) {
	case *mcp.ListToolsRequest:
		h.toolLists.Delete(req)
	case *mcp.CallToolRequest:
		if errors.Is(err, server.ErrToolNotFound) && h.serves(ctx) {
			h.ReportNotFound(ctx, &req.Params)
		}
	}
}

// ListsTools reports whether a tools/list is in progress. To a tool filter on a server with one tool, that looks like a call.
func (h *Hooks) ListsTools() bool {
	for range h.toolLists.Range {
		return true
	}
	return false
}

// AnnounceChange sends list_changed for the tools, and for the other lists if the server has said that it would.
func (h *Hooks) AnnounceChange() {
	h.reviewPeers(true)
	h.Server.SendNotificationToAllClients(mcp.MethodNotificationToolsListChanged, nil)
	// Without a handshake a client gets only what it has subscribed to, and mcp-go has checked that.
	c := h.announced.Load()
	if c == nil || c.Resources != nil && c.Resources.ListChanged {
		h.Server.SendNotificationToAllClients(mcp.MethodNotificationResourcesListChanged, nil)
	}
	if c == nil || c.Prompts != nil && c.Prompts.ListChanged {
		h.Server.SendNotificationToAllClients(mcp.MethodNotificationPromptsListChanged, nil)
	}
}

// unregistered ends a session. An HTTP session ends only by its client's DELETE. mcp-go also unregisters one when it
// is idle, when the server shuts down, and when a stream closes that it did not know the session of. But it still accepts the id.
func (h *Hooks) unregistered(ctx context.Context, session server.ClientSession) {
	if p, ok := h.peers.Load(session.SessionID()); ok && sameSession(p.(*peer).session, original(session)) {
		h.peers.CompareAndDelete(session.SessionID(), p)
	}
	if h.lacksRegistry {
		h.registry.Delete(session.SessionID())
	}
	if ctx.Value(stillOpen{}) != nil {
		return
	}
	if !overHTTP(session) || beganHere(session) && ctx.Value(http.ServerContextKey) != nil {
		h.EndSession(context.WithoutCancel(ctx), idOf(session))
	}
}

// beganHere reports whether this server has answered the session's initialize.
func beganHere(session server.ClientSession) bool {
	versioned, _ := session.(server.SessionWithProtocolVersion)
	return versioned != nil && versioned.ProtocolVersion() != ""
}

func keepVisible[T any](ctx context.Context, h *Hooks, list mcp.CacheHintSetter, items *[]T, target string, name func(T) string) {
	keepPrivate(ctx, list)
	*items = visibleOf(ctx, h, *items, target, name)
}

func visibleOf[T any](ctx context.Context, h *Hooks, items []T, target string, name func(T) string) []T {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	kept := []T{}
	for i, visible := range h.Visible(ctx, target, names) {
		if visible {
			kept = append(kept, items[i])
		}
	}
	return kept
}

// keepPrivate forbids caching a result that depends on the caller and on the policy of the moment.
func keepPrivate(ctx context.Context, result mcp.CacheHintSetter) {
	if server.IsModernRequest(ctx) {
		result.SetCacheHints(0, mcp.CacheScopePrivate)
	}
}
