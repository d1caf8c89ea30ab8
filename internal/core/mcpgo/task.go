package mcpgo

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
)

// RunsAsTask reports whether mcp-go runs a call as a task. The tool may be nil.
func RunsAsTask(tool *Tool, params *mcp.CallToolParams) bool {
	if params.Task == nil || tool == nil || tool.Source.Execution == nil {
		return false
	}
	support := tool.Source.Execution.TaskSupport
	return support == mcp.TaskSupportOptional || support == mcp.TaskSupportRequired
}

// A question asked inside a task must name the task. mcp-go gives the task's id only to a
// hook, which runs after the handler has started. The hook leaves it here, under the request's TaskParams.
var taskIDs sync.Map // weak.Pointer[mcp.TaskParams] → *taskID

type taskID struct {
	known chan struct{}
	once  sync.Once
	id    string
}

func (h *Hooks) expectTask(ctx context.Context, task *mcp.TaskParams) {
	if grant, _ := h.Grant(ctx); grant != "" {
		h.firstTask.Do(func() {
			h.grantsHaveTasks.Store(true)
			h.reviewPeers(true)
		})
	}
	key := weak.Make(task)
	taskIDs.LoadOrStore(key, &taskID{known: make(chan struct{})})
	runtime.AddCleanup(task, taskIDs.Delete, any(key))
}

// relatedTask returns the _meta that names a request's task, or nil if it does not run as one.
func relatedTask(ctx context.Context, task *mcp.TaskParams) *mcp.Meta {
	pending, ok := taskIDs.Load(weak.Make(task))
	if !ok {
		return nil
	}
	select {
	case <-pending.(*taskID).known:
		return mcp.WithRelatedTask(pending.(*taskID).id)
	case <-ctx.Done():
		return nil
	}
}

// EnterTask adjusts a request that runs as a task. It waits until the task's grant
// is noted, or else the last status of a quick task would reach nobody.
func EnterTask(ctx context.Context, req *adapter.Request, task *mcp.TaskParams, grantOf func(context.Context) (string, error)) {
	briefly, cancel := context.WithTimeout(ctx, time.Second) // A handler that is no task may have passed its request on.
	defer cancel()
	relatedTask(briefly, task)
	if req.Ask == nil {
		return
	}
	req.Ask = func(ctx context.Context, q adapter.Question) (adapter.Answer, error) {
		if grant, _ := grantOf(ctx); grant != "" && isOpenToOthers(server.ClientSessionFromContext(ctx)) {
			return adapter.Answer{}, errOpenSession
		}
		return askWith(ctx, q, relatedTask(ctx, task))
	}
}

// noteTask notes a new task's id, and the grant that started it. mcp-go keeps tasks
// apart only by session, which a stateless server lacks and a caller can borrow.
func (h *Hooks) noteTask(ctx context.Context, params *mcp.TaskParams, task *mcp.Task) {
	id := task.TaskId
	if grant, err := h.Grant(ctx); err == nil {
		h.taskOwners.Store(id, grant)
	}
	if pending, ok := taskIDs.Load(weak.Make(params)); ok {
		t := pending.(*taskID)
		t.once.Do(func() {
			t.id = id
			close(t.known)
		})
	}
	// mcp-go keeps a task without a TTL for good, and knows of an expired one for five more minutes.
	if task.TTL != nil && *task.TTL > 0 {
		time.AfterFunc(time.Duration(*task.TTL)*time.Millisecond+5*time.Minute, func() { h.taskOwners.Delete(id) })
	}
}

// foreignTasks returns a test for the tasks that are not the caller's.
func (h *Hooks) foreignTasks(ctx context.Context) func(mcp.Task) bool {
	grant, err := h.Grant(ctx)
	return func(task mcp.Task) bool {
		owner, _ := h.taskOwners.Load(task.TaskId)
		return !h.DryRun && (err != nil || owner != grant)
	}
}

// hideTask empties the id of another grant's task, so that mcp-go answers as for one that does not exist.
func (h *Hooks) hideTask(ctx context.Context, id *string) {
	if h.serves(ctx) && h.foreignTasks(ctx)(mcp.Task{TaskId: *id}) {
		*id = ""
	}
}

// The filter must know whether a task tool is guarded, but it sees only the tool
// and not its handler. So MarkGuarded gives each tool its own copy of Execution, and
// taskMarks records by that pointer which guards have wrapped the tool.
var taskMarks sync.Map // weak.Pointer[mcp.ToolExecution] → taskMark

type taskMark struct {
	tool   string
	guards []any // weak pointers
}

func guardsOf(tool *mcp.Tool) []any {
	if mark, ok := taskMarks.Load(weak.Make(tool.Execution)); ok && mark.(taskMark).tool == tool.Name {
		return mark.(taskMark).guards
	}
	return nil
}

// MarkGuarded notes that a guard has wrapped the handler of a task tool.
func MarkGuarded[G any](guard *G, tool *mcp.Tool) {
	if tool.Execution == nil {
		return // mcp-go will not run it
	}
	mark := taskMark{tool.Name, append(slices.Clip(guardsOf(tool)), weak.Make(guard))}
	tool.Execution = new(*tool.Execution)
	key := weak.Make(tool.Execution)
	taskMarks.Store(key, mark)
	runtime.AddCleanup(tool.Execution, taskMarks.Delete, any(key))
}

// Bypasses reports whether a tool's handler could run without the guard.
func Bypasses[G any](ctx context.Context, guard *G, s *server.MCPServer, tool *mcp.Tool) bool {
	return tool.Execution != nil && findTool(ctx, s, tool.Name) == nil && !slices.Contains(guardsOf(tool), any(weak.Make(guard)))
}
