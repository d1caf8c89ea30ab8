package toolfetch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
)

// serverKeys are where clients keep their servers. OpenCode's "mcp" and Claude Code's "projects" are read separately.
var serverKeys = []string{
	"/mcpServers",
	"/servers", "/mcp/servers", "/mcp.servers", // VS Code: mcp.json and settings.json
	"/settings/mcp/servers", "/customizations/vscode/mcp/servers", // VS Code: a workspace file and a dev container
	"/context_servers", // Zed
	"/amp.mcpServers",  // Amp
}

// A config holds what all the servers of one file share.
type config struct {
	path      string
	workspace string // the value of ${workspaceFolder}
	dir       string // where commands start, or "" for the current directory
	variable  *regexp.Regexp
	forClaude bool // the file is Claude Code's .mcp.json
}

// ReadConfig returns every server of a client's configuration, also those that are
// disabled. A fault in one entry becomes the error of that server's List.
//
// A project's servers start in the project: the parent of .vscode and its like, the folder of .mcp.json,
// or the path under Claude Code's "projects". A client's own tool filters and OAuth settings are not read,
// nor is a switch that the client keeps outside these files.
func ReadConfig(path string) ([]Server, error) {
	root, err := parseConfig(path)
	if err != nil {
		return nil, err
	}
	c := configAt(path, root)
	var servers []Server
	for _, key := range serverKeys {
		servers = append(servers, c.readAll(root.Find(key), key)...)
	}
	isServer := func(m syntax.Member) bool { return has(m.Value, "command", "url") }
	if c.forClaude && servers == nil && slices.ContainsFunc(members(root), isServer) {
		servers = c.readAll(root, "") // a plugin's .mcp.json may leave out "mcpServers"
	}
	for _, m := range members(root.Find("/mcp")) {
		// Other clients keep settings under this key.
		if m.Name != "servers" && (has(m.Value, "type", "command", "url") || c.variable == openCodeVariable) {
			open := c
			open.variable = openCodeVariable
			servers = append(servers, open.read(m))
		}
	}
	disable(servers, root.Find("/mcp/excluded"), true) // Gemini CLI
	disable(servers, root.Find("/mcp/allowed"), false)
	disable(servers, root.Find("/disabledMcpServers"), true)
	if c.forClaude {
		if err := c.disableRejected(servers); err != nil {
			return nil, err
		}
	}
	servers = append(servers, c.readProjects(root, servers)...)

	if len(servers) == 0 {
		return nil, fmt.Errorf(`%v: no servers: want an object of them under "mcpServers" or "servers"`, root.Position())
	}
	numberRepeats(servers)
	return servers, nil
}

func parseConfig(path string) (syntax.Node, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return syntax.Node{}, err
	}
	root, err := syntax.Parse(path, src)
	if err == nil {
		return root, nil
	}
	if slices.Contains([]string{".toml", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(path))) {
		return root, fmt.Errorf("%s: only configurations in JSON can be read, not TOML or YAML; give each server with -- COMMAND or --url", path)
	}
	// The rest of this message is the text at fault, which may be a key without its quotes.
	if place, _, quotes := strings.Cut(err.Error(), "invalid literal"); quotes {
		return root, errors.New(place + "a value without quotes, or with a bad escape (write \\ as \\\\)")
	}
	return root, err
}

var (
	projectFolder = regexp.MustCompile(`[/\\]\.(vscode|cursor|gemini|qwen|zed|roo|amp|opencode|kilocode|claude-plugin|devcontainer|kiro[/\\]settings)$`)
	projectFile   = regexp.MustCompile(`^(\.mcp\.json|opencode\.jsonc?|.*\.code-workspace)$`)
	geminiFile    = regexp.MustCompile(`(?i)(gemini|qwen)[^/\\]*([/\\]settings\.json)?$`)
)

