package lint

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/core/syntax"
)

// An argument is what is known of the value at a path, mostly from a tool's schema.
type argument struct {
	path     *args.Path
	schema   schema.Schema
	kinds    kinds
	fault    *fault // why the path names nothing, or nil
	optional bool
	fallback any  // the default that the guard would fill in
	leftOpen bool // it has none, so the handler picks a value
	several  bool // a handler may take one of several defaults

	samples  []sample // drawn on first use
	complete bool
}

type fault struct {
	check   Check
	message string
	meant   string // the name that the message offers, if the path looks like a slip
}

func (t *tool) argument(path *args.Path) *argument {
	if t.arguments[path.Text] == nil {
		t.arguments[path.Text] = t.lookUp(path)
	}
	return t.arguments[path.Text]
}

// schemaOf describes the value at which a path starts. It returns nil where anything is possible.
func (t *tool) schemaOf(root args.Root) map[string]any {
	switch root {
	case args.FromArgs:
		return t.Input()
	case args.FromResult:
		output, _ := t.Definition["outputSchema"].(map[string]any)
		return output
	case args.FromGrant:
		return map[string]any{"type": "string"}
	case args.FromToolName:
		return map[string]any{"type": "string", "enum": []any{t.Name}}
	case args.FromHour:
		return map[string]any{"type": "integer", "minimum": 0, "maximum": 23}
	case args.FromWeekday:
		return map[string]any{"type": "string", "enum": jsonval.Of(args.Weekdays).List()}
	case args.FromAnnotations:
		flag := map[string]any{"type": "boolean"}
		known := map[string]any{"readOnlyHint": flag, "destructiveHint": flag, "idempotentHint": flag, "openWorldHint": flag}
		for name := range t.Annotations() {
			if known[name] == nil {
				known[name] = map[string]any{}
			}
		}
		known["title"] = map[string]any{"type": "string"}
		return map[string]any{"type": "object", "properties": known}
	}
	return nil
}

func (t *tool) lookUp(path *args.Path) *argument {
	input := t.schemaOf(path.Root)
	a, s, parent := &argument{path: path, optional: path.From(args.FromGrant)}, schema.Of(input), path.Text
	for _, step := range slices.Backward(path.Steps) {
		parent = strings.TrimSuffix(parent, step.String())
	}
	for _, step := range path.Steps {
		a.fault = stepFault(s, parent, step)
		if a.fault != nil {
			a.optional = true
			return a
		}
		parent += step.String()
		switch {
		case step.Index == args.ByKey:
			a.optional = a.optional || !s.Known() || slices.ContainsFunc(forms(s), func(form schema.Schema) bool { return !requires(form, step.Key) })
			s = s.Property(step.Key)
		case s.Keyword("prefixItems") != nil:
			a.optional, s = true, schema.Schema{}
		default:
			a.optional, s = true, s.Items()
		}
	}
	a.schema, a.kinds = s, kindsOf(s)
	a.optional = a.optional || s.Allows("null") // a null counts as omitted

	if path.Text == "args" {
		a.kinds = kinds{jsonval.Object}
	}

	var reads args.Reads
	reads.AddPath(path, args.Value)
	var omitted args.Reading
	if path.From(args.FromArgs) && !path.HasStar() {
		err := reads.Read(&omitted, nil, schema.Of(input))
		a.fallback, a.several = valueAt(omitted.Args, path.Steps), err != nil || len(omitted.Others) > 0
		a.leftOpen = path.LeftToHandler(&args.Input{Reading: omitted})
	}
	return a
}

// judgedBy returns what a condition from [single] judges: the argument at its path, or for "paths" the elements of a list there.
func (t *tool) judgedBy(c cond.Condition) *argument {
	a := t.argument(c.Path)
	if c.Paths != nil && c.Op != "exists" && slices.Contains(a.kinds, jsonval.List) {
		return t.argument(c.Path.Each())
	}
	return a
}

func valueAt(v any, steps []args.Step) any {
	for _, step := range steps {
		switch list := jsonval.Of(v).List(); {
		case step.Index == args.ByKey:
			v = jsonval.Of(v).Object()[step.Key]
		case step.Index < len(list):
			v = list[step.Index]
		default:
			return nil
		}
	}
	return v
}

func requires(s schema.Schema, key string) bool {
	return slices.ContainsFunc(jsonval.Of(s.Keyword("required")).List(), func(name any) bool { return name == key })
}

