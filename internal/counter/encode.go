package counter

import (
	"encoding/binary"
	"fmt"
)

// Append adds the counter's state to b, as signed varints. The bytes are stored
// in SQLite files, so their meaning must not change.
func Append(b []byte, c Counter) []byte {
	for _, w := range c.words() {
		b = binary.AppendVarint(b, w)
	}
	return b
}

// Decode returns the counter whose state [Append] wrote.
func Decode(kind string, state []byte) (Counter, error) {
	c, err := New(kind, 0)
	if err != nil {
		return nil, err
	}
	words := make([]int64, 0, 8)
	for {
		w, size := binary.Varint(state)
		if size <= 0 {
			break
		}
		words, state = append(words, w), state[size:]
	}
	if len(state) > 0 || !c.setWords(words) {
		return nil, fmt.Errorf("the state of a %s counter is damaged", kind)
	}
	return c, nil
}
