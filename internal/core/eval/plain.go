package eval

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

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
	c.plain, _ = p.object(exact, c.InputSchema(), 0)
	if err == nil && p.err == nil && c.Compiled != nil {
		err = p.checkTypes(exact, c.Compiled)
	}
	if err == nil {
		err = p.err
	}
	return c.plain, err
}

// A plainer makes values plain. It copies only those that it changes.
type plainer struct{ err error }

func (plainer) checkTypes(exact map[string]any, s schema.Schema) error {
	doubt, err := everything.Check(exact, s)
	if err == nil && doubt != "" {
		return errors.New(doubt)
	}
	return err
}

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
	object, keys := sent, make([]string, 0, 8)
	for key, member := range sent {
		keys = append(keys, key)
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
	if (depth == 0 || !isMap(s)) && clash(keys, s) { // a map, such as an environment, keeps both
		p.err = errors.New("two keys differ only by letter case")
	}
	return object, changed
}

// clash reports whether a handler that binds a struct would take two of an object's keys for one.
func clash(keys []string, s schema.Schema) bool {
	alike := func(a, b string) bool {
		return strings.EqualFold(a, b) && (!s.Declares(a) || !s.Declares(b)) // a struct that has both keeps both
	}
	if len(keys) <= 8 {
		for i, key := range keys {
			for _, other := range keys[:i] {
				if !startsApart(key, other) && alike(key, other) {
					return true
				}
			}
		}
		return false
	}
	seen := make(map[string]string, len(keys))
	for _, key := range keys {
		folded := string(jsonval.Fold(nil, key))
		if other, found := seen[folded]; found && alike(key, other) {
			return true
		}
		seen[folded] = key
	}
	return false
}

// startsApart reports whether two keys start with different ASCII letters, which is quicker than folding them.
func startsApart(a, b string) bool {
	return a != "" && b != "" && a[0]|b[0] < utf8.RuneSelf && a[0]|0x20 != b[0]|0x20
}

func isMap(s schema.Schema) bool {
	extra := s.Keyword("additionalProperties")
	return extra != nil && extra != false && len(s.Names()) == 0
}
