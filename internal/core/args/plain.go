package args

import (
	"unique"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// Most rules read a top-level argument that is a string or a small integer, of the type
// that the schema gives. No handler reads such a plain argument otherwise, so it needs
// no further check. It is kept when it is first seen, and no rule looks it up again.

const plainCount = 6

// A slot says which top-level keys of one bucket the rules read.
type slot struct {
	key    string // empty unless there is just one, and room to keep its value
	handle unique.Handle[string]
	index  uint8 // in Reading.plain
	isRead bool
}

func (r *Reads) fillSlots() {
	if r.slots == nil {
		r.slots = new([buckets]slot)
	}
	for i, places := range r.root.buckets {
		if r.slots[i] = (slot{isRead: len(places) > 0}); len(places) == 1 && places[0].index < plainCount {
			key := places[0].step.Key
			r.slots[i] = slot{key, unique.Make(key), uint8(places[0].index), true} //nolint:gosec // it is below plainCount
		}
	}
}

// keepPlain keeps the plain arguments. It reports whether those are all that the rules read, and none is missing.
func (r *Reads) keepPlain(into *Reading, sent map[string]any, s schema.Schema) (complete bool) {
	if r.slots == nil || r.root.use == Whole || r.Doubt != nil || len(s) > 1 {
		return false
	}
	into.slots, complete = r.slots, true
	missing := len(r.root.members)
	for key, member := range sent {
		if !hasASCIIEnds(key) {
			complete = false
		} else if slot := &r.slots[bucket(key)]; slot.isRead {
			if kind := plainKind(member); slot.key == key && kind != jsonval.Unknown && (s == nil || s.Property(key).IsOnly(kind)) {
				into.plain[slot.index], missing = member, missing-1
			} else {
				complete = false
			}
		}
	}
	return complete && (missing == 0 || !s.Known())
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
	if p != nil && in.slots != nil {
		if slot := &in.slots[p.bucket%buckets]; slot.handle == p.key && slot.key != "" {
			return in.plain[slot.index]
		}
	}
	return nil
}
