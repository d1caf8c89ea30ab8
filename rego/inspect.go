package rego

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/callgate/callgate/internal/jsonval"
	"github.com/callgate/callgate/internal/schema"
)

// maxGuesses bounds the search for defaults inside objects that were not sent,
// where no reference shows the way. A schema may be recursive.
const maxGuesses = 3

// An inspection holds the arguments that the rules can read against what a
// handler would make of them.
type inspection struct {
	reads    *reads
	at       []string       // the keys that lead to the value in hand
	defaults map[string]any // by JSON Pointer
	doubt    string         // why the rules may see another value than the handler
}

// A view is how the rules and the schema see one value.
type view struct {
	place  *place // nowhere, if no reference has constant keys up to here
	path   string // of the nearest place
	whole  bool   // the rules may read anything below
	schema schema.Schema
}

var nowhere = &place{}

// inspect returns an error for arguments that are too ambiguous to evaluate.
func (r *reads) inspect(args, inputSchema map[string]any) (inspection, error) {
	in := inspection{reads: r, at: make([]string, 0, 4)}
	err := in.object(args, view{&r.root, r.root.path, r.root.whole, schema.Of(inputSchema)})
	return in, err
}

// member returns the view of an object's member, and whether the rules can read it.
func (v view) member(key string) (view, bool) {
	switch p := v.place.members[key]; {
	case p != nil:
		return view{p, p.path, v.whole || p.whole, v.schema.Property(key)}, true
	case v.whole:
		return view{nowhere, v.path, true, v.schema.Property(key)}, true
	}
	return view{}, false
}

func (in *inspection) value(key string, value jsonval.Value, v view) error {
	if len(in.at) > maxDepth {
		return errTooDeep
	}
	in.at = append(in.at, key)
	defer func() { in.at = in.at[:len(in.at)-1] }()

	switch {
	case contradicts(value, v.schema):
		in.distrust(v, "is not of the type that the tool's schema gives")
	case isDisguised(value, v):
		in.distrust(v, "is not of the type that the policy tests for")
	case value.IsFraction() && v.schema.WantsInteger():
		in.distrust(v, "must be an integer")
	case value.Kind == jsonval.Number && isRounded(value):
		in.distrust(v, "has more digits than a 64-bit float keeps")
	}
	switch {
	case value.Kind == jsonval.Object:
		return in.object(value.Object(), v)
	case value.Kind == jsonval.List && v.whole:
		return in.list(value.List(), v)
	}
	return nil
}

