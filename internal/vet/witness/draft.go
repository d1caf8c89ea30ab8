package witness

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/core/uri"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A draft is part of a call, as a JSON object, so that parts can be merged. Its keys are
// those of draftKeys, "at" for the time, and "schema" for one that the tool must have. It never changes.
type draft = object

var draftKeys = map[args.Root]string{
	args.FromArgs: "args", args.FromGrant: "grant", args.FromClaims: "claims",
	args.FromToolName: "name", args.FromAnnotations: "annotations", args.FromResult: "result",
}

// null is sent as null, whereas nil is left out.
var null = json.RawMessage("null")

// maxIndex is the last element that a draft can give a list.
const maxIndex = 100

func hasLargeIndex(path *args.Path) bool {
	return slices.ContainsFunc(path.Steps, func(s args.Step) bool { return s.Index > maxIndex })
}

// nest returns a value within which the steps lead to another.
func nest(steps []args.Step, value any) any {
	for _, step := range slices.Backward(steps) {
		switch {
		case step.Index == args.ByKey && value == nil:
			value = object{}
		case step.Index == args.ByKey:
			value = object{step.Key: value}
		case value == nil:
			value = []any{}
		default:
			value = slices.Repeat([]any{value}, min(max(step.Index, 0), maxIndex)+1)
		}
	}
	return value
}

// nestSchema is nest for a schema.
func nestSchema(steps []args.Step, schema object) object {
	for _, step := range slices.Backward(steps) {
		if step.Index == args.ByKey {
			schema = object{"type": "object", "properties": object{step.Key: schema}}
		} else {
			schema = object{"type": "array", "items": schema}
		}
	}
	return schema
}

// put returns a draft that has a value at a path, or at its first steps.
func put(path *args.Path, steps int, value any) draft {
	value = nest(path.Steps[:steps], value)
	switch kind := jsonval.Of(value).Kind; {
	case draftKeys[path.Root] == "", kind != jsonval.String && path.From(args.FromGrant, args.FromToolName):
		return draft{}
	case kind != jsonval.Object && path.From(args.FromArgs):
		value = object{"text": value}
	}
	return draft{draftKeys[path.Root]: value}
}

func putAt(path *args.Path, value any) draft { return put(path, len(path.Steps), value) }

// merge returns a draft with the parts of both. Where they disagree, the first wins.
func merge(first, second draft) draft { return combine(first, second, false).(draft) }

// combine merges two values. It merges two lists element by element, or else joins them.
func combine(first, second any, join bool) any {
	a, isObject := first.(object)
	b, areObjects := second.(object)
	switch {
	case first == nil:
		return second
	case isObject && areObjects:
		both := make(object, len(a)+len(b))
		maps.Copy(both, a)
		for key, member := range b {
			both[key] = combine(a[key], member, join)
		}
		return both
	case join && !sameAs(first)(second):
		return slices.Concat(elements(first), elements(second))
	}
	x, _ := first.([]any)
	y, _ := second.([]any)
	if len(x) == 0 || len(y) == 0 {
		return first
	}
	both := make([]any, max(len(x), len(y)))
	for i := range both {
		if both[i] = combine(x[min(i, len(x)-1)], y[min(i, len(y)-1)], false); i >= len(x) {
			both[i] = combine(y[i], x[len(x)-1], false)
		}
	}
	return both
}

// toolFor returns the definition that a draft gives its tool, or nil if it needs none.
func (s *scope) toolFor(d draft) *stage.Tool {
	if d["schema"] == nil && d["annotations"] == nil {
		return nil
	}
	definition := object{"name": s.nameIn(d), "inputSchema": combine(d["schema"], object{"type": "object"}, false)}
	if d["annotations"] != nil {
		definition["annotations"] = d["annotations"]
	}
	return stage.NewTool(definition)
}

func (s *scope) nameIn(d draft) string { return cmp.Or(jsonval.Of(d["name"]).Text, s.example) }

// plain returns a value as it arrives from a client.
func plain(value any) any {
	if value != nil {
		value, _ = jsonval.Decode(jsonval.Encode(value))
	}
	return value
}

// read returns a draft as the guard reads it. It fails if the guard could not.
func (s *scope) read(d draft, tool *stage.Tool, reads *args.Reads) (in args.Input, ok bool) {
	in = args.Input{Tool: s.nameIn(d), Time: stage.Start, Result: jsonval.Doubtful{}}
	in.Grant, _ = d["grant"].(string)
	in.Claims, _ = plain(d["claims"]).(object)
	if at, ok := d["at"].(time.Time); ok {
		in.Time = at
	}
	if d["result"] != nil {
		in.Result = plain(d["result"])
	}
	if s.target == callgate.TargetResource {
		u, err := uri.Parse(in.Tool)
		if err == nil {
			in.Reading = args.OfURI(u.Spellings())
		}
		return in, err == nil
	}
	var described schema.Schema
	if tool != nil {
		in.Annotations, described = tool.Annotations, tool.Compiled()
	}
	sent, _ := plain(d["args"]).(object)
	return in, reads.Read(&in.Reading, sent, described) == nil
}
