package cond

import (
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
)

// judge answers for one value at a path.
func (c *Condition) judge(in *args.Input, p *args.Path, got, want *jsonval.Value, list *index, permits bool) (answer jsonval.Truth) {
	switch {
	case got.Kind == jsonval.Unknown:
		return jsonval.Maybe
	case got.Kind == jsonval.Null:
		return c.missing
	case in.RoundsIntegers && !permits && c.test != isRemembered && c.test != isDetected:
		got = new(jsonval.Roundable(*got))
	}
	answer = jsonval.Maybe
	switch c.test {
	case isEqual:
		answer = jsonval.Equal(*got, *want)
	case isOrdered:
		if got.Kind == jsonval.Number && want.Kind == jsonval.Number {
			if order, known := jsonval.Compare(*got, *want); known {
				answer = jsonval.Is(c.accepted[order+1])
			}
		}
	case isIn:
		if list != nil {
			answer = list.has(got)
		} else {
			answer = inList(*got, *want)
		}
	case isRemembered:
		if value, isScalar := memory.Spell(*got); isScalar {
			answer = in.Memory.Holds(c.Memory, value)
		}
	case isGiven:
		answer = jsonval.Is(p.Root != args.FromGrant || in.Grant != "")
	case isContained:
		if isScopeClaim(p) {
			answer = containsWords(*got, *want)
		} else {
			answer = contains(*got, *want)
		}
	case isSmall:
		answer = fits(*got, *want)
	case isDetected:
		answer = c.detects(in, *got)
	case isCommand:
		// Like the elements under a star, each command is negated by itself.
		each, some := c.Commands.Judge(*got)
		if answer = some; permits != c.inverts {
			answer = each
		}
	case fitsText:
		if got.Kind == jsonval.String {
			answer = c.onText(got.Text)
		}
	}
	if c.inverts {
		return answer.Not()
	}
	return answer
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
	found, err := c.detect.Within(within, in.FindSecrets)
	if err != nil {
		return jsonval.Maybe
	}
	return jsonval.Is(found)
}