// stepFault says why a step leads nowhere from the value at parent, or returns nil.
func stepFault(s schema.Schema, parent string, step args.Step) *fault {
	has := kindsOf(s)
	switch {
	case step.Index != args.ByKey && !has.allow(jsonval.List):
		return &fault{check: WrongType, message: fmt.Sprintf("%s is %v, so it has no %v", parent, has, step)}
	case step.Index != args.ByKey, s.Declares(step.Key), requires(s, step.Key):
		return nil
	case !has.allow(jsonval.Object) && has.allow(jsonval.List):
		return &fault{check: WrongType, message: fmt.Sprintf("%s is a list; did you mean %s[*]%v?", parent, parent, step)}
	case !has.allow(jsonval.Object):
		return &fault{check: WrongType, message: fmt.Sprintf("%s is %v, so it has no %v", parent, has, step)}
	}

	names, extra := s.Names(), s.Keyword("additionalProperties")
	invitesOthers := extra != nil && extra != false || s.Keyword("patternProperties") != nil
	// An object without properties is free-form, except that this is how a tool says that it takes nothing.
	complete := len(names) > 0 || extra == false || parent == "args" && s.Keyword("properties") != nil
	if !complete || invitesOthers && nearest(step.Key, names) == "" {
		return nil
	}
	return &fault{UnknownArgument, fmt.Sprintf("the schema has no %s%v%s", parent, step, cmp.Or(hint(step.Key, names), offer(names))), likelyMeant(step.Key, names)}
}

// offer ends a message with the first few of the valid words.
func offer(words []string) string {
	const most = 8
	if len(words) == 0 {
		return ""
	}
	var quoted []string
	for _, word := range words[:min(len(words), most)] {
		quoted = append(quoted, syntax.Quote(word))
	}
	if len(words) > most {
		quoted = append(quoted, "...")
	}
	return "; it has " + strings.Join(quoted, ", ")
}

// kinds are the JSON types that a value may have. With none, it may have any.
type kinds []jsonval.Kind

var kindNames = map[jsonval.Kind]string{
	jsonval.Bool: "a boolean", jsonval.Number: "a number", jsonval.String: "a string", jsonval.List: "a list", jsonval.Object: "an object",
}

var schemaTypes = map[string]jsonval.Kind{
	"boolean": jsonval.Bool, "integer": jsonval.Number, "number": jsonval.Number,
	"string": jsonval.String, "array": jsonval.List, "object": jsonval.Object,
}

func kindsOf(s schema.Schema) (found kinds) {
	for _, branch := range slices.Concat(jsonval.Of(s.Keyword("anyOf")).List(), jsonval.Of(s.Keyword("oneOf")).List()) {
		if b := jsonval.Of(branch).Object(); b["type"] == nil && b["$ref"] == nil {
			return nil
		}
	}
	for name, kind := range schemaTypes {
		if s.Allows(name) {
			found = append(found, kind)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (k kinds) allow(anyOf ...jsonval.Kind) bool {
	return len(k) == 0 || slices.ContainsFunc(anyOf, func(kind jsonval.Kind) bool { return slices.Contains(k, kind) })
}

func (k kinds) String() string {
	var names []string
	for _, kind := range k {
		names = append(names, kindNames[kind])
	}
	return strings.Join(names, " or ")
}

// forms returns each branch of a schema as a schema by itself, except one that only admits null.
func forms(s schema.Schema) (found []schema.Schema) {
	for form := range slices.Chunk(s, 1) {
		if form.Keyword("type") != "null" {
			found = append(found, form)
		}
	}
	return found
}

// keyword returns a keyword that holds for every value, and not just for one branch of a union.
func keyword(s schema.Schema, name string) jsonval.Value {
	if all := forms(s); len(all) == 1 {
		return jsonval.Of(all[0].Keyword(name))
	}
	return jsonval.Of(nil)
}

// choices returns the only values that a schema allows, or nil.
func choices(s schema.Schema) (values []any) {
	for _, form := range forms(s) {
		own := jsonval.Of(form.Keyword("enum")).List()
		if constant := form.Keyword("const"); constant != nil {
			own = []any{constant}
		}
		if own == nil {
			return nil
		}
		values = append(values, own...)
	}
	return values
}

// bounds returns the least and the greatest number that the schema allows.
func (a *argument) bounds() (least, most float64) {
	least, most = math.Inf(-1), math.Inf(1)
	if v := keyword(a.schema, "minimum"); v.Kind == jsonval.Number {
		least = v.Float
	}
	if v := keyword(a.schema, "maximum"); v.Kind == jsonval.Number {
		most = v.Float
	}
	return least, most
}

func holdsValue(list []any, v any) bool {
	return slices.ContainsFunc(list, func(e any) bool { return jsonval.Equal(jsonval.Of(e), jsonval.Of(v)) == jsonval.True })
}
