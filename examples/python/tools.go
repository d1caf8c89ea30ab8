package main

import "github.com/mark3labs/mcp-go/mcp"

var listEnvironmentsTool = mcp.NewTool("list_python_environments",
	readOnly("List Python environments"),
	mcp.WithDescription(`List the Python environments that other tools accept as "environment": default, system, virtual environments and conda environments, each with its interpreter and version.`),
	mcp.WithOutputSchema[environmentList](),
)

var listPackagesTool = mcp.NewTool("list_installed_packages",
	readOnly("List installed packages"),
	mcp.WithDescription("List the name and version of each package installed in a Python environment."),
	withEnvironment(),
	mcp.WithOutputSchema[packageList](),
)

var installPackageTool = mcp.NewTool("install_package",
	runsCode("Install a package"),
	mcp.WithDescription("Install one package and its dependencies with pip. The user may be asked first. To import it, run code in the same environment."),
	mcp.WithString("package_name", mcp.Required(),
		mcp.Description(`A name with optional extras and versions, such as "pandas" or "httpx[http2]>=0.27", or the path of a .whl file in the working directory. No URLs or pip options.`)),
	withEnvironment(),
	mcp.WithBoolean("upgrade", mcp.DefaultBool(false), mcp.Description("Upgrade the package if it is already installed.")),
	withTimeout(),
)

var runCodeTool = mcp.NewTool("run_python_code",
	runsCode("Run Python code"),
	mcp.WithDescription("Run Python code in the working directory, and return what it wrote to stdout and stderr. "+
		"It runs on the user's computer with their rights, not in a sandbox. Stdin is empty. The middle of long output is left out. "+
		"Runs may be rate-limited, so prefer one larger piece of code to many small ones."),
	mcp.WithString("code", mcp.Required(), mcp.Description("Python source code.")),
	mcp.WithString("execution_mode", mcp.Enum("inline", "subprocess"), mcp.DefaultString("inline"),
		mcp.Description(`"inline" runs in a session that keeps variables and imports between calls, and prints the value of a last expression. "subprocess" runs as a script in a new process, which multiprocessing needs.`)),
	withSession("The inline session to run in; a new name starts one. A session stays in the environment that it started in."),
	withEnvironment(),
	mcp.WithString("save_as", mcp.Description("Also save the code as this new file. If the file exists, nothing runs: replace it with write_file instead.")),
	withTimeout(),
)

var runFileTool = mcp.NewTool("run_python_file",
	runsCode("Run a Python file"),
	mcp.WithDescription("Run a Python script in a new process, and return what it wrote to stdout and stderr. "+
		"It runs on the user's computer with their rights, not in a sandbox. Stdin is empty. The middle of long output is left out."),
	withFilePath(),
	withEnvironment(),
	mcp.WithArray("arguments", mcp.WithStringItems(), mcp.Description("Command-line arguments for the script. No shell reads them.")),
	withTimeout(),
)

var readFileTool = mcp.NewTool("read_file",
	readOnly("Read a file"),
	mcp.WithDescription("Read a file in the working directory. A binary file is returned as hex."),
	withFilePath(),
	mcp.WithInteger("max_size_kb", mcp.DefaultNumber(1024), mcp.Min(1), mcp.Max(16384),
		mcp.Description("Refuse a file that is larger than this many KiB.")),
)

var writeFileTool = mcp.NewTool("write_file",
	annotated("Write a file", hints{destructive: true, idempotent: true}),
	mcp.WithDescription("Write a text or binary file in the working directory, and create its parent directories."),
	withFilePath(),
	mcp.WithString("content", mcp.Required(), mcp.Description("The whole content of the file.")),
	mcp.WithBoolean("overwrite", mcp.DefaultBool(false), mcp.Description("Replace the file if it exists. The user may be asked first.")),
	mcp.WithString("encoding", mcp.Enum("utf-8", "hex", "base64"), mcp.DefaultString("utf-8"),
		mcp.Description(`How "content" is written: as text, or as hex or base64 for a binary file.`)),
)

var listDirectoryTool = mcp.NewTool("list_directory",
	readOnly("List a directory"),
	mcp.WithDescription("List the files and directories in one directory, with their types and sizes."),
	mcp.WithString("directory_path", mcp.DefaultString("."), mcp.Description("A path inside the working directory.")),
	mcp.WithOutputSchema[directoryList](),
)

var listSessionsTool = mcp.NewTool("list_sessions",
	readOnly("List sessions"),
	mcp.WithDescription("List the inline sessions of run_python_code, with their environments and whether they are running code."),
	mcp.WithOutputSchema[sessionList](),
)

var clearSessionTool = mcp.NewTool("clear_session",
	annotated("Clear a session", hints{destructive: true, idempotent: true}),
	mcp.WithDescription("End an inline session: its variables are lost, and its code and the processes that it started are stopped."),
	withSession("The session to end."),
)

func withEnvironment() mcp.ToolOption {
	return mcp.WithString("environment", mcp.DefaultString("default"),
		mcp.Description(`"default" (the configured Python), "system" (the one on the PATH), or another name from list_python_environments.`))
}

func withFilePath() mcp.ToolOption {
	return mcp.WithString("file_path", mcp.Required(), mcp.MinLength(1), mcp.Description("A path inside the working directory."))
}

func withSession(description string) mcp.ToolOption {
	return mcp.WithString("session_id", mcp.DefaultString("default"), mcp.MinLength(1), mcp.MaxLength(100), mcp.Description(description))
}

func withTimeout() mcp.ToolOption {
	return mcp.WithNumber("timeout", mcp.DefaultNumber(300), mcp.Min(0.1), mcp.Max(3600),
		mcp.Description("Seconds after which the process and its children are stopped."))
}

type hints struct{ readOnly, destructive, idempotent, openWorld bool }

func annotated(title string, h hints) mcp.ToolOption {
	return mcp.WithToolAnnotation(mcp.ToolAnnotation{
		Title:           title,
		ReadOnlyHint:    &h.readOnly,
		DestructiveHint: &h.destructive,
		IdempotentHint:  &h.idempotent,
		OpenWorldHint:   &h.openWorld,
	})
}

func readOnly(title string) mcp.ToolOption {
	return annotated(title, hints{readOnly: true, idempotent: true})
}

func runsCode(title string) mcp.ToolOption {
	return annotated(title, hints{destructive: true, openWorld: true})
}
