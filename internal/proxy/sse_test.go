package proxy

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// plainEvents reads a whole stream as the HTML standard words it.
func plainEvents(stream string) (messages []string, lastID string) {
	lines := regexp.MustCompile("\r\n|\r|\n").Split(strings.ToValidUTF8(stream, ""), -1)
	lines[0] = strings.TrimPrefix(lines[0], "\ufeff")
	var data []string
	var id, kind string
	for _, line := range lines[:len(lines)-1] {
		name, content, _ := strings.Cut(line, ":")
		content = strings.TrimPrefix(content, " ")
		switch {
		case line == "":
			if text := strings.Join(data, "\n"); text != "" && (kind == "" || kind == "message") {
				messages = append(messages, text)
			}
			data, kind, lastID = nil, "", id
		case name == "data":
			data = append(data, content)
		case name == "event":
			kind = content
		case name == "id" && !strings.Contains(content, "\x00"):
			id = content
		}
	}
	return messages, lastID
}

func FuzzEvents(f *testing.F) {
	f.Add("\ufeffdata: a\r\ndata:  b\r\rid: 1\n: note\nevent: other\ndata: c\n\ndata\ndata\n\nid: 2\ndata: cut short\n")
	f.Add("id:7\nretry: 5\ndata:\n\nevent:message\ndata:" + strings.Repeat("x", 5000) + "\r\n\r\n")
	f.Fuzz(func(t *testing.T, stream string) {
		stream = strings.ToValidUTF8(stream, "")
		want, wantID := plainEvents(stream)
		for _, body := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			var events eventReader
			var got []string
			events.reset(body)
			for data, err := events.next(); err == nil; data, err = events.next() {
				got = append(got, string(data))
			}
			if !slices.Equal(got, want) || events.lastID != wantID {
				t.Fatalf("%q gave %q and the id %q, want %q and %q", stream, got, events.lastID, want, wantID)
			}
		}
	})
}
