package policytest

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/policyfile"
)

// maxTimes bounds a step of a test file, so that a slip cannot run for hours.
const maxTimes = 1_000_000

// ReadFile reads a test file, and loads the policies that it names. Its error
// lists every fault as file:line:column. The options may be nil.
func ReadFile(path string, opts *Options) ([]Test, error) {
	src, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	root, err := jsonfile.Parse(path, src)
	if err != nil {
		return nil, err
	}
	r := &reader{path: path, loaded: map[string]callgate.Evaluator{}}
	if opts != nil {
		r.load = opts.Load
	}

	top := root.Object("version", "policy", "tools", "tests", "description", "$schema")
	policyfile.CheckVersion(top.Get("version"))
	policy, tools := r.policy(top.Get("policy")), readTools(top.Get("tools"))
	var tests []Test
	for i, n := range nonEmpty(top.Need("tests"), "tests") {
		o := n.Object("name", "policy", "tools", "steps", "description")
		test := Test{Name: "test " + strconv.Itoa(i+1), Policy: policy, Tools: tools}
		if name := o.Get("name").Optional().Text(); name != "" {
			test.Name = name
		}
		if own := o.Get("policy"); !own.Absent() || top.Get("policy").Absent() {
			test.Policy = r.policy(o.Need("policy"))
		}
		if own := o.Get("tools"); !own.Absent() {
			test.Tools = readTools(own)
		}
		for _, step := range nonEmpty(o.Need("steps"), "steps") {
			test.Steps = append(test.Steps, readStep(step))
		}
		tests = append(tests, test)
	}
	if err := errors.Join(root.Err(), r.policyFaults); err != nil {
		return nil, err
	}
	return tests, nil
}

type reader struct {
	path         string
	load         func(string) (callgate.Evaluator, error)
	loaded       map[string]callgate.Evaluator // by path
	policyFaults error
}

// policy reads a policy that stands in the file, or loads one that it names.
func (r *reader) policy(n jsonfile.Node) callgate.Evaluator {
	if n.Absent() {
		return nil
	}
	if n.Kind() != jsonfile.String {
		policy, err := callgate.Parse(r.path, n.InPlace())
		r.policyFaults = errors.Join(r.policyFaults, err)
		return policy
	}
	// A file written on Windows must run elsewhere too.
	path := filepath.FromSlash(strings.ReplaceAll(n.Text(), `\`, "/"))
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(r.path), path)
	}
	policy, seen := r.loaded[path]
	if seen {
		return policy
	}
	var err error
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case r.load != nil && ext != ".json":
		policy, err = r.load(path)
	case ext == ".rego":
		err = errors.New("a Rego policy needs Options.Load")
	default:
		policy, err = callgate.Load(path)
	}
	if err != nil {
		n.Errorf("cannot load the policy %s", jsonfile.Quote(n.Text()))
		r.policyFaults = errors.Join(r.policyFaults, err)
	}
	r.loaded[path] = policy
	return policy
}

func nonEmpty(n jsonfile.Node, key string) []jsonfile.Node {
	elements := n.Elements()
	if len(elements) == 0 && n.Kind() == jsonfile.List {
		n.Errorf("%q is empty, so it would test nothing", key)
	}
	return elements
}

func readTools(list jsonfile.Node) (tools []mcp.Tool) {
	for _, n := range list.Optional().Elements() {
		var definition struct {
			Name        string
			InputSchema json.RawMessage
			Annotations mcp.ToolAnnotation
		}
		if err := json.Unmarshal(n.JSON(), &definition); err != nil || definition.Name == "" {
			n.Errorf(`a tool must be an MCP tool definition, with a "name" and an "inputSchema"`)
		}
		tools = append(tools, mcp.Tool{Name: definition.Name, RawInputSchema: definition.InputSchema, Annotations: definition.Annotations})
	}
	return tools
}

func readStep(n jsonfile.Node) Step {
	o := n.Object("tool", "args", "raw_args", "grant", "session", "claims", "at", "after",
		"times", "approve", "fail", "want", "rule", "reason", "retry_after", "description")
	step := Step{
		At:         readTime(o.Get("at")),
		After:      readDuration(o.Get("after")),
		Tool:       o.Need("tool").Text(),
		Args:       readObject(o.Get("args")),
		RawArgs:    o.Get("raw_args").Text(),
		Grant:      o.Get("grant").Text(),
		Session:    o.Get("session").Text(),
		Claims:     readObject(o.Get("claims")),
		Approve:    o.Get("approve").Bool(),
		Fail:       o.Get("fail").Bool(),
		Want:       callgate.Outcome(o.Need("want").Keyword("outcome", "allowed", "denied", "hidden", "limited", "unapproved", "error")),
		Rule:       o.Get("rule").Text(),
		Reason:     o.Get("reason").Text(),
		RetryAfter: readDuration(o.Get("retry_after")),
		place:      n.Position().String() + ": ",
	}
	if raw := o.Get("raw_args"); step.Args != nil {
		raw.Errorf(`give "args" or "raw_args", not both`)
	} else if raw.Kind() == jsonfile.String && !json.Valid([]byte(step.RawArgs)) {
		raw.Errorf(`"raw_args" is not valid JSON text`)
	}
	if wait := o.Get("retry_after"); step.RetryAfter <= 0 && wait.Kind() == jsonfile.String {
		wait.Errorf(`"retry_after" must be at least "1s"`)
	}
	if times := o.Get("times"); times.Is(jsonfile.Number) {
		count, _ := times.Number().Float64()
		if step.Times = int(min(max(count, 0), maxTimes)); step.Times < 1 || float64(step.Times) != count {
			times.Errorf(`"times" must be a whole number from 1 to 1,000,000`)
		}
	}
	return step
}

func readObject(n jsonfile.Node) map[string]any {
	if !n.Optional().Is(jsonfile.Map) {
		return nil
	}
	return n.Any().(map[string]any)
}

func readDuration(n jsonfile.Node) time.Duration {
	if !n.Is(jsonfile.String) {
		return 0
	}
	d, err := time.ParseDuration(strings.ToLower(strings.TrimSpace(n.Text())))
	if err != nil {
		n.Errorf(`%s is not a duration such as "37s" or "1h30m"`, jsonfile.Quote(n.Text()))
	}
	return d
}

func readTime(n jsonfile.Node) time.Time {
	if !n.Is(jsonfile.String) {
		return time.Time{}
	}
	t, err := time.Parse(time.RFC3339, strings.TrimSpace(n.Text()))
	if err != nil {
		n.Errorf(`%s is not a time such as "2030-01-07T12:00:00Z"`, jsonfile.Quote(n.Text()))
	}
	return t
}
