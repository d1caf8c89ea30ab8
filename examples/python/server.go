package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate"
)

// A service holds what the tools and resources work on.
type service struct {
	guard    *callgate.Guard
	files    *workspace
	envs     *environments
	sessions *sessions
}

func (s *service) mcpServer() *server.MCPServer {
	hooks := new(server.Hooks)
	hooks.AddBeforeCallTool(dropNulls)
	hooks.AddBeforeReadResource(escapeResourceURI)

	srv := server.NewMCPServer("python", "1.0.0",
		server.WithInstructions("Runs Python on the user's computer. Paths are relative to "+s.files.dir+"."),
		server.WithInputSchemaValidation(),
		server.WithStrictInputSchemaDefault(),
		server.WithRecovery(),
		server.WithHooks(hooks),
		server.WithResourceHandlerMiddleware(restoreSlashes),
		s.guard.Install,
	)
	srv.AddTools(
		handle(listEnvironmentsTool, s.envs.list),
		handle(listPackagesTool, s.listPackages),
		handle(installPackageTool, s.installPackage),
		handle(runCodeTool, s.runCode),
		handle(runFileTool, s.runFile),
		handle(readFileTool, s.readFile),
		handle(writeFileTool, s.files.write),
		handle(listDirectoryTool, s.files.list),
		handle(listSessionsTool, s.sessions.list),
		handle(clearSessionTool, s.sessions.clear),
	)
	s.addResources(srv)
	addPrompts(srv)
	return srv
}

// An action is what a tool does, apart from MCP. A is the struct of its arguments.
type action[A, R any] = func(context.Context, A) (R, error)

// handle makes an action the handler of a tool. An error becomes a result, so
// that the model sees it.
func handle[A, R any](tool mcp.Tool, act action[A, R]) server.ServerTool {
	handler := func(ctx context.Context, request mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		value, err := invoke(ctx, tool, request.GetArguments(), act)
		if err != nil {
			return mcp.NewToolResultError(err.Error()), nil
		}
		switch value := any(value).(type) {
		case string:
			return mcp.NewToolResultText(value), nil
		case fileContent:
			return value.toolResult(), nil
		default:
			return mcp.NewToolResultJSON(value)
		}
	}
	return server.ServerTool{Tool: tool, Handler: handler}
}

// invoke calls an action with args and, for the rest, the defaults in the
// tool's schema. They stand nowhere else, so the model, the policy and the
// action all go by the same values.
func invoke[A, R any](ctx context.Context, tool mcp.Tool, args map[string]any, act action[A, R]) (R, error) {
	all := make(map[string]any)
	for name, property := range tool.InputSchema.Properties {
		all[name] = property.(map[string]any)["default"]
	}
	maps.Copy(all, args)

	var bound A
	data, err := json.Marshal(all)
	if err == nil {
		err = json.Unmarshal(data, &bound)
	}
	if err != nil {
		var none R
		return none, fmt.Errorf("invalid arguments: %w", err)
	}
	return act(ctx, bound)
}

// dropNulls reads a null argument as an omitted one. Models often send them,
// and the schemas would refuse them.
func dropNulls(_ context.Context, _ any, request *mcp.CallToolRequest) {
	if request.Params.Arguments == nil {
		request.Params.RawArguments = nil // "arguments": null
	}
	args := request.GetArguments()
	for name, value := range args {
		if value == nil {
			delete(args, name)
			request.Params.RawArguments = nil // The raw text no longer matches the map, which is used in its place.
		}
	}
}
