package policytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/toollist"
	"github.com/callgate/callgate/internal/vet/witness"
)

// maxTimes bounds a step of a test file, so that a slip cannot run for hours.
const maxTimes = 1_000_000

// ErrNoTests is the error of [ReadFile] for a file that has no tests, and no other fault.
var ErrNoTests = errors.New(`"tests" is empty, so it would test nothing`)

// ReadFile reads a test file, and loads the policies that it names. Its error
// lists every fault as file:line:column. The options may be nil.
func ReadFile(path string, opts *Options) ([]Test, error) {
	f, err := (&reader{path: path, load: cmp.Or(opts, &Options{}).Load}).read()
	if err == nil && len(f.tests) == 0 {
		return nil, fmt.Errorf("%s: %w", f.at, ErrNoTests)
	}
	return f.tests, err
}

type file struct {
	shared Test // the policy and the tools of each test that has none of its own
	tests  []Test
	at     syntax.Position // of the tests
}

// A source is the text of a JSON policy.
type source struct {
	id, name string
	text     []byte
	spelling json.RawMessage // the "policy" that a test needs to get it, if the file's is another
}

func (r *reader) read() (f file, _ error) {
	src, err := syntax.Read(r.path)
	if err != nil {
		return f, err
	}
	root, err := syntax.Parse(r.path, src)
	if err != nil {
		return f, err
	}
	r.loaded = map[string]Test{}
	top := root.Object("version", "policy", "tools", "tests", "description", "$schema")
	policyfile.CheckVersion(top.Get("version"))
	f.shared, f.at = r.policy(top.Get("policy")), cmp.Or(top.Get("tests").Position(), root.Position())
	f.shared.Tools = r.tools(top.Get("tools"))
	for i, n := range top.Get("tests").Optional().Elements() {
		o := n.Object("name", "policy", "tools", "steps", "description")
		test := f.shared
		if own := o.Get("policy"); !own.Absent() || top.Get("policy").Absent() {
			if test = r.policy(o.Need("policy")); !own.Absent() {
				test.Tools, test.source.spelling = f.shared.Tools, own.JSON()
			}
		}
		test.Name = cmp.Or(o.Get("name").Optional().Text(), "test "+strconv.Itoa(i+1))
		if own := o.Get("tools"); !own.Absent() {
			test.Tools = r.tools(own)
		}
		steps := o.Need("steps")
		for _, step := range steps.Elements() {
			test.Steps = append(test.Steps, readStep(step))
		}
		if test.Steps == nil && steps.Kind() == syntax.List {
			steps.Errorf(`"steps" is empty, so it would test nothing`)
		}
		f.tests = append(f.tests, test)
	}
	if err := errors.Join(root.Err(), r.policyFaults); err != nil {
		return file{}, err
	}
	return f, nil
}

type reader struct {
	path         string
	load         func(string) (callgate.Evaluator, error)
	needsJSON    bool
	loaded       map[string]Test // by path
	policyFaults error
}

// policy returns a test that has only a policy: one that stands in the file, or one that it names.
func (r *reader) policy(n syntax.Node) (test Test) {
	if n.Absent() {
		return test
	}
	var err error
	if n.Kind() != syntax.String {
		test.source = source{id: string(n.JSON()), name: r.path, text: n.InPlace()}
		test.Policy, err = callgate.Parse(r.path, test.source.text)
		r.policyFaults = errors.Join(r.policyFaults, err)
		return test
	}
	path := r.resolve(n.Text())
	test, seen := r.loaded[path]
	if seen {
		return test
	}
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case r.needsJSON && witness.IsRego(path):
		err = witness.ErrRego
	case r.load != nil && ext != ".json":
		test.Policy, err = r.load(path)
	case ext == ".rego":
		err = errors.New("a Rego policy needs Options.Load")
	default:
		test.source.name = path
		test.source.id, _ = filepath.Abs(path)
		if test.source.text, err = syntax.Read(path); err == nil {
			test.Policy, err = callgate.Parse(path, test.source.text)
		}
	}
	if err != nil {
		n.Errorf("cannot load the policy %s", syntax.Quote(n.Text()))
		r.policyFaults = errors.Join(r.policyFaults, err)
	}
	r.loaded[path] = test
	return test
}