// configAt tells from a file's place which client it is for, and whether it belongs to a project.
func configAt(path string, root syntax.Node) config {
	full, _ := filepath.Abs(path)
	if ext := filepath.Ext(full); strings.HasSuffix(full, copyInfix+ext) { // a copy is read as its original is
		full = strings.TrimSuffix(full, copyInfix+ext) + ext
	}
	name := filepath.Base(full)
	c := config{path: path, workspace: filepath.Dir(full), variable: bracedVariable, forClaude: name == ".mcp.json"}
	project := projectFolder.ReplaceAllString(c.workspace, "")
	if project != c.workspace || projectFile.MatchString(name) {
		// ~/.cursor and its like apply to whichever project is open.
		home, _ := os.UserHomeDir()
		forUser := project != c.workspace && project == home && filepath.Base(c.workspace) != ".vscode" ||
			c.workspace == filepath.Join(home, ".config", "opencode")
		c.workspace = project
		if !forUser {
			c.dir = project
		}
	}
	switch {
	case strings.HasPrefix(name, "opencode."):
		c.variable = openCodeVariable
	case geminiFile.MatchString(full), name == "settings.json" && has(root, "mcpServers"):
		c.variable = geminiVariable
	}
	return c
}

// readAll reads an object of servers, or a list of servers that each have a "name".
// Any other value becomes one entry that fails, named after the key, so that nothing is skipped unseen.
func (c config) readAll(n syntax.Node, key string) (servers []Server) {
	switch n.Optional().Kind() {
	case "":
	case syntax.Map:
		for _, m := range n.Members() {
			servers = append(servers, c.read(m))
		}
	case syntax.List:
		for i, entry := range n.Elements() {
			name := cmp.Or(entry.Find("/name").Text(), fmt.Sprint("#", i+1))
			servers = append(servers, c.read(syntax.Member{Name: name, Key: entry, Value: entry}))
		}
	default:
		err := fmt.Errorf("%v: want an object of servers, not %s; if it names a file, scan that file", n.Position(), n.Kind())
		servers = []Server{{Name: strings.TrimPrefix(key, "/"), unusable: err}}
	}
	return servers
}

// disableRejected turns off the servers of a .mcp.json that the project's Claude Code settings reject.
func (c config) disableRejected(servers []Server) error {
	for _, name := range []string{"settings.json", "settings.local.json"} {
		settings, err := parseConfig(filepath.Join(c.workspace, ".claude", name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return fmt.Errorf("cannot tell which servers are disabled: %w", err)
		}
		disable(servers, settings.Find("/disabledMcpjsonServers"), true)
	}
	return nil
}

// readProjects reads the servers that Claude Code keeps for each project. One whose name is taken gets its project's path too.
func (c config) readProjects(root syntax.Node, earlier []Server) (servers []Server) {
	for _, project := range members(root.Find("/projects")) {
		c.workspace, c.dir = project.Name, project.Name
		own := c.readAll(project.Value.Find("/mcpServers"), "mcpServers")
		disable(own, project.Value.Find("/disabledMcpServers"), true)
		for _, s := range own {
			if slices.ContainsFunc(slices.Concat(earlier, servers), func(other Server) bool { return other.Name == s.Name }) {
				s.Name += "@" + project.Name
			}
			servers = append(servers, s)
		}
	}
	return servers
}

// numberRepeats keeps two entries of one name apart, so that neither hides the other.
func numberRepeats(servers []Server) {
	taken := map[string]bool{}
	for i, s := range servers {
		for n := 2; taken[servers[i].Name]; n++ {
			servers[i].Name = fmt.Sprint(s.Name, "#", n)
		}
		taken[servers[i].Name] = true
	}
}

// disable turns off the servers that a list names, or those that it does not name.
func disable(servers []Server, list syntax.Node, named bool) {
	names, _ := list.Any().([]any)
	for i, s := range servers {
		if len(names) > 0 && slices.Contains(names, any(s.Name)) == named {
			servers[i].Disabled = true
		}
	}
}

func members(n syntax.Node) []syntax.Member {
	if n.Kind() != syntax.Map {
		return nil
	}
	return n.Members()
}

func has(n syntax.Node, anyOf ...string) bool {
	return slices.ContainsFunc(anyOf, func(key string) bool { return !n.Find("/" + key).Absent() })
}
