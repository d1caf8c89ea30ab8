package args

import (
	"unique"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Most rules read a top-level argument that is a string or a small integer, of the type
// that the schema gives. No handler reads such a plain argument otherwise, so it needs
// no further check. It is kept when it is first seen, and no rule looks it up again.

// plainCount is the room for plain arguments. Place 0 stays empty, for the paths that have none.
const plainCount = 8

// slots say, for each bucket of top-level keys, what the rules read there.
type slots struct {
	read    uint32                         // has a bit for each bucket in which they read some key
	keys    [buckets]string                // empty unless that is just one key, and there is room to keep its value
	handles [buckets]unique.Handle[string] // of the keys
	indexes [buckets]uint8                 // in Reading.plain
}

func (r *Reads) fillSlots() {
	s := &slots{}
	for i, places := range r.root.buckets {
		if len(places) > 0 {
			s.read |= 1 << i
		}
		if len(places) == 1 && places[0].index+1 < plainCount {
			key := places[0].step.Key
			s.keys[i], s.handles[i], s.indexes[i] = key, unique.Make(key), uint8(places[0].index+1)
		}
	}
	r.slots = s
}

// keepPlain keeps the plain arguments. It reports whether those are all that the rules read, and none is missing.
func (r *Reads) keepPlain(into *Reading, s schema.Schema) (complete bool) {
	if r.slots == nil || r.root.use == Whole || r.Doubt != nil || len(s) > 1 {
		return false
	}
	into.slots, complete = r.slots, r.slots.keep(&into.plain, into.Sent)
	for i := 0; s != nil && i < len(r.root.members); i++ {
		if i+1 >= plainCount {
			return false
		}
		if v := &into.plain[i+1]; *v == nil || !s.Property(r.root.members[i].step.Key).IsOnly(plainKind(*v)) {
			*v, complete = nil, false
		}
	}
	return complete
}

// keep copies the strings and small integers that the rules read. It reports whether they can read nothing else.
func (s *slots) keep(into *[plainCount]any, sent map[string]any) bool {
	complete := true
	for key, member := range sent {
		if !hasASCIIEnds(key) {
			complete = false
		} else if b := bucket(key); s.read>>b&1 != 0 {
			if kept := &into[s.indexes[b]%plainCount]; plainKind(member) != jsonval.Unknown && key == s.keys[b] {
				*kept = member
			} else {
				complete = false
			}
		}
	}
	return complete
}

func plainKind(v any) jsonval.Kind {
	if _, ok := v.(string); ok {
		return jsonval.String
	}
	if f, ok := v.(float64); ok && f == float64(int32(f)) {
		return jsonval.Number
	}
	return jsonval.Unknown
}

// Plain returns the path's value if it is a plain argument: a string, or a float64
// that holds a small integer. Otherwise it returns nil. p may be nil.
func (p *Path) Plain(in *Input) any {
	if s := in.slots; p != nil && s != nil && s.handles[p.bucket%buckets] == p.key {
		return in.plain[s.indexes[p.bucket%buckets]%plainCount]
	}
	return nil
}
