package callgate

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
)

// TaskTool guards a tool that runs only as a task. mcp-go sends such tools past
// all middleware, so [Guard.Install] refuses any that did not come from here:
//
//	s.AddTaskTools(guard.TaskTool(tool, handler))
func (g *Guard) TaskTool(tool mcp.Tool, handler server.TaskToolHandlerFunc) server.ServerTaskTool {
	g.markGuarded(&tool)
	known := newDefinition(&tool)
	return server.ServerTaskTool{Tool: tool, Handler: func(ctx context.Context, req mcp.CallToolRequest) (result *mcp.CreateTaskResult, err error) {
		call, request := toolRequest(ctx, known, &req.Params)
		request.AskInReply = false // a task's result cannot carry a question
		reply, refusal := g.Serve(ctx, call, request, func(ctx context.Context, a adapter.Admission) adapter.Result {
			applyTo(&a, &req.Params)
			if result, err = handler(ctx, req); err != nil || result == nil {
				return show(&a, adapter.Result{Err: err, IsError: true}, noResult, true)
			}
			shown := &mcp.CallToolResult{Result: result.Result, Content: result.Content, StructuredContent: result.StructuredContent, IsError: result.IsError}
			return show(&a, adapter.Result{IsError: result.IsError}, shown, true)
		})
		if refusal != nil {
			return taskResult(refusalResult(refusal))
		}
		return revise(&reply, result, err, func(text []byte) (*mcp.CreateTaskResult, error) { return taskResult(decodeToolResult(text)) })
	}}
}

func taskResult(r *mcp.CallToolResult, err error) (*mcp.CreateTaskResult, error) {
	if err != nil {
		return nil, err
	}
	result := &mcp.CreateTaskResult{Result: r.Result, Content: r.Content, IsError: r.IsError}
	if r.RawStructuredContent != nil {
		result.StructuredContent = r.RawStructuredContent // it keeps large integers
	}
	return result, nil
}

// A question asked inside a task must name the task. mcp-go gives the task's id only to a
// hook, which runs after the handler has started. The hook leaves it here, under the request's TaskParams.
var taskIDs sync.Map // weak.Pointer[mcp.TaskParams] → *taskID

type taskID struct {
	known chan struct{}
	once  sync.Once
	id    string
}

func (in *installation) addTaskHooks() {
	in.hooks.AddBeforeCallTool(func(_ context.Context, _ any, req *mcp.CallToolRequest) {
		if task := req.Params.Task; task != nil {
			key := weak.Make(task)
			taskIDs.LoadOrStore(key, &taskID{known: make(chan struct{})})
			runtime.AddCleanup(task, func(key any) { taskIDs.Delete(key) }, any(key))
		}
	})
	in.hooks.AddAfterCallTool(func(_ context.Context, _ any, req *mcp.CallToolRequest, result any) {
		if created, isTask := result.(*mcp.CreateTaskResult); isTask {
			if pending, ok := taskIDs.Load(weak.Make(req.Params.Task)); ok {
				t := pending.(*taskID)
				t.once.Do(func() {
					t.id = created.Task.TaskId
					close(t.known)
				})
			}
		}
	})
}

// relatedTask returns the _meta that names a request's task, or nil if it does not run as one.
func relatedTask(ctx context.Context, task *mcp.TaskParams) *mcp.Meta {
	pending, ok := taskIDs.Load(weak.Make(task))
	if !ok {
		return nil
	}
	select {
	case <-pending.(*taskID).known:
		return &mcp.Meta{AdditionalFields: map[string]any{mcp.RelatedTaskMetaKey: mcp.RelatedTaskMeta(pending.(*taskID).id)}}
	case <-ctx.Done():
		return nil
	}
}

// The filter must know whether a task tool is guarded, but it sees only the tool
// and not its handler. So TaskTool gives each tool its own copy of Execution, and
// taskMarks records by that pointer which guards have wrapped the tool.
var taskMarks sync.Map // weak.Pointer[mcp.ToolExecution] → taskMark

type taskMark struct {
	tool   string
	guards []weak.Pointer[Guard]
}

func guardsOf(tool *mcp.Tool) []weak.Pointer[Guard] {
	if mark, ok := taskMarks.Load(weak.Make(tool.Execution)); ok && mark.(taskMark).tool == tool.Name {
		return mark.(taskMark).guards
	}
	return nil
}

func (g *Guard) markGuarded(tool *mcp.Tool) {
	if tool.Execution == nil {
		return // mcp-go will not run it
	}
	mark := taskMark{tool.Name, append(slices.Clip(guardsOf(tool)), weak.Make(g))}
	tool.Execution = new(*tool.Execution)
	key := weak.Make(tool.Execution)
	taskMarks.Store(key, mark)
	runtime.AddCleanup(tool.Execution, func(key any) { taskMarks.Delete(key) }, any(key))
}

// bypassesMiddleware reports whether a tool's handler could run without this guard.
func (in *installation) bypassesMiddleware(ctx context.Context, tool *mcp.Tool) bool {
	return tool.Execution != nil && findTool(ctx, in.server, tool.Name) == nil &&
		!slices.Contains(guardsOf(tool), weak.Make(in.guard))
}
