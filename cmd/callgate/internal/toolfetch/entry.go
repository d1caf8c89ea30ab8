package toolfetch

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
)

// read reads one server.
func (c config) read(m syntax.Member) Server {
	e := entry{config: c, Server: Server{Name: cmp.Or(m.Name, `""`)}, at: m.Key.Position()}
	e.written = &written{node: m.Value, env: map[string]string{}, openCode: c.variable == openCodeVariable}
	// Parsing the entry by itself keeps its faults apart from those of the others.
	own, err := syntax.Parse(c.path, m.Value.InPlace())
	if err == nil {
		e.readFields(own)
		err = own.Err()
	}
	e.unusable = cmp.Or(err, e.unusable)
	return e.Server
}

// An entry is a server while it is being read.
type entry struct {
	config
	Server
	at syntax.Position
}

func (e *entry) fail(format string, args ...any) {
	e.unusable = cmp.Or(e.unusable, fmt.Errorf(format, args...))
}

// urlKeys may hold a server's URL. The first that is there counts.
var urlKeys = []string{"httpUrl", "url", "serverUrl"}

func (e *entry) readFields(n syntax.Node) {
	fields := map[string]syntax.Node{}
	for _, m := range slices.Concat(n.Members(), members(n.Find("/transport"))) {
		fields[m.Name] = m.Value.Optional()
	}
	if command := fields["command"]; command.Kind() == syntax.Map { // Zed's older form
		fields["command"] = syntax.Node{}
		for _, m := range command.Members() {
			fields[strings.Replace(m.Name, "path", "command", 1)] = m.Value.Optional()
		}
	}
	// Of a command and a URL, clients run the command, unless the type says otherwise. Only Gemini CLI prefers the URL.
	kind := strings.ToLower(e.text(fields["type"]))
	isRemote := fields["command"].Absent() || kind != "stdio" && kind != "local" && (kind != "" || e.variable == geminiVariable)
	if has(n, "httpUrl", "trust", "includeTools", "excludeTools") && e.variable == bracedVariable && !has(n, "type") {
		e.variable = geminiVariable // only Gemini CLI writes entries like this
	}

	e.Disabled = fields["disabled"].Bool() || !fields["enabled"].Absent() && !fields["enabled"].Bool()
	e.Dir = cmp.Or(within(e.dir, e.text(fields["cwd"])), e.dir)
	for _, key := range urlKeys {
		if isRemote && e.URL == "" {
			e.written.url = strings.TrimSpace(asWritten(fields[key]))
			e.URL = strings.TrimSpace(e.expand(e.written.url))
		}
	}
	if e.URL != "" {
		e.Headers = http.Header{}
		for _, m := range fields["headers"].Members() {
			e.Headers.Add(m.Name, e.text(m.Value))
		}
		return
	}

	e.readCommand(fields["command"], fields["args"])
	e.readEnv(fields)
	switch {
	case len(e.Command) == 0 && has(n, "settings", "source"):
		e.fail("an extension of the editor starts it, so its command is not in the file")
	case len(e.Command) == 0:
		e.fail(`%v: the server has neither "command" nor "url"`, e.at)
	case fields["sandboxEnabled"].Bool():
		e.fail("the editor runs it in a sandbox, and callgate has none; to start it anyway, give its command after --")
	case e.Dir != "" && !e.exists("."):
		e.fail("its directory, %s, does not exist", e.Dir)
	}
}

func (e *entry) readCommand(command, args syntax.Node) {
	var words []string
	if command.Kind() == syntax.List { // OpenCode
		for _, word := range command.Elements() {
			words = append(words, asWritten(word))
		}
	} else if line := strings.TrimSpace(asWritten(command)); line != "" && e.exists(e.expand(line)) {
		words = []string{line}
	} else {
		for _, word := range shellWord.FindAllString(line, -1) { // some clients take a whole command line
			words = append(words, quoted.ReplaceAllString(word, "$1$2"))
		}
	}
	if len(words) == 0 {
		return
	}
	words[0], e.written.inCommand = withHome(words[0]), len(words)
	for _, arg := range args.Elements() {
		words = append(words, asWritten(arg))
	}
	for _, word := range words {
		e.Command = append(e.Command, e.expand(word))
	}
	e.written.command = words
}

var (
	quoted    = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
	shellWord = regexp.MustCompile(`(` + quoted.String() + `|\S)+`)
)

// readEnv reads "envFile", and then "env", which wins. A null removes a variable.
func (e *entry) readEnv(fields map[string]syntax.Node) {
	e.Env = map[string]string{}
	if path := e.text(fields["envFile"]); path != "" {
		readEnvFile(e.file(path), e.Env)
		e.written.uses = append(e.written.uses, "file "+path)
	}
	for _, m := range slices.Concat(fields["env"].Members(), fields["environment"].Members()) {
		e.Env[m.Name], e.written.env[m.Name] = e.text(m.Value), asWritten(m.Value)
		if m.Value.Kind() == syntax.Null {
			delete(e.Env, m.Name)
			delete(e.written.env, m.Name)
			e.Unset = append(e.Unset, m.Name)
		}
	}
}
