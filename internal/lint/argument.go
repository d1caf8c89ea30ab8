package lint

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/schema"
)

// An argument is what a tool's schema says of the value at a path.
type argument struct {
	path     *args.Path
	schema   schema.Schema
	kinds    kinds
	fault    *fault // why the path names nothing, or nil
	optional bool
	fallback any // the default that the guard would fill in

	samples  []sample // drawn on first use
	complete bool
}

type fault struct {
	check   Check
	message string
}

func (t *tool) argument(path *args.Path) *argument {
	if t.arguments[path.Text] == nil {
		t.arguments[path.Text] = lookUp(path, t.Input())
	}
	return t.arguments[path.Text]
}

func lookUp(path *args.Path, input map[string]any) *argument {
	switch path.Root {
	case args.FromGrant:
		return &argument{path: path, kinds: kinds{jsonval.String}, optional: true}
	case args.FromClaims:
		return &argument{path: path, optional: true}
	}
	a, s, parent := &argument{path: path}, schema.Of(input), "args"
	for _, step := range path.Steps {
		if a.fault = stepFault(s, parent, step); a.fault != nil {
			a.optional = true
			return a
		}
		switch parent += step.String(); {
		case step.Index == args.ByKey:
			a.optional = a.optional || !requires(s, step.Key)
			s = s.Property(step.Key)
		case s.Keyword("prefixItems") != nil:
			a.optional, s = true, schema.Schema{}
		default:
			a.optional, s = true, s.Items()
		}
	}
	a.schema, a.kinds = s, kindsOf(s)
	a.optional = a.optional || s.Allows("null") // a null counts as omitted

	var reads args.Reads
	reads.Add(path, true)
	if !path.HasStar() {
		filled := args.Fill(nil, reads.Defaults(nil, input))
		a.fallback = valueAt(filled, path.Steps)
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
		return &fault{WrongType, fmt.Sprintf("%s is %v, so it has no %v", parent, has, step)}
	case step.Index != args.ByKey, s.Declares(step.Key), requires(s, step.Key):
		return nil
	case !has.allow(jsonval.Object) && has.allow(jsonval.List):
		return &fault{WrongType, fmt.Sprintf("%s is a list; did you mean %s[*]%v?", parent, parent, step)}
	case !has.allow(jsonval.Object):
		return &fault{WrongType, fmt.Sprintf("%s is %v, so it has no %v", parent, has, step)}
	}

	names, extra := s.Names(), s.Keyword("additionalProperties")
	invitesOthers := extra != nil && extra != false || s.Keyword("patternProperties") != nil
	// An object without properties is free-form, except that this is how a tool says that it takes nothing.
	complete := len(names) > 0 || extra == false || parent == "args" && s.Keyword("properties") != nil
	if !complete || invitesOthers && jsonfile.Nearest(step.Key, names) == "" {
		return nil
	}
	return &fault{UnknownArgument, fmt.Sprintf("the schema has no %s%v%s", parent, step, cmp.Or(hint(step.Key, names), offer(names)))}
}

// offer ends a message with the first few of the valid words.
func offer(words []string) string {
	const most = 8
	if len(words) == 0 {
		return ""
	}
	var quoted []string
	for _, word := range words[:min(len(words), most)] {
		quoted = append(quoted, jsonfile.Quote(word))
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
	for _, branch := range branches(s) {
		if branch["type"] == nil && branch["$ref"] == nil {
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

// branches returns a schema's alternatives, other than null.
func branches(s schema.Schema) (found []map[string]any) {
	for _, keyword := range []string{"anyOf", "oneOf"} {
		for _, branch := range jsonval.Of(s.Keyword(keyword)).List() {
			if b := jsonval.Of(branch).Object(); b["type"] != "null" {
				found = append(found, b)
			}
		}
	}
	return found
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

// keyword returns a keyword that holds for every value, and not just for one of several alternatives.
func keyword(s schema.Schema, name string) jsonval.Value {
	if len(branches(s)) > 1 {
		return jsonval.Of(nil)
	}
	return jsonval.Of(s.Keyword(name))
}

// choices returns the only values that a schema allows, or nil.
func choices(s schema.Schema) []any { return keyword(s, "enum").List() }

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
