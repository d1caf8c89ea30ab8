package args

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Reads is what some rules can read of a call's arguments. The zero Reads is
// empty. Once it is built, it is safe for concurrent use.
type Reads struct {
	root Place
	any  bool

	slots *slots // of the root's members

	// words are the keys that the rules may name inside a value that they read whole.
	// Of those, they surely look up keys.
	words spellings
	keys  []string

	// AnyKey says that the rules are written in Go, so nobody knows which keys they name.
	AnyKey bool

	// Indexes says that the rules may pick any list's elements by their number.
	Indexes bool

	// Doubt, if set, adds reasons to doubt a value. It returns one, or "". The place may be nil.
	Doubt func(v jsonval.Value, at *Place, s schema.Schema) string
}

// A Use is how much of a value a rule reads.
type Use uint8

// The uses. Each includes the one before it.
const (
	Presence Use = iota // only whether it was sent
	Value               // the value, or else its default
	Whole               // also everything inside it
)

// A Place is a part of the arguments that paths lead to or through.
type Place struct {
	// Entered says that a rule picks elements of a list here.
	Entered bool
	// Constants are for [Reads.Doubt]: the values that rules compare this one with.
	Constants []jsonval.Value

	path     string // for messages
	step     Step
	index    int // among its parent's members
	use      Use
	defaults bool // a default here or below would be judged
	members  []*Place
	buckets  *[buckets][]*Place // the members, by the bucket of their keys
	items    []*Place           // each has all that the one for [*] has
}

// Empty reports whether no argument is read.
func (r *Reads) Empty() bool { return !r.any }

// AddPath notes that a rule reads a path, which may be nil or lead elsewhere than to the arguments.
func (r *Reads) AddPath(p *Path, use Use) {
	if p.From(FromArgs) {
		r.Add(p.Steps, use)
	}
}

// Add notes that a rule reads the value at the end of the steps, and returns its place.
func (r *Reads) Add(steps []Step, use Use) *Place {
	r.any, r.root.path = true, "args"
	known := len(r.root.members)
	place := r.root.add(steps, use)
	if len(r.root.members) > known {
		r.fillSlots()
	}
	return place
}

// AddWord notes a key that the rules may name inside a value that they read whole.
func (r *Reads) AddWord(word string) { r.words.add(word) }

func (r *Reads) mayName(key string) bool { return r.AnyKey || r.words.has(key) }

// AddKey is [Reads.AddWord] for a word that is sure to be used as a key.
func (r *Reads) AddKey(key string) {
	r.AddWord(key)
	if i, found := slices.BinarySearch(r.keys, key); !found {
		r.keys = slices.Insert(r.keys, i, key)
	}
}

// AddKeys is [Reads.AddKey] for each key within a value.
func (r *Reads) AddKeys(v any) {
	for _, element := range jsonval.Of(v).List() {
		r.AddKeys(element)
	}
	for key, member := range jsonval.Of(v).Object() {
		r.AddKey(key)
		r.AddKeys(member)
	}
}

func (p *Place) add(steps []Step, use Use) *Place {
	p.defaults = p.defaults || use > Presence
	if len(steps) == 0 {
		p.use = max(p.use, use)
		return p
	}
	if steps[0].Index == Each {
		for _, item := range p.items {
			if item.step.Index != Each {
				item.add(steps[1:], use)
			}
		}
	}
	return p.child(steps[0]).add(steps[1:], use)
}

func (p *Place) child(step Step) *Place {
	siblings := p.items
	if step.Index == ByKey {
		siblings = p.near(step.Key)
	}
	if i := slices.IndexFunc(siblings, func(sibling *Place) bool { return sibling.step == step }); i >= 0 {
		return siblings[i]
	}
	child := &Place{path: p.path + step.String(), step: step}
	if step.Index != ByKey {
		child.include(p.item(Each))
		p.items, p.Entered = append(p.items, child), true
		return child
	}
	if p.buckets == nil {
		p.buckets = new([buckets][]*Place)
	}
	child.index = len(p.members)
	p.members, p.buckets[Bucket(step.Key)] = append(p.members, child), append(siblings, child)
	return child
}

// include adds to p all that is read at another place, which may be nil.
func (p *Place) include(other *Place) {
	if other == nil {
		return
	}
	p.use, p.defaults = max(p.use, other.use), p.defaults || other.defaults
	for _, child := range slices.Concat(other.members, other.items) {
		p.child(child.step).include(child)
	}
}

// item returns the place of a list's element, or nil.
func (p *Place) item(index int) (found *Place) {
	for _, item := range p.items {
		if item.step.Index == index {
			return item
		}
		if item.step.Index == Each {
			found = item
		}
	}
	return found
}

// member returns the place of an object's member, or nil if it is not read.
func (p *Place) member(key string) *Place {
	for _, read := range p.near(key) {
		if read.step.Key == key {
			return read
		}
	}
	return nil
}

const buckets = 32

// near returns some of the members, and among them each that differs from key at most by case.
func (p *Place) near(key string) []*Place {
	if p.buckets == nil {
		return nil
	}
	return p.buckets[Bucket(key)]
}

// bucket hashes a key's first and last byte, without the bit that says their case.
func bucket(key string) byte { return (key[0] + 3*key[len(key)-1]) % buckets }

func hasASCIIEnds(key string) bool { return key != "" && key[0]|key[len(key)-1] < utf8.RuneSelf }

// Bucket returns a number below 32 that keys share if they differ only by case.
// Folding is slow, and needed only outside ASCII, since "ſ" folds to "s".
func Bucket(key string) byte {
	if !hasASCIIEnds(key) {
		key = string(jsonval.Fold(nil, key))
	}
	if key == "" {
		return 0
	}
	return bucket(key)
}

// A view is how the rules and the schema see one value.
type view struct {
	place  *Place // the nearest one on the way here
	exact  bool   // place is this value's own
	whole  bool   // the rules may read anything inside
	schema schema.Schema
}

// to returns the view of a member or an element, given its place, which may be nil.
func (v view) to(place *Place, s schema.Schema) view {
	if place == nil {
		return view{v.place, false, v.whole, s}
	}
	return view{place, true, v.whole || place.use == Whole, s}
}

var nowhere = &Place{}

// own returns the value's own place, or an empty one.
func (v view) own() *Place {
	if v.exact {
		return v.place
	}
	return nowhere
}

// name says which value this is, in the policy's words and never the client's.
func (v view) name() string {
	if v.exact {
		return v.place.path
	}
	return "a value in " + v.place.path
}

// spellings is a set of strings, grouped so that those which differ only by case are together.
type spellings struct{ byFold map[string][]string }

func (s *spellings) add(word string) {
	if s.byFold == nil {
		s.byFold = map[string][]string{}
	}
	if !s.has(word) {
		folded := string(jsonval.Fold(nil, word))
		s.byFold[folded] = append(s.byFold[folded], word)
	}
}

func (s *spellings) has(word string) bool { return slices.Contains(s.like(word), word) }

func (s *spellings) like(word string) []string {
	if s.byFold == nil {
		return nil
	}
	var buf [64]byte
	return s.byFold[string(jsonval.Fold(buf[:0], word))]
}

// mistakable reports whether a handler that binds a struct would take key for
// other. It would not if the schema, and so the struct, has both spellings.
func mistakable(key, other string, s schema.Schema) bool {
	return key != other && strings.EqualFold(key, other) && (!s.Declares(key) || !s.Declares(other))
}
