package counter

import (
	"encoding/binary"
	"fmt"
)

// encodable is every kind of counter but a [Set], which is too large to store in one piece.
type encodable interface {
	// appendWords adds the state as numbers, and setWords restores it. Neither keeps the slice.
	appendWords([]int64) []int64
	setWords([]int64) bool
}

// A Codec turns a counter's state into signed varints, and back. The bytes are stored in
// SQLite files, so their meaning must not change. It is not safe for concurrent use.
type Codec struct {
	words []int64
	state []byte
}

// Encode returns a counter's state, which is valid until the next call.
func (e *Codec) Encode(c Counter) []byte {
	e.words = c.(encodable).appendWords(e.words[:0])
	state := e.state[:0]
	for _, w := range e.words {
		state = binary.AppendVarint(state, w)
	}
	e.state = state
	return state
}

// Decode returns the counter that has a state.
func (e *Codec) Decode(kind string, state []byte) (Counter, error) {
	c, err := New(kind, 0)
	if err != nil {
		return nil, err
	}
	words := e.words[:0]
	for w, size := binary.Varint(state); size > 0; w, size = binary.Varint(state) {
		words, state = append(words, w), state[size:]
	}
	e.words = words
	if empty, ok := c.(encodable); !ok || len(state) > 0 || !empty.setWords(words) {
		return nil, fmt.Errorf("the state of a %s counter is damaged", kind)
	}
	return c, nil
}
