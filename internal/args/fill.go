package args

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/tailscale/hujson"

	"github.com/callgate/callgate/internal/jsonval"
)

// patch is a set of defaults as a tree, so that one pass writes them all.
type patch struct {
	value    any // written here if nothing was sent
	children map[string]*patch
}

func newPatch(defaults map[string]any) *patch {
	root := &patch{}
	for pointer, value := range defaults {
		p := root
		for _, key := range jsonval.SplitPointer(pointer) {
			if p.children == nil {
				p.children = map[string]*patch{}
			}
			if p.children[key] == nil {
				p.children[key] = &patch{}
			}
			p = p.children[key]
		}
		p.value = value
	}
	root.value = nil
	return root
}

// Fill returns args with the defaults, which are keyed by JSON Pointer, written
// wherever the value is missing or null. It changes neither of its inputs.
func Fill(args, defaults map[string]any) map[string]any {
	if len(defaults) == 0 {
		return args
	}
	filled, _ := newPatch(defaults).apply(args).(map[string]any)
	return filled
}

func (p *patch) apply(sent any) any {
	if jsonval.Of(sent).Kind == jsonval.Null {
		// A copy, so that a handler cannot change the schema's own value.
		sent = jsonval.Clone(p.value)
	}
	if p.children == nil {
		return sent
	}
	switch v := jsonval.Of(sent); v.Kind {
	case jsonval.Null, jsonval.Object:
		object := make(map[string]any, len(v.Object())+len(p.children))
		maps.Copy(object, v.Object())
		for key, child := range p.children {
			object[key] = child.apply(object[key])
		}
		return object
	case jsonval.List:
		list := slices.Clone(v.List())
		for i := range list {
			if child := p.children[strconv.Itoa(i)]; child != nil {
				list[i] = child.apply(list[i])
			}
		}
		return list
	}
	return sent
}

// FillRaw is [Fill] for arguments as text. All that was sent stays, byte for byte.
func FillRaw(raw []byte, defaults map[string]any) ([]byte, error) {
	if len(raw) == 0 {
		raw = []byte("null")
	}
	root, err := hujson.Parse(raw)
	if err != nil {
		return nil, errors.New("the arguments are not valid JSON")
	}
	newPatch(defaults).applyRaw(&root)
	return root.Pack(), nil
}

func (p *patch) applyRaw(sent *hujson.Value) {
	switch v := sent.Value.(type) {
	case hujson.Literal:
		if v.Kind() == 'n' {
			sent.Value = hujson.Literal(jsonval.Encode(p.apply(nil)))
		}
	case *hujson.Array:
		for i := range v.Elements {
			if child := p.children[strconv.Itoa(i)]; child != nil {
				child.applyRaw(&v.Elements[i])
			}
		}
	case *hujson.Object:
		missing := maps.Clone(p.children)
		for i := range v.Members {
			key := v.Members[i].Name.Value.(hujson.Literal).String()
			if child := p.children[key]; child != nil {
				child.applyRaw(&v.Members[i].Value)
				delete(missing, key)
			}
		}
		for _, key := range slices.Sorted(maps.Keys(missing)) {
			v.Members = append(v.Members, hujson.ObjectMember{
				Name:  hujson.Value{Value: hujson.String(key)},
				Value: hujson.Value{Value: hujson.Literal(jsonval.Encode(missing[key].apply(nil)))},
			})
		}
	}
}
