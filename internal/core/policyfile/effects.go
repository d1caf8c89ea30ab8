package policyfile

import (
	"regexp"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Effects are the rules of a block that apply once a call is allowed.
type Effects struct {
	Labels, Remember []Write
	ResultDenyIf     []Entry
	Output           output.Rules // "redact", and then "max_size"
}

// A Write is an element of "labels" or "remember".
type Write struct {
	Rule       string
	At         syntax.Position
	As         *memory.Declaration
	From       *args.Path // only for remember, and optional there
	Conditions []cond.Condition
}

var (
	labelKeys    = []string{"as", "conditions", "description"}
	rememberKeys = []string{"as", "from", "conditions", "description"}
	resultKeys   = []string{"redact", "deny_if", "max_size", "description"}
	redactKeys   = []string{"detect", "regex", "path", "description"}
)

// ParseEffects reads an object that has only a block's "labels", "remember" and "result".
func ParseEffects(rule string, src []byte, declared []*memory.Declaration) (*Block, error) {
	root, err := syntax.Parse(rule, src)
	if err != nil {
		return nil, err
	}
	doc := &Document{Memory: declared, Rules: map[string]syntax.Position{}}
	return &Block{Rule: rule, Effects: doc.readEffects(root.Object("labels", "remember", "result"), rule)}, root.Err()
}

func (doc *Document) readEffects(block syntax.Object, rule string) (e Effects) {
	for i, n := range block.Get("labels").Optional().Elements() {
		w := doc.readWrite(n, element(rule+"/labels", i), labelKeys)
		letExistsSeeDefaults(w.Conditions)
		e.Labels = append(e.Labels, w)
	}
	for i, n := range block.Get("remember").Optional().Elements() {
		e.Remember = append(e.Remember, doc.readWrite(n, element(rule+"/remember", i), rememberKeys))
	}

	result := described(block.Get("result").Optional(), resultKeys)
	e.ResultDenyIf = doc.readEntries(result, rule+"/result", "deny_if", afterCall)
	for i, n := range result.Get("redact").Optional().Elements() {
		doc.Redacts = true
		r := readRedaction(n, element(rule+"/result/redact", i))
		e.Output, doc.Rules[r.Name] = append(e.Output, r), n.Position()
	}
	if n := result.Get("max_size").Optional(); n.Is(syntax.Number) {
		size, _ := n.Number().Float64()
		if size < 1 || size > 1<<31-1 || size != float64(int(size)) {
			n.Errorf(`"max_size" must be a whole number of bytes, from 1 to 2,147,483,647`)
		}
		r := output.Rule{Name: rule + "/result/max_size", MaxSize: int(size)}
		e.Output, doc.Rules[r.Name] = append(e.Output, r), n.Position()
	}
	return e
}

func (doc *Document) readWrite(n syntax.Node, rule string, keys []string) Write {
	w := Write{Rule: rule, At: n.Position()}
	if n.Kind() == syntax.String && !slices.Contains(keys, "from") {
		w.As = doc.declared(n, n.Text())
		return w
	}
	o := described(n, keys)
	w.As = doc.declared(o.Need("as"), o.Get("as").Text())
	w.Conditions = doc.readConditions(o.Get("conditions").Optional(), afterCall)
	w.From = readPath(o.Get("from"), afterCall)
	if w.From != nil && (!w.From.From(args.FromArgs, args.FromResult) || w.From.Text == "args") {
		o.Get("from").Errorf(`"from" must be a path into args or result`)
	}
	return w
}

func readRedaction(n syntax.Node, rule string) output.Rule {
	o := described(n, redactKeys)
	r := output.Rule{Name: rule}
	var err error
	switch names, regex, path := o.Get("detect"), o.Get("regex"), o.Get("path"); {
	case !names.Absent() && regex.Absent() && path.Absent():
		if r.Detect, err = cond.Detectors(names.Any()); err != nil {
			names.Errorf("%v", err)
		}
	case names.Absent() && !regex.Absent() && path.Absent():
		r.Regex = readRegex(regex)
	case names.Absent() && regex.Absent() && !path.Absent():
		r.Path = readPath(path, afterCall)
		if r.Path != nil && (r.Path.Root != args.FromResult || r.Path.Steps == nil) {
			path.Errorf(`the "path" of a redaction must lead into the result, as in "result.name"`)
		}
	case n.Kind() == syntax.Map:
		n.Errorf(`a redaction needs exactly one of "detect", "regex" and "path"`)
	}
	return r
}

func readRegex(n syntax.Node) *regexp.Regexp {
	re, err := cond.Regex(n.Text())
	if err != nil {
		n.Errorf("%v", err)
	} else if n.Kind() == syntax.String && n.Text() == "" {
		n.Errorf("an empty regex would redact nothing")
	}
	return re
}
