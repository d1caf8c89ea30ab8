package rego

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonval"
)

// reads is what a policy's rules can read of the arguments, for any tool.
//
// A reference such as input.args.card.country is followed for as long as its keys
// are constants. From there on the value may go anywhere, through variables and
// functions, so all of it counts as read, by any key that the policy could name.
type reads struct {
	root    place
	words   spellings // each string in the rules and the data
	indexes bool      // some reference picks an element by its number
}

// A place is a part of the arguments that references lead to or through.
type place struct {
	path    string // for messages
	members map[string]*place
	keys    spellings       // of the members
	whole   bool            // the constant keys of a reference end here
	entered bool            // and it goes on, by an index or a variable
	tested  []jsonval.Value // the numbers and booleans that == holds it against
}

func (r *reads) any() bool { return r.root.whole || r.root.members != nil }

func findReads(rules []*ast.Rule, data map[string]any) *reads {
	r := &reads{root: place{path: "args"}, words: spellings{}}
	var visitor *ast.GenericVisitor
	visitor = ast.NewGenericVisitor(func(node any) bool {
		switch node := node.(type) {
		case ast.String:
			r.words.add(string(node))
		case *ast.Expr:
			if node.IsEquality() {
				r.noteTest(node.Operand(0), node.Operand(1))
				r.noteTest(node.Operand(1), node.Operand(0))
			}
		case ast.Ref:
			_, rest := r.follow(node)
			for _, step := range rest {
				_, isNumber := step.Value.(ast.Number)
				r.indexes = r.indexes || isNumber
				visitor.Walk(step)
			}
			return true
		}
		return false
	})
	for _, rule := range rules {
		visitor.Walk(rule)
	}
	r.words.addAll(data)
	return r
}

// follow notes where a reference leads in the arguments. It returns that place,
// if there is one, and the steps that remain.
func (r *reads) follow(ref ast.Ref) (at *place, rest ast.Ref) {
	if !ref.HasPrefix(ast.InputRootRef) {
		return nil, ref
	}
	if _, ok := firstKey(ref[1:]); !ok {
		r.root.whole = true
		return nil, ref[1:]
	}
	if !ref[1].Equal(keyArgs) {
		return nil, ref[2:]
	}
	at, rest = &r.root, ref[2:]
	for key, ok := firstKey(rest); ok; key, ok = firstKey(rest) {
		at, rest = at.member(key), rest[1:]
	}
	at.whole, at.entered = true, at.entered || len(rest) > 0
	return at, rest
}

func (r *reads) noteTest(subject, constant *ast.Term) {
	ref, _ := subject.Value.(ast.Ref)
	if at, rest := r.follow(ref); at != nil && len(rest) == 0 {
		switch c := constant.Value.(type) {
		case ast.Boolean:
			at.tested = append(at.tested, jsonval.Of(bool(c)))
		case ast.Number:
			at.tested = append(at.tested, jsonval.Of(json.Number(c)))
		}
	}
}

func firstKey(steps ast.Ref) (string, bool) {
	if len(steps) == 0 {
		return "", false
	}
	key, ok := steps[0].Value.(ast.String)
	return string(key), ok
}

func (p *place) member(key string) *place {
	if p.members == nil {
		p.members, p.keys = map[string]*place{}, spellings{}
	}
	if p.members[key] == nil {
		p.members[key] = &place{path: p.path + args.Step{Key: key, Index: args.ByKey}.String()}
		p.keys.add(key)
	}
	return p.members[key]
}

// spellings is a set of strings, grouped so that those which differ only by case are together.
type spellings map[string][]string

// fold goes by way of upper case for the long s, which is lower case but not "s".
func fold(word string) string {
	if strings.ContainsFunc(word, func(r rune) bool { return r > 'z' }) {
		word = strings.ToUpper(word)
	}
	return strings.ToLower(word)
}

func (s spellings) has(word string) bool { return slices.Contains(s[fold(word)], word) }

func (s spellings) add(word string) {
	if !s.has(word) {
		s[fold(word)] = append(s[fold(word)], word)
	}
}

func (s spellings) addAll(data any) {
	switch data := data.(type) {
	case string:
		s.add(data)
	case []any:
		for _, element := range data {
			s.addAll(element)
		}
	case map[string]any:
		for key, member := range data {
			s.add(key)
			s.addAll(member)
		}
	}
}

// lookalike returns another word of the set that encoding/json takes for the same field as key.
func (s spellings) lookalike(key string) (string, bool) { return lookalike(key, s[fold(key)]) }

func lookalike(key string, words []string) (string, bool) {
	for _, word := range words {
		if word != key && strings.EqualFold(word, key) {
			return word, true
		}
	}
	return "", false
}
