package rego

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
)

var errNotJSON = errors.New("a value is out of range or is not JSON")

var (
	keyTool        = ast.StringTerm("tool")
	keyArgs        = ast.StringTerm("args")
	keyCaller      = ast.StringTerm("caller")
	keyGrant       = ast.StringTerm("grant")
	keySession     = ast.StringTerm("session")
	keyClaims      = ast.StringTerm("claims")
	keyAnnotations = ast.StringTerm("annotations")
	keyMemory      = ast.StringTerm("memory")

	// nameKeys are where the input has the name of each target.
	nameKeys = map[callgate.Target]*ast.Term{
		"": keyTool, callgate.TargetResource: ast.StringTerm("resource"),
		callgate.TargetPrompt: ast.StringTerm("prompt"), callgate.TargetMethod: ast.StringTerm("method"),
	}
)

// An input is what the rules are told of a call.
type input struct {
	document ast.Object
	version  version // the one in the document
	now      time.Time
	size     int // roughly, in bytes

	suspect func(number jsonval.Value) bool // may be nil
	doubt   string                          // set if it found one in the arguments
}

// newInput returns the input without args.
func newInput(call *callgate.Call) (*input, error) {
	in := &input{now: call.Time, size: len(call.Tool)}
	claims, err := in.object(call.Caller.Claims, 0)
	if err != nil {
		return nil, fmt.Errorf("the caller's claims: %w", err)
	}
	annotations, err := in.object(call.Annotations, 0)
	if err != nil {
		return nil, fmt.Errorf("the tool's annotations: %w", err)
	}
	caller := ast.ObjectTerm(
		ast.Item(keyGrant, ast.StringTerm(call.Caller.Grant)),
		ast.Item(keySession, ast.StringTerm(call.Caller.Session)),
		ast.Item(keyClaims, claims),
	)
	in.document = ast.NewObject(
		ast.Item(nameKeys[call.Target], ast.StringTerm(call.Tool)),
		ast.Item(keyCaller, caller),
		ast.Item(keyAnnotations, annotations),
	)
	return in, nil
}

// setVersion puts one version of the call into the input, in place of any other.
func (in *input) setVersion(target callgate.Target, v version) error {
	term, err := in.object(v.args, 0)
	if err != nil {
		return err
	}
	if in.document.Get(keyArgs) != nil {
		in.document = in.document.Copy() // OPA may have cached something about the last one
	}
	in.version = v
	in.document.Insert(keyArgs, term)
	if v.memory != nil {
		term, _ = in.object(v.memory, 0) // it has only booleans
		in.document.Insert(keyMemory, term)
	}
	if v.omitted != nil || in.document.Get(keyOmitted) != nil {
		term, _ = in.object(v.omitted, 0)
		in.document.Insert(keyOmitted, term)
		term, _ = in.object(v.unknown, 0)
		in.document.Insert(keyUnknown, term)
	}
	if target == callgate.TargetResource {
		in.document.Insert(nameKeys[target], ast.StringTerm(v.name))
	}
	return nil
}

// sentValue returns a value as it was sent. The rules see doubtful values too, so that a denial is in their own words.
func sentValue(v any) jsonval.Value {
	if doubted, ok := v.(jsonval.Doubtful); ok {
		v = doubted.Value
	}
	return jsonval.Of(v)
}

// object leaves null members out: to a handler they are missing, and to Rego they would be true.
func (in *input) object(members map[string]any, depth int) (*ast.Term, error) {
	if len(members) == 0 {
		return ast.InternedEmptyObject, nil
	}
	items := make([][2]*ast.Term, 0, 8)
	for key, member := range members {
		if v := sentValue(member); v.Kind != jsonval.Null {
			term, err := in.term(v, depth+1)
			if err != nil {
				return nil, err
			}
			in.size += len(key)
			items = append(items, ast.Item(ast.StringTerm(key), term))
		}
	}
	return ast.ObjectTerm(items...), nil
}

func (in *input) term(v jsonval.Value, depth int) (_ *ast.Term, err error) {
	if depth > args.MaxDepth {
		return nil, args.ErrTooDeep
	}
	in.size += 1 + len(v.Text)
	switch v.Kind {
	case jsonval.Null:
		return ast.NullTerm(), nil
	case jsonval.Bool:
		return ast.InternedTerm(v.Float != 0), nil
	case jsonval.Number:
		if small := int32(v.Float); float64(small) == v.Float && v.Text == "" {
			return ast.InternedTerm(small), nil
		}
		if in.suspect != nil && in.suspect(v) {
			in.doubt = "a large integer may be rounded to another that the policy names"
		}
		return ast.NumberTerm(json.Number(spell(v))), nil
	case jsonval.String:
		return ast.StringTerm(v.Text), nil
	case jsonval.Object:
		return in.object(v.Object(), depth)
	case jsonval.List:
		terms := make([]*ast.Term, len(v.List()))
		for i, element := range v.List() {
			if terms[i], err = in.term(sentValue(element), depth+1); err != nil {
				return nil, err
			}
		}
		return ast.ArrayTerm(terms...), nil
	}
	return nil, errNotJSON
}

// spell gives each number one spelling, so that 1.0 and 1e0 are 1 to every
// built-in. An integer that was written out keeps all its digits.
func spell(number jsonval.Value) string {
	switch {
	case number.IsWrittenOut():
		return number.Text
	case number.Float == 0: // also -0
		return "0"
	case number.Float == math.Trunc(number.Float) && math.Abs(number.Float) < 1<<53:
		return strconv.FormatInt(int64(number.Float), 10)
	case math.Abs(number.Float) < 1e-6, math.Abs(number.Float) >= 1e21: // 1e300 must not become 301 bytes
		return strconv.FormatFloat(number.Float, 'e', -1, 64)
	}
	return strconv.FormatFloat(number.Float, 'f', -1, 64)
}

// isRounded reports whether spell drops digits of the number. Some handlers would keep them.
func isRounded(number jsonval.Value) bool {
	if number.Text == "" || number.IsWrittenOut() {
		return false
	}
	return number.Decimal().Compare(jsonval.Value{Kind: jsonval.Number, Float: number.Float}.Decimal()) != 0
}
