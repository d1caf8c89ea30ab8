package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// However a pipe cuts the stream, the replies are the same.
func TestSplitter(t *testing.T) {
	const marker = "\x00MARK"
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"", "a", "\n", "0", "\x00", "\x00MAR", "ARC", strings.Repeat("x", headSize-1), strings.Repeat("y", tailSize+1)}
	for range 300 {
		var stream string
		var got, want []reply
		for range random.IntN(4) {
			var text string
			for range random.IntN(5) {
				text += pieces[random.IntN(len(pieces))]
			}
			status := random.IntN(2)
			stream += fmt.Sprint(text, marker, status)
			if omitted := len(text) - headSize - tailSize; omitted > 0 {
				text = fmt.Sprintf("%s\n[output truncated: %d bytes left out]\n%s", text[:headSize], omitted, text[headSize+omitted:])
			}
			want = append(want, reply{text, status == 1})
		}
		stream += "last\x00M"

		s := splitter{marker: []byte(marker), deliver: func(r reply) { got = append(got, r) }}
		for stream != "" {
			n := min(len(stream), 1+random.IntN(1<<random.IntN(16)))
			_, _ = s.Write([]byte(stream[:n]))
			stream = stream[n:]
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %.80v, want %.80v", got, want)
		}
		equal(t, s.rest(), "last\x00M")
	}
}
