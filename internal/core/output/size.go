package output

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// allowance is how many bytes beside the content do not count: the protocol's fields, annotations, _meta and the like.
const allowance = 16 << 10

// A measure is the size of a result, by what can be done about it.
type measure struct {
	plain  int // text that can be cut
	rigid  int // content that cannot
	beside int // what is no content, beyond the allowance

	// If the structured content is an object with one string of plain text, these are it and that text.
	wrapper jsonval.Text
	wrapped string
	twin    jsonval.Text // the one text block that repeats the structured content, and does not count again
}

func (m *measure) total() int { return m.plain + m.rigid + m.beside }

// cut applies max_size. It returns nil if the result fits. What cannot be cut is
// counted first, and plain text gets the room that is left.
func (o Output) cut(limit *Rule) (jsonval.Text, *Withheld) {
	if o.size() <= limit.MaxSize {
		return nil, nil
	}
	o = o.whole()
	m := o.measure(limit.MaxSize)
	if m.total() <= limit.MaxSize {
		return nil, nil
	}
	note := fmt.Sprintf("[Cut: the result is larger than %d bytes. Ask for less.]", limit.MaxSize)
	// Dropped blocks take their frames with them, so only a first cut shows how much stays beside the content.
	room := limit.MaxSize - m.rigid
	for attempt := 0; attempt < 2 && room >= 0 && m.plain > 0; attempt++ {
		after, notes := o.cutText(&m, room, note)
		left := after.measure(limit.MaxSize + notes)
		if left.total() <= limit.MaxSize+notes {
			return after.text, nil
		}
		room -= left.beside
	}
	why := fmt.Sprintf("The result is larger than %d bytes, and only plain text can be cut. Ask for less.", limit.MaxSize)
	return nil, &Withheld{Rule: limit.Name, Why: why}
}

// cutText returns the result with no more plain text than there is room for, and the bytes of the notes that say so.
func (o Output) cutText(m *measure, room int, note string) (_ Output, notes int) {
	var wrapped, wrapper string // their new JSON, if they are cut
	if room -= len(m.wrapped); room < 0 {
		wrapped = string(jsonval.Encode(prefix(m.wrapped, room+len(m.wrapped)) + "\n" + note))
		for key := range m.wrapper.Members() {
			wrapper = "{" + string(key) + ":" + wrapped + "}"
		}
		room, notes = 0, len(note)+1
	}
	// A tool's note is a block of its own. The other shapes have no place for one.
	noteApart, wasCut := o.shape == Tool && o.text.Get("content").IsList(), false
	o.text = o.editParts(func(p part) bool {
		isTwin := m.twin != nil && &p.value[0] == &m.twin[0]
		switch {
		case wrapper != "" && p.kind == structured:
			p.editor.set(p.value, wrapper)
		case wrapper != "" && isTwin && containerIn(contents(p.value)) != nil:
			p.editor.set(p.value, string(jsonval.Encode(wrapper)))
		case wrapper != "" && isTwin:
			p.editor.set(p.value, wrapped)
		case p.kind == plainText && !isTwin:
			text := o.memo.contents(p.value)
			if containerIn(text) != nil {
				break
			}
			if wasCut {
				return false
			}
			if room -= len(text); room >= 0 {
				break
			}
			text, wasCut, notes = prefix(text, room+len(text)), true, notes+len(note)+1
			if !noteApart {
				text += "\n" + note
			}
			if text == "" {
				return false
			}
			p.editor.set(p.value, string(jsonval.Encode(text)))
		}
		return true
	})
	if noteApart && wasCut {
		blocks := slices.Collect(o.text.Get("content").Elements())
		o.text = o.text.With(jsonval.ListOf(append(blocks, jsonval.Text(`{"type":"text","text":"`+note+`"}`))), "content")
	}
	return o, notes
}

// prefix returns the whole characters among the first size bytes of a longer text.
func prefix(text string, size int) string {
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}

// measure sizes a result up. It looks for a twin only where one could bring the result within limit.
func (o Output) measure(limit int) (m measure) {
	var value jsonval.Text
	values, content := 0, 0
	o.eachPart(func(k kind, v jsonval.Text) {
		if k == structured {
			value, values = v, values+1
		}
	})
	if values != 1 {
		value = nil
	}
	only := onlyString(value)
	wrapped, wraps := contents(only), only != nil
	if wraps && containerIn(wrapped) == nil {
		m.wrapper, m.wrapped = value, wrapped
	}
	var valueDigest uint64 // once it is needed
	// repeats reports whether a text block's JSON is the structured content, which escapes and spaces may have made longer.
	repeats := func(inner jsonval.Text) bool {
		if wraps {
			return onlyString(inner).Is(wrapped) && len(inner) <= len(value)+allowance
		}
		if value == nil || len(inner) > limit || len(value) > 6*len(inner)+allowance {
			return false
		}
		if valueDigest == 0 {
			valueDigest = digest(value)
		}
		return digest(inner) == valueDigest
	}
	o.eachPart(func(k kind, v jsonval.Text) {
		content += len(v)
		if k == structured && m.wrapper != nil {
			m.plain, content = m.plain+len(wrapped), content-len(v)+len(only)
			return
		}
		if k == structured || !v.IsString() {
			m.rigid += len(v)
			return
		}
		text := o.memo.contents(v)
		inner := containerIn(text)
		switch {
		case k == plainText && m.twin == nil && (wraps && text == wrapped || inner != nil && len(text) <= len(inner)+allowance && repeats(inner)):
			if m.twin = v; m.wrapper == nil {
				m.rigid += len(text) - len(value)
			}
		case k == plainText && inner == nil:
			m.plain += len(text)
		default:
			m.rigid += len(text)
		}
	})
	m.beside = max(0, len(o.text)-content-allowance)
	return m
}

// onlyString returns an object's only member if that is a string, as when FastMCP wraps a tool's text, and else nil.
func onlyString(object jsonval.Text) (only jsonval.Text) {
	for _, member := range object.Members() {
		if only != nil || !member.IsString() {
			return nil
		}
		only = member
	}
	return only
}

// digest returns a number that is the same for all spellings of a value: with other spaces,
// escapes or forms of its numbers, or with its members in another order.
func digest(v jsonval.Text) uint64 {
	r := jsonval.NewReader(v)
	defer r.Close()
	return digestNext(r)
}

// digestSeed is random, so a server cannot make two values share a digest.
var digestSeed = maphash.MakeSeed()

func digestNext(r *jsonval.Reader) (sum uint64) {
	pair := func(a, b uint64) uint64 { return maphash.Comparable(digestSeed, [2]uint64{a, b}) }
	next := r.Peek()
	if next.IsNumber() {
		number, _ := strconv.ParseFloat(jsonval.Frozen(r.Next()), 64)
		return maphash.Comparable(digestSeed, number)
	}
	if next.IsString() {
		return maphash.Bytes(digestSeed, r.Next().UnquoteBytes())
	}
	for key := range r.Items {
		if key == nil {
			sum = pair(sum, digestNext(r))
		} else {
			sum += pair(maphash.Bytes(digestSeed, key.UnquoteBytes()), digestNext(r))
		}
	}
	return pair(uint64(next[0]), sum) // The first byte tells lists, objects, true, false and null apart.
}
