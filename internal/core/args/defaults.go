package args

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Bounds on the work that one call's omitted arguments may cause.
const (
	maxDefaults = 20_000
	maxVersions = 256
	maxVisits   = 1 << 20 // values visited for all versions but the first

	// maxGuesses bounds the search inside objects that were not sent, where no path shows the way.
	maxGuesses = 3
)

var (
	errTooManyDefaults = fmt.Errorf("they leave more than %d values to the schema's defaults; send those values", maxDefaults)
	errTooManyVersions = errors.New("too many omitted values have more than one possible default; send those values")
)

// fillIn adds the defaults to a reading. Each omitted value that has several
// is a choice, and one pass over the arguments makes one version. The choices
// are counted through like the digits of a number, until all have been tried.
func fillIn(r *Reading, reads *Reads, top view) error {
	f := filler{reads: reads, doubt: r.Doubt, writes: map[string]any{}}
	for version, visits := 0, 0; ; version++ {
		f.assumed, f.visits, f.next, f.shared = 0, 0, 0, nil
		filled, _ := f.object(r.Sent, top, sent)
		if version == 0 {
			r.Args = filled
			if len(f.writes) > 0 {
				r.Defaults = f.writes
			}
			f.writes = nil
		} else {
			r.Others = append(r.Others, filled)
		}
		r.Doubt, visits = f.doubt, visits+f.visits
		switch {
		case f.err != nil || !f.advance():
			return f.err
		case version+1 == maxVersions || visits > maxVisits:
			return errTooManyVersions
		}
	}
}

// A filler makes one version of the arguments at a time.
type filler struct {
	reads  *Reads
	at     []Step         // the way to the value in hand
	writes map[string]any // nil after the first version, since all have the same
	doubt  string
	err    error

	assumed, visits int
	guesses         int
	inside          []any // the defaults that the value in hand lies in, each by its schema's first branch

	choices []choice
	next    int
	shared  map[sharedChoice]int
}

type choice struct{ taken, of int }

// A sharedChoice is one that a server makes alike wherever it comes up, as for each element of a list.
type sharedChoice struct {
	place *Place
	about any // a schema's first branch, or a name
	of    int
}

var (
	dropsStrays = sharedChoice{about: "strays", of: 2}
	fillsTuples = sharedChoice{about: "tuples", of: 2}
	inventsAll  = sharedChoice{about: "objects", of: 2}
)

// An origin is where an object that is being filled came from.
type origin uint8

const (
	sent       origin = iota // the client sent it, so its members' defaults are written into the call
	assumed                  // it is, or lies in, a default
	overridden               // the same, and its members' own defaults replace what it has
	invented                 // it was omitted, and has no default
)

func (f *filler) advance() bool {
	for i := len(f.choices) - 1; i >= 0; i-- {
		if f.choices[i].taken++; f.choices[i].taken < f.choices[i].of {
			f.choices = f.choices[:i+1]
			return true
		}
	}
	return false
}

func (f *filler) choose(of int) int {
	if f.next == len(f.choices) {
		f.choices = append(f.choices, choice{0, of})
	}
	if f.next++; f.next > 8 { // 2^9 is past maxVersions
		f.err = errTooManyVersions
	}
	return f.choices[f.next-1].taken
}

func (f *filler) chooseOnce(c sharedChoice) int {
	if _, made := f.shared[c]; !made {
		if f.shared == nil {
			f.shared = map[sharedChoice]int{}
		}
		f.shared[c] = f.choose(c.of)
	}
	return f.shared[c]
}

// present returns a value that is there with the defaults inside it, and whether it got any.
func (f *filler) present(value any, at view, from origin) (_ any, filled bool) {
	switch v := jsonval.Of(value); {
	case v.Kind < jsonval.List || !at.schema.Known() || !at.whole && !at.own().defaults:
	case len(f.at) >= MaxDepth:
		f.err = ErrTooDeep
	case v.Kind == jsonval.Object:
		if object, filled := f.object(v.Object(), at, from); filled {
			return object, true
		}
	default:
		if list := f.list(v.List(), at, from); list != nil {
			return list, true
		}
	}
	return value, false
}

