package args

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// MaxDepth is how deep the values that rules read may be nested.
const MaxDepth = 256

// ErrTooDeep says that a value is nested deeper than [MaxDepth].
var ErrTooDeep = fmt.Errorf("a value is nested deeper than %d levels", MaxDepth)

// A Reading is a call's arguments as its handler may see them. A value that
// cannot be judged is wrapped in [jsonval.Doubtful].
type Reading struct {
	// Sent has no defaults. Args has them.
	Sent, Args map[string]any

	// Others are further versions of Args, where the schema leaves open which
	// default a handler takes. A call must pass in every version.
	Others []map[string]any

	// LooseURIs are what a server may make of a resource's URI. A match with one may restrict a call, but never admits it.
	LooseURIs []string

	// Defaults are those that all versions share and that the handler must get, by JSON Pointer.
	Defaults map[string]any

	// Doubt says why some value is doubtful, or is empty.
	Doubt string

	// Schema describes the arguments. It is nil if the tool gives none.
	Schema schema.Schema

	plain [plainCount]any
	slots *slots // nil if none was kept
}

// OfURI returns the reading of a resource's one argument, with a version for each spelling.
func OfURI(spellings []string) Reading {
	first := map[string]any{"uri": spellings[0]}
	r := Reading{Sent: first, Args: first, LooseURIs: LooseURIs(spellings)}
	for _, spelling := range spellings[1:] {
		r.Others = append(r.Others, map[string]any{"uri": spelling})
	}
	return r
}

// LooseURIs returns the spellings fully decoded, and those in lower case too, where that makes a difference.
func LooseURIs(spellings []string) (loose []string) {
	for _, uri := range spellings {
		if decoded, err := url.PathUnescape(uri); err == nil {
			uri = decoded
		}
		for _, other := range []string{uri, strings.ToLower(uri)} {
			if !slices.Contains(spellings, other) && !slices.Contains(loose, other) {
				loose = append(loose, other)
			}
		}
	}
	return loose
}

// Clone returns a copy that a handler cannot change.
func (r *Reading) Clone() Reading {
	clone := func(args map[string]any) map[string]any { return jsonval.Of(jsonval.Clone(args)).Object() }
	c := Reading{Sent: clone(r.Sent), Args: clone(r.Args), LooseURIs: r.LooseURIs, Doubt: r.Doubt, Schema: r.Schema}
	for _, other := range r.Others {
		c.Others = append(c.Others, clone(other))
	}
	return c
}

// Read works out what a handler may make of the arguments that the rules read,
// into a zero Reading. Its error says why the call is too ambiguous to judge at all. It changes
// neither args nor the schema, and allocates only if it finds a doubt or a default.
func (r *Reads) Read(into *Reading, args map[string]any, s schema.Schema) error {
	into.Sent, into.Args, into.Schema = args, args, s
	if !r.any || r.keepPlain(into, s) {
		return nil
	}
	c := checker{reads: r}
	args, _ = c.object(args, r.top(s), 0)
	into.Sent, into.Args, into.Doubt = args, args, c.doubt
	if c.err != nil || !c.gaps {
		return c.err
	}
	return fillIn(into, r, *r.top(s))
}

// Check is [Reads.Read] for rules that take the arguments as they were sent. It returns only [Reading.Doubt].
func (r *Reads) Check(args map[string]any, s schema.Schema) (doubt string, err error) {
	c := checker{reads: r}
	c.object(args, r.top(s), 0)
	return c.doubt, c.err
}

func (r *Reads) top(s schema.Schema) *view { return &view{&r.root, true, r.root.use == Whole, s} }

// A checker walks the arguments that were sent, and marks those that a handler may read as something else.
type checker struct {
	reads *Reads
	gaps  bool // something that is read may have been omitted
	doubt string
	err   error
}

