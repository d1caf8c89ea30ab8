package callgate

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// TaskTool guards a tool that runs only as a task. mcp-go sends such tools past
// all middleware, so [Guard.Install] refuses any that did not come from here:
//
//	s.AddTaskTools(guard.TaskTool(tool, handler))
func (g *Guard) TaskTool(tool mcp.Tool, handler server.TaskToolHandlerFunc) server.ServerTaskTool {
	g.markGuarded(&tool)
	known := newDefinition(&tool)
	return server.ServerTaskTool{Tool: tool, Handler: func(ctx context.Context, req mcp.CallToolRequest) (result *mcp.CreateTaskResult, err error) {
		request := newRequest(ctx, known, &req.Params)
		request.AskInReply = false // a task's result cannot carry a question
		reply := g.Serve(ctx, request, func(ctx context.Context, a Admission) Result {
			a.applyTo(&req.Params)
			result, err = handler(ctx, req)
			return Result{Err: err, IsError: result == nil || result.IsError}
		})
		if reply.Refusal == nil {
			return result, err
		}
		refused, err := refusalResult(reply.Refusal)
		if err != nil {
			return nil, err
		}
		return &mcp.CreateTaskResult{Result: refused.Result, Content: refused.Content, IsError: true}, nil
	}}
}

// A filter sees tools but not their handlers. So TaskTool gives each tool an
// Execution of its own, and taskMarks remembers which guards that stands for.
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