// list returns a copy of the list if it or its elements got defaults, and else nil.
func (f *filler) list(given []any, at view, from origin) (list []any) {
	items := elementSchemas{of: at.schema}
	f.visits += len(given)
	for i := 0; i < len(given) && f.err == nil; i++ {
		f.at = append(f.at, Step{Index: i})
		if element, filled := f.present(given[i], at.to(at.own().item(i), items.at(i)), from); filled {
			if list == nil {
				list = slices.Clone(given)
			}
			list[i] = element
		}
		f.at = f.at[:len(f.at)-1]
	}
	// Some servers complete a short tuple with defaults, and others refuse it, so these are never written.
	for i, end := len(given), at.schema.TupleLength(); i < end && f.err == nil; i++ {
		item := at.to(at.own().item(i), items.at(i))
		if !hasDefault(item.schema) || f.chooseOnce(fillsTuples) == 0 {
			continue
		}
		if list == nil {
			list = slices.Clone(given)
		}
		defaults, _ := item.schema.Defaults()
		f.at = append(f.at, Step{Index: i})
		list = append(list, make([]any, i+1-len(list))...)
		list[i] = f.omitted(defaults, item, len(at.schema) == 1)
		f.at = f.at[:len(f.at)-1]
	}
	return list
}

// object returns the object, or a copy of it if it got defaults.
func (f *filler) object(given map[string]any, at view, from origin) (object map[string]any, filled bool) {
	union := at.schema
	object, at.schema = given, union.Narrow(given)
	f.visits += len(given)
	visit := func(key string, place *Place) {
		f.at = append(f.at, Step{key, ByKey})
		member, changed := f.member(given, key, at.schema, at.to(place, at.schema.Property(key)), from)
		f.at = f.at[:len(f.at)-1]
		if given[key] != nil && isStray(key, union, at.schema) && f.chooseOnce(dropsStrays) == 1 {
			member, changed = nil, true
		}
		if changed && !filled {
			object, filled = make(map[string]any, len(given)+1), true
			maps.Copy(object, given)
		}
		if changed {
			object[key] = member
		}
	}
	own := at.own()
	for _, place := range own.members {
		visit(place.step.Key, place)
	}
	if at.whole {
		for _, key := range f.keysOf(given, at.schema) {
			// Of an object that was not sent, only members that the policy names can matter.
			if own.member(key) == nil && (from != invented || f.reads.mayName(key)) {
				visit(key, nil)
			}
		}
	}
	return object, filled
}

// keysOf returns the declared keys and then the others that the object has, always in the same order.
// Where the schema cannot be followed, it may declare any key that the rules look up.
func (f *filler) keysOf(object map[string]any, s schema.Schema) []string {
	others := slices.Collect(maps.Keys(object))
	if s.IsCutOff() {
		others = append(others, f.reads.keys...)
	}
	others = slices.DeleteFunc(others, s.Declares)
	slices.Sort(others)
	return append(slices.Clip(s.Names()), slices.Compact(others)...)
}

// isStray reports whether a member belongs only to branches of a union that the object does not match.
// Most servers drop such a member.
func isStray(key string, union, matched schema.Schema) bool {
	return len(matched) < len(union) && !matched.Declares(key) && union.Declares(key)
}

func (f *filler) member(parent map[string]any, key string, of schema.Schema, at view, from origin) (_ any, changed bool) {
	value, given := parent[key]
	switch {
	case f.err != nil || !at.schema.Known() || !at.whole && !at.own().defaults:
		return nil, false
	case isNull(value):
	case from != overridden || !hasDefault(at.schema):
		return f.present(value, at, from)
	}
	defaults, known := at.schema.Defaults()
	switch {
	case !known:
		return f.doubtful(nil, at, "was omitted, and its default cannot be found in the tool's schema"), true
	case given && isNull(value) && hasDefault(at.schema) && !at.schema.Excludes(jsonval.Null):
		return f.doubtful(at.schema.Default(), at, "is null, which may or may not mean its default; omit it or send a value"), true
	case !of.Declares(key): // it is an entry of a map, which few servers add
		defaults = schema.AddDistinct(slices.Clip(defaults), nil)
	}
	switch only := defaults[0]; {
	case from != sent || len(defaults) > 1 || !reaches(only, at.own(), at.whole):
	case isPartial(only, at.schema): // it is not written, so a server that applies no defaults has no value
		defaults = []any{only, nil}
	case f.writes != nil:
		f.writes[pointer(f.at)] = only
	}
	value = f.omitted(defaults, at, len(of) == 1 || len(defaults) == 1)
	return value, value != nil
}