// value returns a value with its doubts marked, and whether it has any.
func (c *checker) value(sent any, at view, depth int) (_ any, marked bool) {
	v := jsonval.Of(sent)
	if why := c.reasonToDoubt(v, at, depth); why != "" {
		// Of several doubts, keep the same one in whatever order maps are walked.
		why = at.name() + " " + why
		if c.doubt == "" || why < c.doubt {
			c.doubt = why
		}
		return jsonval.Doubtful{Value: sent}, true
	}
	switch {
	case v.Kind < jsonval.List:
	case depth >= MaxDepth:
		c.err = ErrTooDeep
	case v.Kind == jsonval.Object && (at.whole || at.own().members != nil):
		if object, marked := c.object(v.Object(), &at, depth); marked {
			return object, true
		}
	case v.Kind == jsonval.List && (at.whole || at.own().items != nil):
		if list := c.list(v.List(), at, depth); list != nil {
			return list, true
		}
	}
	return sent, false
}

func (c *checker) reasonToDoubt(v jsonval.Value, at view, depth int) string {
	switch s := at.schema; {
	case v.Kind == jsonval.List && !s.Excludes(v.Kind):
		return c.reasonToDoubtList(v.List(), at)
	case !s.Known():
	case s.Excludes(v.Kind): // a getter would coerce it, or fall back
		return "is not of the type that the tool's schema gives"
	case (v.IsFraction() || v.OverflowsInt64()) && s.WantsInteger():
		return "must be an integer of at most 64 bits"
	case v.Kind == jsonval.String && depth == 1 && readsAsJSON(v.Text, s):
		return "is JSON in a string, which the server may decode"
	}
	if c.reads.Doubt != nil {
		return c.reads.Doubt(v, at.own(), at.schema)
	}
	return ""
}

// reasonToDoubtList looks for elements that getters drop, which moves those after them.
func (c *checker) reasonToDoubtList(list []any, at view) string {
	picked := at.own().Entered || at.whole && c.reads.Indexes
	items := elementSchemas{of: at.schema}
	for i, element := range list {
		switch kind := jsonval.Of(element).Kind; {
		case kind == jsonval.Null && picked:
			return "has a null in it"
		case items.at(i).Excludes(kind):
			return "has an element of another type than the tool's schema gives"
		}
	}
	return ""
}

// readsAsJSON reports whether a string spells a value of another type that the
// schema also allows. The Python SDK decodes such an argument.
func readsAsJSON(text string, s schema.Schema) bool {
	// Of the schemas that allow any type, pydantic's are those with a title.
	allows := func(kind jsonval.Kind) bool {
		return s.NamesKind(kind) || !s.Excludes(kind) && s.Keyword("title") != nil
	}
	switch text = strings.TrimSpace(text); {
	case text == "null":
		return allows(jsonval.Null)
	case strings.HasPrefix(text, "[") && allows(jsonval.List), strings.HasPrefix(text, "{") && allows(jsonval.Object):
		return jsonval.Valid([]byte(text)) || strings.Contains(text, "NaN") || strings.Contains(text, "Infinity")
	}
	return false
}

// list returns a copy of the list if it has doubts to mark, and else nil.
func (c *checker) list(sent []any, at view, depth int) (list []any) {
	items := elementSchemas{of: at.schema}
	c.gaps = c.gaps || len(sent) < at.schema.TupleLength()
	for i := 0; i < len(sent) && c.err == nil; i++ {
		place := at.own().item(i)
		if place == nil && !at.whole || isNull(sent[i]) {
			continue
		}
		if checked, differs := c.value(sent[i], at.to(place, items.at(i)), depth+1); differs {
			if list == nil {
				list = slices.Clone(sent)
			}
			list[i] = checked
		}
	}
	return list
}

// elementSchemas gives the schemas of a list's elements in order, and finds that of the many past a tuple only once.
type elementSchemas struct {
	of, last schema.Schema
	settled  bool
}

func (e *elementSchemas) at(index int) schema.Schema {
	if !e.settled {
		e.last, e.settled = e.of.Item(index), index >= e.of.TupleLength()
	}
	return e.last
}

func isNull(v any) bool { return jsonval.Of(v).Kind == jsonval.Null }

func lacksAny(object map[string]any, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return object[key] == nil })
}
