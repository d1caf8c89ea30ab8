package rego

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/jsonval"
)

const maxDepth = 256

var (
	errTooDeep = fmt.Errorf("a value is nested deeper than %d levels", maxDepth)
	errNotJSON = errors.New("a value is out of range or is not JSON")
)

var (
	keyTool        = ast.StringTerm("tool")
	keyArgs        = ast.StringTerm("args")
	keyCaller      = ast.StringTerm("caller")
	keyGrant       = ast.StringTerm("grant")
	keySession     = ast.StringTerm("session")
	keyClaims      = ast.StringTerm("claims")
	keyAnnotations = ast.StringTerm("annotations")
)

// An input is what the rules are told of a call.
type input struct {
	document ast.Object
	now      time.Time
	size     int // roughly, in bytes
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
		ast.Item(keyTool, ast.StringTerm(call.Tool)),
		ast.Item(keyCaller, caller),
		ast.Item(keyAnnotations, annotations),
	)
	return in, nil
}

func (in *input) addArgs(args map[string]any) error {
	term, err := in.object(args, 0)
	if err == nil {
		in.document.Insert(keyArgs, term)
	}
	return err
}

// object leaves null members out: to a handler they are missing, and to Rego they would be true.
func (in *input) object(members map[string]any, depth int) (*ast.Term, error) {
	if len(members) == 0 {
		return ast.InternedEmptyObject, nil
	}
	items := make([][2]*ast.Term, 0, 8)
	for key, member := range members {
		if v := jsonval.Of(member); v.Kind != jsonval.Null {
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
	if depth > maxDepth {
		return nil, errTooDeep
	}
	in.size += 1 + len(v.Text)
	switch v.Kind {
	case jsonval.Null:
		return ast.NullTerm(), nil
	case jsonval.Bool:
		return ast.InternedTerm(v.Float != 0), nil
	case jsonval.Number:
		return ast.NumberTerm(json.Number(spell(v))), nil
	case jsonval.String:
		return ast.StringTerm(v.Text), nil
	case jsonval.Object:
		return in.object(v.Object(), depth)
	case jsonval.List:
		terms := make([]*ast.Term, len(v.List()))
		for i, element := range v.List() {
			if terms[i], err = in.term(jsonval.Of(element), depth+1); err != nil {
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
	case isWrittenOut(number):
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

func isWrittenOut(number jsonval.Value) bool {
	return number.Text != "" && !strings.ContainsAny(number.Text, ".eE")
}

// isRounded reports whether spell drops digits of the number. Some handlers would keep them.
func isRounded(number jsonval.Value) bool {
	if number.Text == "" || isWrittenOut(number) {
		return false
	}
	return number.Decimal().Compare(jsonval.Value{Kind: jsonval.Number, Float: number.Float}.Decimal()) != 0
}