func (in *inspection) list(list []any, v view) error {
	items := view{nowhere, v.path, true, v.schema.Items()}
	if v.schema.Keyword("prefixItems") != nil {
		items.schema = schema.Schema{} // "items" describes only the rest of a tuple
	}
	// Getters drop a null, which moves the elements after it.
	if (v.place.entered || in.reads.indexes) && jsonval.HoldsNull(list) && !items.schema.Allows("null") {
		in.distrust(items, "is null")
	}
	for i, element := range list {
		if err := in.value(strconv.Itoa(i), jsonval.Of(element), items); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) object(object map[string]any, v view) error {
	var declared []string
	if v.whole {
		declared = v.schema.Names()
	}
	for key, member := range object {
		if err := in.checkCase(key, v, declared); err != nil {
			return err
		}
		if child, read := v.member(key); read {
			if value := jsonval.Of(member); value.Kind != jsonval.Null {
				if err := in.value(key, value, child); err != nil {
					return err
				}
			}
		}
	}
	return in.fill(object, v, declared, 0)
}

// checkCase returns an error if a handler that binds a struct would take key for another that is read.
func (in *inspection) checkCase(key string, v view, declared []string) error {
	if other, found := v.place.keys.lookalike(key); found && !v.schema.Declares(key) {
		return fmt.Errorf("a key differs from %s only by letter case", v.place.members[other].path)
	}
	if !v.whole {
		return nil
	}
	_, inPolicy := in.reads.words.lookalike(key)
	if _, inSchema := lookalike(key, declared); (inPolicy || inSchema) && !v.schema.Declares(key) {
		return fmt.Errorf("a key in %s differs only by letter case from one that the policy may read", v.path)
	}
	return nil
}

// fill notes the defaults of the members that an object lacks: those that
// references name, and the others given. Guesses counts the steps into objects
// that were not sent.
func (in *inspection) fill(object map[string]any, v view, others []string, guesses int) error {
	if !v.schema.Known() {
		return nil
	}
	for key := range v.place.members {
		if !slices.Contains(others, key) {
			if err := in.fillMember(object, key, v, guesses); err != nil {
				return err
			}
		}
	}
	for _, key := range others {
		if err := in.fillMember(object, key, v, guesses); err != nil {
			return err
		}
	}
	return nil
}

func (in *inspection) fillMember(object map[string]any, key string, parent view, guesses int) error {
	if jsonval.Of(object[key]).Kind != jsonval.Null {
		return nil
	}
	v, _ := parent.member(key)
	if value := v.schema.Default(); value != nil {
		pointer := ""
		for _, step := range append(in.at, key) {
			pointer = jsonval.Pointer(pointer, step)
		}
		if in.defaults == nil {
			in.defaults = map[string]any{}
		}
		in.defaults[pointer] = value
		doubt := in.doubt // the client cannot mend a default that its own schema contradicts
		err := in.value(key, jsonval.Of(value), v)
		in.doubt = doubt
		return err
	}
	// Make up an object that was not sent only for a default that the policy names.
	var named []string
	if v.whole && guesses < maxGuesses && (v.place != nowhere || in.reads.words.has(key) && !slices.Contains(in.at, key)) {
		named = slices.DeleteFunc(v.schema.Names(), func(name string) bool { return !in.reads.words.has(name) })
	}
	in.at = append(in.at, key)
	defer func() { in.at = in.at[:len(in.at)-1] }()
	return in.fill(nil, v, named, guesses+1)
}

// distrust notes a doubt. Of several it keeps the same one, in whatever order maps are walked.
func (in *inspection) distrust(v view, what string) {
	doubt := v.path + " " + what
	if v.place == nowhere {
		doubt = "a value in " + doubt
	}
	if in.doubt == "" || doubt < in.doubt {
		in.doubt = doubt
	}
}

var typeNames = [...]string{
	jsonval.Null: "null", jsonval.Bool: "boolean", jsonval.Number: "number",
	jsonval.String: "string", jsonval.List: "array", jsonval.Object: "object",
}

func declaresType(s schema.Schema, value jsonval.Value) bool {
	return s.Allows(typeNames[value.Kind]) || value.Kind == jsonval.Number && s.Allows("integer")
}

// contradicts reports whether the schema names types, and not the value's.
// Getters would coerce it: "500" to 500, and 1 to true.
func contradicts(value jsonval.Value, s schema.Schema) bool {
	if !s.Known() || value.Kind == jsonval.Unknown || declaresType(s, value) {
		return false
	}
	// Null alone names no type: it is how a value of any type is made optional.
	return s.Allows("integer") || slices.ContainsFunc(typeNames[jsonval.Bool:], s.Allows)
}

// isDisguised reports whether a value of no declared type is unequal to a
// constant in Rego, though a getter would make it equal: "true" or 1 for true.
func isDisguised(value jsonval.Value, v view) bool {
	return slices.ContainsFunc(v.place.tested, func(constant jsonval.Value) bool {
		same := false
		switch {
		case value.Kind == jsonval.String && constant.Kind == jsonval.Number:
			number, err := strconv.ParseFloat(value.Text, 64)
			same = err == nil && number == constant.Float
		case value.Kind == jsonval.String:
			truth, err := strconv.ParseBool(value.Text)
			same = err == nil && truth == (constant.Float != 0)
		case value.Kind == jsonval.Number && constant.Kind == jsonval.Bool:
			same = (value.Float != 0) == (constant.Float != 0)
		}
		return same && !declaresType(v.schema, value)
	})
}
