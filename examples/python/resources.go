package main

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

const (
	packagesURI  = "python://packages/"
	fileURI      = "python://file/"
	directoryURI = "python://directory/"
)

func (s *service) addResources(srv *server.MCPServer) {
	srv.AddResource(
		mcp.NewResource("python://environments", "Python environments",
			mcp.WithResourceDescription("The interpreters that code can run in."), mcp.WithMIMEType("application/json")),
		resource(listEnvironmentsTool, "", s.envs.list))
	srv.AddResourceTemplate(
		mcp.NewResourceTemplate(packagesURI+"{env_name}", "Installed packages",
			mcp.WithTemplateDescription("The packages of a Python environment."), mcp.WithTemplateMIMEType("application/json")),
		resource(listPackagesTool, "environment", s.listPackages))
	srv.AddResourceTemplate(
		mcp.NewResourceTemplate(fileURI+"{file_path}", "File",
			mcp.WithTemplateDescription("A file in the working directory.")),
		resource(readFileTool, "file_path", s.readFile))
	srv.AddResourceTemplate(
		mcp.NewResourceTemplate(directoryURI+"{directory_path}", "Directory",
			mcp.WithTemplateDescription("The entries of a directory in the working directory."), mcp.WithTemplateMIMEType("application/json")),
		resource(listDirectoryTool, "directory_path", s.files.list))
}

// resource serves a read with the action of a tool. The variable part of the
// URI, if there is one, becomes the tool's parameter of the given name.
func resource[A, R any](tool mcp.Tool, parameter string, act action[A, R]) func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
	return func(ctx context.Context, request mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		uri := request.Params.URI
		args := make(map[string]any)
		if _, value := splitURI(uri); value != "" {
			args[parameter] = value
		}
		result, err := invoke(ctx, tool, args, act)
		if err != nil {
			return nil, err
		}
		if file, ok := any(result).(fileContent); ok {
			return []mcp.ResourceContents{file.resource(uri)}, nil
		}
		text, err := json.Marshal(result)
		return []mcp.ResourceContents{mcp.TextResourceContents{URI: uri, MIMEType: "application/json", Text: string(text)}}, err
	}
}

// escapeResourceURI lets people write python://file/src/app.py. A template's
// variable matches only the escaped form, python://file/src%2Fapp.py.
func escapeResourceURI(_ context.Context, _ any, request *mcp.ReadResourceRequest) {
	prefix, value := splitURI(request.Params.URI)
	request.Params.URI = prefix + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
}

// restoreSlashes gives the guard and the handler the URI with its slashes, once a
// template has been chosen. The guard denies an escaped slash, as it could hide a directory.
func restoreSlashes(next server.ResourceHandlerFunc) server.ResourceHandlerFunc {
	return func(ctx context.Context, request mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		request.Params.URI = strings.ReplaceAll(request.Params.URI, "%2F", "/")
		if request.Params.URI == directoryURI+"." {
			request.Params.URI = directoryURI
		}
		return next(ctx, request)
	}
}

// splitURI returns the fixed part of a resource's URI and the value after it.
func splitURI(uri string) (prefix, value string) {
	for _, prefix := range []string{packagesURI, fileURI, directoryURI} {
		if value, ok := strings.CutPrefix(uri, prefix); ok {
			if unescaped, err := url.PathUnescape(value); err == nil {
				value = unescaped
			}
			return prefix, value
		}
	}
	return uri, ""
}