// omitted returns one of the values that a handler may take for an omitted one.
// If alike is true, it takes the same for each element of a list.
func (f *filler) omitted(defaults []any, at view, alike bool) any {
	if !at.exact && slices.Contains(f.inside, any(at.schema[0])) && slices.Contains(defaults, nil) {
		return nil // no server applies a default inside itself, which would never end
	}
	if f.reads.AnyKey && len(defaults) == 1 && defaults[0] == nil {
		// A choice for each object would make too many versions, and a server makes up all or none.
		if object := f.invent(at); object != nil && f.chooseOnce(inventsAll) == 1 {
			return object
		}
		return nil
	}
	versions := make([]any, 0, 4)
	for _, value := range defaults {
		versions = schema.AddDistinct(versions, value)
		if value == nil {
			versions = schema.AddDistinct(versions, f.invent(at))
			continue
		}
		f.countDefault()
		f.inside = append(f.inside, at.schema[0])
		// Some servers take a default as it is, and others fill in the defaults of its members.
		for _, from := range [...]origin{assumed, overridden} {
			if inside, filled := f.present(value, at, from); filled && f.err == nil {
				versions = schema.AddDistinct(versions, inside)
			}
		}
		f.inside = f.inside[:len(f.inside)-1]
	}
	switch {
	case len(versions) == 1:
		return versions[0]
	case alike:
		return versions[f.chooseOnce(sharedChoice{at.place, at.schema[0], len(versions)})]
	}
	return versions[f.choose(len(versions))]
}

// invent returns an omitted object as some servers make it up, from the defaults of its members, or nil.
func (f *filler) invent(at view) any {
	if at.schema.Excludes(jsonval.Object) || f.reads.AnyKey && !at.exact && isReference(at.schema) {
		return nil
	}
	if last := f.at[len(f.at)-1]; !at.exact && (f.guesses >= maxGuesses || !f.reads.mayName(last.Key) || slices.Contains(f.at[:len(f.at)-1], last)) {
		return nil
	}
	f.guesses++
	object, filled := f.object(nil, at, invented)
	f.guesses--
	if !filled {
		return nil
	}
	return object
}

func (f *filler) doubtful(value any, at view, why string) any {
	f.countDefault()
	if f.doubt == "" {
		f.doubt = at.name() + " " + why
	}
	return jsonval.Doubtful{Value: value}
}

func (f *filler) countDefault() {
	if f.assumed++; f.assumed > maxDefaults {
		f.err = errTooManyDefaults
	}
}

func hasDefault(s schema.Schema) bool {
	defaults, _ := s.Defaults()
	return slices.ContainsFunc(defaults, func(value any) bool { return value != nil })
}

// isPartial reports whether a default leaves out a member that has a default of its own.
// Some servers add that member to a value that was sent, but not to their own default.
func isPartial(value any, s schema.Schema) bool {
	v := jsonval.Of(value)
	for i, element := range v.List() {
		if isPartial(element, s.Item(i)) {
			return true
		}
	}
	if v.Kind != jsonval.Object {
		return false
	}
	s = s.Narrow(v.Object())
	for key, member := range v.Object() {
		if isPartial(member, s.Property(key)) {
			return true
		}
	}
	return slices.ContainsFunc(s.Names(), func(name string) bool {
		_, has := v.Object()[name]
		member := s.Property(name)
		return !has && hasDefault(member) && !slices.Equal(member, member.Property(name)) // no server applies a default inside itself
	})
}

// reaches reports whether a default has a value that a rule relies on.
func reaches(value any, at *Place, whole bool) bool {
	v := jsonval.Of(value)
	if v.Kind == jsonval.Null || whole || at.use > Presence {
		return v.Kind != jsonval.Null
	}
	if every := at.item(Each); v.Kind == jsonval.List && len(v.List()) == 0 && every != nil && every.defaults {
		return true // the rule relies on there being no element
	}
	for i, element := range v.List() {
		if item := at.item(i); item != nil && reaches(element, item, false) {
			return true
		}
	}
	return slices.ContainsFunc(at.members, func(member *Place) bool { return reaches(v.Object()[member.step.Key], member, false) })
}

func pointer(steps []Step) (p string) {
	for _, step := range steps {
		if step.Index == ByKey {
			p = jsonval.Pointer(p, step.Key)
		} else {
			p += "/" + strconv.Itoa(step.Index)
		}
	}
	return p
}
