package eval

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// everything is what an evaluator written in Go may read.
var everything = func() (r args.Reads) {
	r.Add(nil, args.Whole)
	return r
}()

// Plain returns the arguments for an evaluator written in Go: as encoding/json
// decodes them, so that every number is a float64. Nothing is known of what it
// will read, so the error says why a handler might read any of them otherwise.
func (c *Call) Plain() (map[string]any, error) {
	exact, err := c.Exact()
	var p plainer
	plain, _ := p.object(exact, c.InputSchema(), 0)
	if err = cmp.Or(err, p.err); err != nil || c.Compiled == nil {
		return plain, err
	}
	doubt, err := everything.Check(exact, c.Compiled)
	if err == nil && doubt != "" {
		return plain, errors.New(doubt)
	}
	return plain, err
}

// Completed returns what else a handler may make of [Call.Plain]: it gets a decision's
// defaults, and it or its SDK may add the schema's others.
func (c *Call) Completed(plain, defaults map[string]any) (versions []map[string]any) {
	var p plainer
	if len(defaults) > 0 {
		plain, _ = p.object(args.Fill(plain, defaults), nil, 0)
		versions = append(versions, plain)
	}
	if full, changed := args.ApplyDefaults(plain, c.Compiled); changed {
		plain, _ = p.object(full.(map[string]any), nil, 0)
		versions = append(versions, plain)
	}
	return versions
}

// A plainer makes values plain. It copies only those that it changes.
type plainer struct{ err error }

func (p *plainer) value(sent any, s schema.Schema, depth int) (plain any, changed bool) {
	if depth > args.MaxDepth {
		p.err = args.ErrTooDeep
		return nil, true
	}
	switch sent := sent.(type) {
	case nil, string, bool:
		return nil, false
	case float64:
		if !math.IsNaN(sent) && !math.IsInf(sent, 0) {
			return nil, false
		}
	case map[string]any:
		return p.object(sent, s, depth)
	case []any:
		return p.list(sent, s, depth)
	}
	switch v := jsonval.Of(sent); v.Kind {
	case jsonval.Null:
	case jsonval.Bool:
		plain = v.Float != 0
	case jsonval.Number:
		plain = v.Float
	case jsonval.String:
		plain = v.Text
	case jsonval.List:
		plain, _ = p.list(v.List(), s, depth)
	case jsonval.Object:
		plain, _ = p.object(v.Object(), s, depth)
	default:
		p.err = errors.New("a value is out of range or is not JSON")
	}
	return plain, true
}

func (p *plainer) list(sent []any, s schema.Schema, depth int) (list []any, changed bool) {
	list = sent
	for i, element := range sent {
		if plain, differs := p.value(element, s.Item(i), depth+1); differs {
			if !changed {
				list, changed = slices.Clone(sent), true
			}
			list[i] = plain
		}
	}
	return list, changed
}

func (p *plainer) object(sent map[string]any, s schema.Schema, depth int) (object map[string]any, changed bool) {
	object = sent
	var buckets, shared uint32 // sets of the keys' buckets
	for key, member := range sent {
		bucket := uint32(1) << args.Bucket(key)
		buckets, shared = buckets|bucket, shared|buckets&bucket
		if _, isText := member.(string); isText {
			continue
		}
		if plain, differs := p.value(member, s.Property(key), depth+1); differs {
			if !changed {
				object, changed = maps.Clone(sent), true
			}
			object[key] = plain
		}
	}
	if shared != 0 && (depth == 0 || !isMap(s)) && clash(sent, shared, s) { // a map, such as an environment, keeps both
		p.err = errors.New("two keys differ only by letter case")
	}
	return object, changed
}

// clash reports whether a handler that binds a struct would take two keys in these buckets for one.
func clash(object map[string]any, buckets uint32, s schema.Schema) bool {
	seen := map[string]string{}
	for key := range object {
		if buckets>>args.Bucket(key)&1 == 0 {
			continue
		}
		folded := string(jsonval.Fold(nil, key))
		if other, found := seen[folded]; found && (!s.Declares(key) || !s.Declares(other)) { // a struct that has both keeps both
			return true
		}
		seen[folded] = key
	}
	return false
}

// isMap reports whether a schema describes an object's values and none of its keys.
func isMap(s schema.Schema) bool {
	values, _ := s.Keyword("additionalProperties").(map[string]any)
	return len(values) > 0 && len(s.Names()) == 0
}
