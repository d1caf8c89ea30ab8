package cond

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// Some of these differ only by case, and some share a bucket. There are more than there is room to keep.
var keys = []string{"a", "A", "b", "c", "d", "e", "f", "sum", "ſum", "sam", "é", ""}

func randomValue(r *rand.Rand) any {
	return pick[any](r, "x", "y", "5", "", "null", "[1]", "/srv/a", "https://a.example", 0.0, math.Copysign(0, -1), 5.0, -5.0, 5.5, 1<<31-1.0, 1<<31+0.0,
		5, true, nil, []any{"x"}, map[string]any{"a": 5.0})
}

func randomCondition(r *rand.Rand) (c Condition) {
	path := func() *args.Path {
		p, _ := args.ParsePath(`args["` + pick(r, keys...) + `"]` + pick(r, "", "", "", "", ".a", "[*]"))
		return p
	}
	for c.Path == nil || c.Compile() != nil {
		huge, _ := jsonval.Decode([]byte("9007199254740993"))
		c = Condition{Path: path(), Op: pick(r, Operators...), Not: r.IntN(3) == 0, Value: pick[any](r, randomValue(r), huge, "/srv", "a.example", "secrets", false,
			[]any{}, []any{"x", "5"}, []any{"x", 5.0}, []any{5.0}, []any{"y", "x", "1", "2", "3", "4", "5", "6", "7"})}
		if TakesValueFrom(c.Op) && r.IntN(5) == 0 {
			c.Value, c.From = nil, path()
		}
	}
	return c
}

func TestAPlainArgumentIsJudgedLikeAnyOther(t *testing.T) {
	r, plain := rand.New(rand.NewPCG(1, 2)), 0
	for i := range 5000 {
		// Reads that have a Doubt keep no plain argument.
		quick, general := &args.Reads{}, &args.Reads{Doubt: func(jsonval.Value, *args.Place, schema.Schema) string { return "" }}
		conditions := make([]Condition, pick(r, 1, 1, 2, 12))
		sent, properties := map[string]any{pick(r, keys...): randomValue(r)}, map[string]any{}
		for j := range conditions {
			conditions[j] = randomCondition(r)
			c, use := &conditions[j], pick(r, args.Presence, args.Value, args.Value, args.Whole)
			for _, reads := range []*args.Reads{quick, general} {
				reads.AddPath(c.Path, use)
				reads.AddPath(c.From, use)
			}
			key := c.Path.Steps[0].Key
			properties[key] = map[string]any{"type": pick[any](r, "string", "string", "integer", "number", "array", []any{"string", "array"}), pick(r, "default", "title", "x"): "x"}
			if r.IntN(5) > 0 {
				sent[key] = randomValue(r)
			}
		}
		object := map[string]any{"properties": properties}
		s := schema.Of(pick(r, nil, object, object, map[string]any{"anyOf": []any{object, map[string]any{"properties": map[string]any{"a": map[string]any{"default": 5.0}}}}}))
		a := args.Input{RoundsIntegers: r.IntN(2) == 0}
		b := a
		errA, errB := quick.Read(&a.Reading, sent, s), general.Read(&b.Reading, sent, s)
		if errA != nil && errB != nil {
			continue
		} else if errA != nil || errB != nil || !reflect.DeepEqual(a.Clone(), b.Clone()) || !reflect.DeepEqual(a.Defaults, b.Defaults) {
			t.Fatalf("case %d: %v is read as %+v (%v), and in general as %+v (%v)", i, sent, a.Reading, errA, b.Reading, errB)
		}
		for j, c := range conditions {
			if c.Path.Plain(&a) != nil {
				plain++
			}
			for _, permits := range []bool{false, true} {
				if got, want := All(conditions[j:j+1], &a, permits), All(conditions[j:j+1], &b, permits); got != want {
					t.Fatalf("case %d: %s %s %v of %v is %v, and in general %v", i, c.Path.Text, c.Op, c.Value, sent, got, want)
				}
			}
		}
	}
	if plain < 500 {
		t.Errorf("only %d arguments were plain", plain)
	}
}
