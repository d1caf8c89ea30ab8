package toolfetch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/callgate/callgate/internal/jsonfile"
)

// serverKeys are where clients keep their servers.
var serverKeys = []string{"/mcpServers", "/servers", "/mcp/servers", "/context_servers"}

// ReadConfig returns the servers of a client's configuration, in file order.
func ReadConfig(path string) ([]Server, error) {
	src, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	root, err := jsonfile.Parse(path, src)
	if err != nil {
		// The rest of this message is the text at fault, which may be a key without its quotes.
		if place, _, quotes := strings.Cut(err.Error(), "invalid literal"); quotes {
			return nil, errors.New(place + "a value without quotes, or with a bad escape (write \\ as \\\\)")
		}
		return nil, err
	}

	var servers []Server
	for _, key := range serverKeys {
		for _, m := range root.Find(key).Optional().Members() {
			servers = append(servers, readServer(m, workspace(path)))
		}
	}
	if len(servers) == 0 && root.Err() == nil {
		root.Errorf(`no servers: want an object of them under "mcpServers" or "servers"`)
	}
	if err := root.Err(); err != nil {
		return nil, err
	}
	return servers, nil
}

// workspace returns the project folder of a file such as .vscode/mcp.json.
func workspace(config string) string {
	dir, _ := filepath.Abs(filepath.Dir(config))
	if base := filepath.Base(dir); base == ".vscode" || base == ".cursor" {
		return filepath.Dir(dir)
	}
	return dir
}

func readServer(m jsonfile.Member, workspace string) Server {
	s := Server{Name: cmp.Or(m.Name, `""`)}
	fields := map[string]jsonfile.Node{}
	for _, field := range m.Value.Members() {
		fields[field.Name] = field.Value.Optional()
	}
	text := func(n jsonfile.Node) string {
		if kind := n.Kind(); kind == jsonfile.Number || kind == jsonfile.Boolean {
			return string(n.JSON()) // "PORT": 8080
		}
		return s.expand(n.Optional().Text(), workspace)
	}
	table := func(n jsonfile.Node) map[string]string {
		values := map[string]string{}
		for _, entry := range n.Members() {
			values[entry.Name] = text(entry.Value)
		}
		return values
	}

	s.Disabled = fields["disabled"].Bool()
	s.URL = strings.TrimSpace(cmp.Or(text(fields["url"]), text(fields["serverUrl"]), text(fields["httpUrl"])))
	s.Headers, s.Env, s.Dir = table(fields["headers"]), table(fields["env"]), text(fields["cwd"])
	switch command := strings.TrimSpace(text(fields["command"])); {
	case command == "" && s.URL == "":
		s.unusable = fmt.Errorf(`%v: the server has neither "command" nor "url"`, m.Key.Position())
	case command == "":
	case !exists(command):
		s.Command = strings.Fields(command) // some clients take a whole command line
	default:
		s.Command = []string{command}
	}
	for _, arg := range fields["args"].Elements() {
		if s.Command != nil {
			s.Command = append(s.Command, text(arg))
		}
	}
	return s
}

var variable = regexp.MustCompile(`\$\{(?:(env|input):)?([\w.-]+)(:-[^}]*)?\}`)

// expand fills in the variables that clients know. An unknown one stays, since
// it may be meant for a shell.
func (s *Server) expand(text, workspace string) string {
	return variable.ReplaceAllStringFunc(text, func(whole string) string {
		match := variable.FindStringSubmatch(whole)
		kind, name, fallback := match[1], match[2], match[3]
		value, isSet := os.LookupEnv(name)
		switch {
		case kind == "input":
			s.unusable = fmt.Errorf("it needs ${input:%s}, which only the editor can ask for", name)
			return whole
		case whole == "${workspaceFolder}":
			return workspace
		case whole == "${userHome}":
			home, _ := os.UserHomeDir()
			return home
		case value == "" && fallback != "":
			value = strings.TrimPrefix(fallback, ":-")
		case !isSet && kind == "":
			return whole
		}
		s.expanded = append(s.expanded, value)
		return value
	})
}
