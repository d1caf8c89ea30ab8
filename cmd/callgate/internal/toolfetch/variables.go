package toolfetch

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
)

// How clients write a variable. Only Gemini CLI expands a bare $NAME; elsewhere it is meant for a shell.
var (
	bracedVariable   = regexp.MustCompile(`\$\{[^{}]+\}`)
	geminiVariable   = regexp.MustCompile(`\$\{[^{}]+\}|\$\w+`)
	openCodeVariable = regexp.MustCompile(`\$\{[^{}]+\}|\{(env|file):[^{}]+\}`)
)

// text returns a value of the entry with its variables filled in.
func (e *entry) text(n syntax.Node) string { return e.expand(asWritten(n)) }

func (e *entry) expand(text string) string { return e.variable.ReplaceAllStringFunc(text, e.valueOf) }

func asWritten(n syntax.Node) string {
	if kind := n.Kind(); kind == syntax.Number || kind == syntax.Boolean {
		return string(n.JSON()) // "PORT": 8080
	}
	return n.Optional().Text()
}

// valueOf returns the value of one variable. An unknown one stays as it is written.
func (e *entry) valueOf(written string) string {
	name, fallback, hasFallback := strings.Cut(strings.Trim(written, "${}"), ":-")
	if value, ok := e.predefined(name); ok {
		return value
	}
	value, isSet := os.LookupEnv(name)
	switch kind, rest, _ := strings.Cut(name, ":"); kind {
	case name: // a plain variable
	case "env":
		value, isSet = os.Getenv(rest), true
	case "file":
		value, isSet = strings.TrimSpace(e.file(rest)), true
	case "input", "config", "command", "workspaceFolder":
		e.fail("it needs ${%s}, which only the editor can fill in", name)
	}
	if !isSet && !hasFallback {
		return written
	}
	value = cmp.Or(value, fallback)
	e.expanded, e.written.uses = append(e.expanded, value), append(e.written.uses, written)
	return value
}

// predefined returns a variable that the client sets itself. None of these is secret.
func (e *entry) predefined(name string) (string, bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "workspacePath", "cwd", "workspaceFolder:" + filepath.Base(e.workspace):
		return e.workspace, true
	case "CLAUDE_PROJECT_DIR", "CLAUDE_PLUGIN_ROOT", "extensionPath":
		return cmp.Or(os.Getenv(name), e.workspace), true
	case "workspaceFolderBasename":
		return filepath.Base(e.workspace), true
	case "userHome":
		return withHome("~"), true
	case "/", "pathSeparator":
		return string(filepath.Separator), true
	}
	return "", false
}

// file returns the text of a file that the entry names.
func (e *entry) file(path string) string {
	src, err := syntax.Read(within(e.workspace, path))
	if err != nil {
		e.fail("%w", err)
	}
	return string(syntax.Text(src))
}

var envLine = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|#.*|(.*?)(?:[ \t]+#.*)?[ \t]*$)`)

var envEscapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\"`, `"`)

// readEnvFile adds the NAME=value lines of a .env file to env.
func readEnvFile(text string, env map[string]string) {
	for _, m := range envLine.FindAllStringSubmatch(text, -1) {
		name, inDoubleQuotes, inSingleQuotes, bare := m[1], m[2], m[3], m[4]
		env[name] = envEscapes.Replace(inDoubleQuotes) + inSingleQuotes + bare
	}
}

// within returns where a path leads from a directory.
func within(dir, path string) string {
	path = withHome(path)
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func withHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return home + path[1:]
}
