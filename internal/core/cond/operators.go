package cond

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
)

// judge answers for one value at a path.
func (c *Condition) judge(in *args.Input, p *args.Path, got, want jsonval.Value, test test, permits bool) jsonval.Truth {
	switch {
	case got.Kind == jsonval.Unknown:
		return jsonval.Maybe
	case got.Kind == jsonval.Null, p.Root == args.FromGrant && in.Grant == "" && c.Op == "exists":
		return c.missing
	case c.detect != 0:
		return c.signed(c.detects(in, got))
	case c.Memory != nil:
		if value, isScalar := memory.Spell(got); isScalar {
			return c.signed(in.Memory.Holds(c.Memory, value))
		}
		return jsonval.Maybe
	case c.Commands != nil:
		// Like the elements under a star, each command is negated by itself.
		each, some := c.Commands.Judge(got)
		if permits != c.inverts {
			return c.signed(each)
		}
		return c.signed(some)
	case c.Op == "contains" && isScopeClaim(p):
		return c.signed(containsWords(got, want))
	case in.RoundsIntegers && !permits:
		got = jsonval.Roundable(got)
	}
	return c.signed(test(got, want))
}

// signed turns the answer of a test into that of the condition.
func (c *Condition) signed(t jsonval.Truth) jsonval.Truth {
	if c.inverts {
		return t.Not()
	}
	return t
}

// ordered returns the test of lt, lte, gt or gte, and one for floats if a float holds the bound.
func ordered(op string, bound jsonval.Value) (_ test, onFloat func(float64) jsonval.Truth) {
	less, equal, greater := jsonval.Is(op[0] == 'l'), jsonval.Is(strings.HasSuffix(op, "e")), jsonval.Is(op[0] == 'g')
	answers := [...]jsonval.Truth{less, equal, greater}
	if n := bound.Float; bound.Kind == jsonval.Number && bound.Text == "" {
		onFloat = func(got float64) jsonval.Truth { return answers[cmp.Compare(got, n)+1] }
	}
	return func(got, want jsonval.Value) jsonval.Truth {
		if got.Kind == jsonval.Number && want.Kind == jsonval.Number {
			if order, known := jsonval.Compare(got, want); known {
				return answers[order+1]
			}
		}
		return jsonval.Maybe
	}, onFloat
}

func contains(got, want jsonval.Value) jsonval.Truth {
	if got.Kind == jsonval.String && want.Kind == jsonval.String {
		return jsonval.Is(strings.Contains(got.Text, want.Text))
	}
	if got.Kind != jsonval.List {
		return jsonval.Maybe
	}
	answer := jsonval.False
	for _, element := range got.List() {
		answer = max(answer, jsonval.Equal(jsonval.Of(element), want))
	}
	return answer
}

// isScopeClaim reports whether a path names the claim that lists OAuth scopes, with spaces between them.
func isScopeClaim(p *args.Path) bool {
	return p.Text == "caller.claims.scope" || p.Text == "caller.claims.scp"
}

// containsWords is contains for scopes, where "refunds" must not be found in "refunds:read".
func containsWords(got, want jsonval.Value) jsonval.Truth {
	if got.Kind != jsonval.String || want.Kind != jsonval.String {
		return contains(got, want)
	}
	for wanted := range strings.FieldsSeq(want.Text) {
		found := false
		for word := range strings.FieldsSeq(got.Text) {
			found = found || word == wanted
		}
		if !found {
			return jsonval.False
		}
	}
	return jsonval.True
}

func fits(got, want jsonval.Value) jsonval.Truth {
	switch got.Kind {
	case jsonval.String:
		return jsonval.Is(float64(len(got.Text)) <= want.Float)
	case jsonval.List:
		return jsonval.Is(float64(len(got.List())) <= want.Float)
	}
	return jsonval.Maybe
}

func (c *Condition) detects(in *args.Input, got jsonval.Value) jsonval.Truth {
	within := got.Container()
	if within == nil {
		within = got.Text
	}
	if got.Kind == jsonval.Number && got.Text == "" { // it may be a card's
		within = strconv.FormatFloat(got.Float, 'f', -1, 64)
	}
	return c.search(in, within)
}

func (c *Condition) search(in *args.Input, within any) jsonval.Truth {
	found, err := c.detect.Within(within, in.FindSecrets)
	if err != nil {
		return jsonval.Maybe
	}
	return jsonval.Is(found)
}