// resolve returns the path of a file that the test file names.
func (r *reader) resolve(name string) string {
	// A file written on Windows must run elsewhere too.
	path := filepath.FromSlash(strings.ReplaceAll(name, `\`, "/"))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(r.path), path)
}

// tools reads a list of tool definitions, or the saved list that it names.
func (r *reader) tools(list syntax.Node) (tools []mcp.Tool) {
	if list.Kind() == syntax.String {
		saved, err := toollist.Read(r.resolve(list.Text()))
		if err != nil {
			list.Errorf("cannot read the tools: %v", err)
		}
		for _, tool := range saved.Tools {
			tools = append(tools, readTool(list, jsonval.Encode(tool.Definition)))
		}
		return tools
	}
	for _, n := range list.Optional().Elements() {
		tools = append(tools, readTool(n, n.JSON()))
	}
	return tools
}

func readTool(at syntax.Node, text []byte) mcp.Tool {
	var definition struct {
		Name                      string
		InputSchema, OutputSchema json.RawMessage
	}
	if err := json.Unmarshal(text, &definition); err != nil || definition.Name == "" {
		at.Errorf(`a tool must be an MCP tool definition, with a "name" and an "inputSchema"`)
	}
	tool := mcp.Tool{Name: definition.Name, RawInputSchema: definition.InputSchema, RawOutputSchema: definition.OutputSchema}
	if annotations, _ := jsonval.Decode(jsonval.Text(text).Get("annotations")); annotations != nil {
		// mcp.ToolAnnotation has no room for a server's own annotations, nor for one of another type.
		_ = json.Unmarshal(jsonval.Encode(annotations), &tool.Annotations)
		tool.Meta = &mcp.Meta{AdditionalFields: map[string]any{metaAnnotations: annotations}}
	}
	return tool
}

// metaAnnotations is the key in a tool's Meta under which a test file keeps all of its annotations.
const metaAnnotations = "callgate/annotations"

func readStep(n syntax.Node) Step {
	o := n.Object("tool", "args", "raw_args", "grant", "session", "claims", "at", "after",
		"times", "approve", "fail", "want", "rule", "reason", "retry_after", "description",
		"resource", "prompt", "result", "shows", "hides", "want_args", "asked", "unlisted")
	if o.Get("resource").Absent() && o.Get("prompt").Absent() {
		o.Need("tool")
	}
	step := Step{
		At:         readTime(o.Get("at")),
		After:      readDuration(o.Get("after")),
		Tool:       o.Get("tool").Text(),
		Resource:   o.Get("resource").Text(),
		Prompt:     o.Get("prompt").Text(),
		Result:     o.Get("result").Any(),
		WantArgs:   readObject(o.Get("want_args")),
		Shows:      readTexts(o.Get("shows")),
		Hides:      readTexts(o.Get("hides")),
		Args:       readObject(o.Get("args")),
		RawArgs:    o.Get("raw_args").Text(),
		Grant:      o.Get("grant").Text(),
		Session:    o.Get("session").Text(),
		Claims:     readObject(o.Get("claims")),
		Approve:    o.Get("approve").Bool(),
		Fail:       o.Get("fail").Bool(),
		Unlisted:   o.Get("unlisted").Bool(),
		Want:       callgate.Outcome(o.Need("want").Keyword("outcome", "allowed", "denied", "hidden", "limited", "unapproved", "withheld", "error")),
		Rule:       o.Get("rule").Text(),
		Reason:     o.Get("reason").Text(),
		RetryAfter: readDuration(o.Get("retry_after")),
		place:      n.Position().String() + ": ",
	}
	if asked := o.Get("asked"); !asked.Absent() {
		step.Asked = new(asked.Bool())
	}
	if step.Tool+step.Resource+step.Prompt != cmp.Or(step.Tool, step.Resource, step.Prompt) {
		n.Errorf(`give only one of "tool", "resource" and "prompt"`)
	}
	if raw := o.Get("raw_args"); step.Args != nil {
		raw.Errorf(`give "args" or "raw_args", not both`)
	} else if raw.Kind() == syntax.String && !json.Valid([]byte(step.RawArgs)) {
		raw.Errorf(`"raw_args" is not valid JSON text`)
	}
	if wait := o.Get("retry_after"); step.RetryAfter <= 0 && wait.Kind() == syntax.String {
		wait.Errorf(`"retry_after" must be at least "1s"`)
	}
	if times := o.Get("times"); times.Is(syntax.Number) {
		count, _ := times.Number().Float64()
		step.Times = int(min(max(count, 0), maxTimes))
		if step.Times < 1 || float64(step.Times) != count {
			times.Errorf(`"times" must be a whole number from 1 to 1,000,000`)
		}
	}
	return step
}

func readTexts(list syntax.Node) (texts []string) {
	for _, n := range list.Optional().Elements() {
		if n.Kind() == syntax.String && n.Text() == "" {
			n.Errorf("the text is empty, so it would test nothing")
		}
		texts = append(texts, n.Text())
	}
	return texts
}

func readObject(n syntax.Node) map[string]any {
	if !n.Optional().Is(syntax.Map) {
		return nil
	}
	return n.Any().(map[string]any)
}

func readDuration(n syntax.Node) time.Duration {
	if !n.Is(syntax.String) {
		return 0
	}
	d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(n.Text())))
	if err != nil {
		n.Errorf(`%s is not a duration such as "37s" or "1h30m"`, syntax.Quote(n.Text()))
	}
	return d
}

func readTime(n syntax.Node) time.Time {
	if !n.Is(syntax.String) {
		return time.Time{}
	}
	t, ok := stage.ParseTime(n.Text())
	if !ok {
		n.Errorf(`%s is not a time such as "2030-01-07T12:00:00Z"`, syntax.Quote(n.Text()))
	}
	return t
}
