package rego

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// reads is what a policy's rules can read of the arguments, for any tool.
//
// A reference such as input.args.card.country is followed for as long as its keys
// are constants. From there on the value may go anywhere, through variables and
// functions, so all of it counts as read, by any key that the policy could name.
type reads struct {
	args.Reads

	// large has the numbers in the rules and the data that a float64 may round, by that float64.
	large map[float64][]jsonval.Value

	texts map[string]bool // the strings in the rules and the data
}

func findReads(rules []*ast.Rule, data map[string]any) *reads {
	r := &reads{Reads: args.Reads{Doubt: reasonToDoubt}, large: map[float64][]jsonval.Value{}, texts: map[string]bool{}}
	var visitor *ast.GenericVisitor
	visitor = ast.NewGenericVisitor(func(node any) bool {
		switch node := node.(type) {
		case ast.String:
			r.noteConstants(string(node))
		case ast.Number:
			r.noteConstants(json.Number(node))
		case *ast.Expr:
			if node.IsEquality() {
				r.noteTest(node.Operand(0), node.Operand(1))
				r.noteTest(node.Operand(1), node.Operand(0))
			}
			if node.IsCall() && node.Operator().Equal(ast.ObjectGet.Ref()) {
				r.noteKeys(node.Operand(1))
			}
		case ast.Ref:
			at, rest := r.follow(node)
			mayBeArguments := at != nil || !ast.RootDocumentNames.Contains(node[0]) && ast.BuiltinMap[node.String()] == nil
			for _, step := range rest {
				if mayBeArguments {
					r.noteKeys(step)
				}
				_, isNumber := step.Value.(ast.Number)
				r.Indexes = r.Indexes || isNumber
				visitor.Walk(step)
			}
			return true
		}
		return false
	})
	for _, rule := range rules {
		visitor.Walk(rule)
	}
	r.noteConstants(data)
	return r
}

// follow notes where a reference leads in the arguments. It returns that place,
// if there is one, and the steps that remain.
func (r *reads) follow(ref ast.Ref) (at *args.Place, rest ast.Ref) {
	if !ref.HasPrefix(ast.InputRootRef) {
		return nil, ref
	}
	if _, ok := firstKey(ref[1:]); !ok {
		r.Add(nil, args.Whole)
		return nil, ref[1:]
	}
	if !ref[1].Equal(keyArgs) {
		return nil, ref[2:]
	}
	var steps []args.Step
	rest = ref[2:]
	for key, ok := firstKey(rest); ok; key, ok = firstKey(rest) {
		steps, rest = append(steps, args.Step{Key: key, Index: args.ByKey}), rest[1:]
	}
	at = r.Add(steps, args.Whole)
	at.Entered = at.Entered || len(rest) > 0
	return at, rest
}

func firstKey(steps ast.Ref) (string, bool) {
	if len(steps) == 0 {
		return "", false
	}
	key, ok := steps[0].Value.(ast.String)
	return string(key), ok
}

// noteKeys notes the strings in a term, which is a key or a list of keys.
func (r *reads) noteKeys(keys *ast.Term) {
	ast.WalkTerms(keys, func(term *ast.Term) bool {
		if key, ok := term.Value.(ast.String); ok {
			r.AddKey(string(key))
		}
		return false
	})
}

func (r *reads) noteTest(subject, constant *ast.Term) {
	ref, _ := subject.Value.(ast.Ref)
	if at, rest := r.follow(ref); at != nil && len(rest) == 0 {
		switch c := constant.Value.(type) {
		case ast.Boolean:
			at.Constants = append(at.Constants, jsonval.Of(bool(c)))
		case ast.Number:
			at.Constants = append(at.Constants, jsonval.Of(json.Number(c)))
		}
	}
}

func (r *reads) noteConstants(data any) {
	v := jsonval.Of(data)
	if v.Kind == jsonval.String {
		r.AddWord(v.Text)
		r.texts[v.Text] = true
	}
	if v.Kind == jsonval.Number && math.Abs(v.Float) >= 1<<53 {
		r.large[v.Float] = append(r.large[v.Float], v)
	}
	for _, element := range v.List() {
		r.noteConstants(element)
	}
	for key, member := range v.Object() {
		r.noteConstants(key)
		r.noteConstants(member)
	}
}

// roundsToConstant reports whether a handler that rounds would take a number for a different one that the policy names.
func (r *reads) roundsToConstant(number jsonval.Value) bool {
	return slices.ContainsFunc(r.large[number.Float], func(constant jsonval.Value) bool { return constant.Decimal() != number.Decimal() })
}

// reasonToDoubt finds the values that Rego would judge otherwise than a handler
// reads them. A JSON policy's operators answer "unknown" for these by themselves.
func reasonToDoubt(v jsonval.Value, at *args.Place, s schema.Schema) string {
	switch {
	case !s.NamesKind(v.Kind) && slices.ContainsFunc(at.Constants, func(constant jsonval.Value) bool { return coercesTo(v, constant) }):
		return "is not of the type that the policy tests for"
	case v.Kind == jsonval.Number && isRounded(v):
		return "has more digits than a 64-bit float keeps"
	}
	return ""
}

// coercesTo reports whether a getter would turn a value of another type into the constant: "true" or 1 into true.
func coercesTo(v, constant jsonval.Value) bool {
	switch {
	case v.Kind == jsonval.String && constant.Kind == jsonval.Number:
		number, err := strconv.ParseFloat(v.Text, 64)
		return err == nil && number == constant.Float
	case v.Kind == jsonval.String:
		truth, err := strconv.ParseBool(v.Text)
		return err == nil && truth == (constant.Float != 0)
	}
	return v.Kind == jsonval.Number && constant.Kind == jsonval.Bool && (v.Float != 0) == (constant.Float != 0)
}
