package differential

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/test/testenv"
	"github.com/callgate/callgate/rego"
)

// A server is one way in which handlers get their arguments. It has either inProcess or command.
type server struct {
	name      string
	inProcess goServer
	command   func(*testing.T) []string // to which the path of the tools' file is added

	flat            bool // it reads only scalars and lists of them
	ignoresDefaults bool // its handlers do not get all of the defaults that its schemas promise
}

const interop = "../interop"

var servers = []*server{
	{name: "mcp-go-getters", inProcess: onMCPGo(withGetters), flat: true},
	{name: "mcp-go-binder", inProcess: onMCPGo(withBinder), ignoresDefaults: true},
	{name: "go-sdk", inProcess: onGoSDK, ignoresDefaults: true},
	{name: "zod3", command: withZod("3")},
	{name: "zod4", command: withZod("4")},
	{name: "pydantic", command: withPydantic},
}

func withZod(version string) func(*testing.T) []string {
	return func(t *testing.T) []string {
		return []string{testenv.Program(t, "node"), "--input-type=module", "--eval", testenv.Transpile(t, interop, "echo_server.ts"), version}
	}
}

func withPydantic(t *testing.T) []string {
	python := testenv.Program(t, cmp.Or(os.Getenv("MCP_PYTHON"), "python3"))
	if exec.CommandContext(t.Context(), python, "-c", "import mcp").Run() != nil {
		testenv.Missing(t, python+" lacks the package mcp; set MCP_PYTHON to a Python that has it")
	}
	program, err := os.ReadFile("echo_server.py")
	must(t, err)
	return []string{python, "-c", string(program)}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// A starter starts a server with the tools, behind all of the policies, which are paths.
type starter func(t *testing.T, tools []tool, policies ...string) *client

func (s *server) starter(t *testing.T, callgateCommand string) starter {
	if s.command == nil {
		return s.startInProcess
	}
	command := s.command(t)
	return func(t *testing.T, tools []tool, policies ...string) *client {
		var args []string
		if len(policies) > 0 {
			args = []string{callgateCommand, "proxy", "--store=memory", "--policy=" + policies[0]}
			for _, policy := range policies[1:] {
				args = append(args, "--policy="+policy)
			}
			args = append(args, "--")
		}
		args = append(append(args, command...), writeFile(t, "tools.json", encode(tools)))
		return startProcess(t, args)
	}
}

func startProcess(t *testing.T, args []string) *client {
	cmd := exec.Command(args[0], args[1:]...)
	var log strings.Builder
	cmd.Dir, cmd.Stderr = interop, &log
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		in.Close()
		if err := cmd.Wait(); err != nil {
			t.Errorf("%s: %v\n%.5000s", args[0], err, &log)
		}
	})
	return connect(t, in, out)
}

func (s *server) startInProcess(t *testing.T, tools []tool, policies ...string) *client {
	var parts []callgate.Evaluator
	for _, path := range policies {
		var part callgate.Evaluator
		var err error
		if filepath.Ext(path) == ".rego" {
			part, err = rego.Load(path, nil)
		} else {
			part, err = callgate.Load(path)
		}
		must(t, err)
		parts = append(parts, part)
	}
	var guard *callgate.Guard
	if len(parts) > 0 {
		policy := parts[0]
		if len(parts) > 1 {
			policy = callgate.All(parts...)
		}
		guard = callgate.New(policy, &callgate.Options{Logger: slog.New(slog.DiscardHandler)})
	}
	serverIn, in := io.Pipe()
	out, serverOut := io.Pipe()
	go func() { serverOut.CloseWithError(s.inProcess(t.Context(), tools, guard, serverIn, serverOut)) }()
	t.Cleanup(func() { in.Close() })
	return connect(t, in, out)
}

// A client writes JSON-RPC by hand, so that a server gets exactly the call that was made up.
type client struct {
	t   *testing.T
	in  io.Writer
	out *bufio.Reader
	id  int
}

func connect(t *testing.T, in io.Writer, out io.Reader) *client {
	c := &client{t: t, in: in, out: bufio.NewReader(out)}
	c.request("initialize", fields{"protocolVersion": "2025-11-25", "capabilities": fields{}, "clientInfo": fields{"name": "test", "version": "1"}}, new(any))
	fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

// request decodes the result into result, and leaves that alone after a JSON-RPC error.
func (c *client) request(method string, params fields, result any) {
	c.id++
	fmt.Fprintln(c.in, encode(fields{"jsonrpc": "2.0", "id": c.id, "method": method, "params": params}))
	for {
		line, err := c.out.ReadBytes('\n')
		must(c.t, err)
		response := struct {
			ID     int
			Result any
		}{Result: result}
		must(c.t, decode(line, &response))
		if response.ID == c.id {
			return
		}
	}
}

func (c *client) schemas() map[string]json.RawMessage {
	var result struct {
		Tools []struct {
			Name        string
			InputSchema json.RawMessage
		}
	}
	c.request("tools/list", fields{}, &result)
	schemas := map[string]json.RawMessage{}
	for _, t := range result.Tools {
		schemas[t.Name] = t.InputSchema
	}
	return schemas
}

// An answer is how a call ended: refused by the guard, rejected by the server, or with a handler that ran.
type answer struct {
	refused, ran bool

	Got       any // by the handler, once the server had decoded and validated it
	Delivered any // the arguments as they reached a Go server
}

func (c *client) call(tool string, args any) (a answer) {
	var result struct {
		IsError bool
		Content []struct{ Text string }
		Meta    fields `json:"_meta"`
	}
	c.request("tools/call", fields{"name": tool, "arguments": args}, &result)
	if result.IsError || len(result.Content) == 0 {
		return answer{refused: result.Meta["callgate/refusal"] != nil}
	}
	must(c.t, decode([]byte(result.Content[0].Text), &a))
	a.ran = true
	return a
}

func (a answer) String() string {
	if !a.ran {
		return "nothing: the server rejected the call"
	}
	return encode(a.Got)
}
