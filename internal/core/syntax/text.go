// Package syntax reads JSON as people save it (byte-order marks, UTF-16,
// comments, trailing commas) and reports each fault with its place.
package syntax

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Bounds on a file, checked before it is parsed.
const (
	MaxSize  = 8 << 20
	MaxDepth = 64
)

// Read returns a file's bytes. It stops just past [MaxSize], which [Parse] then refuses.
func Read(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

// Parse returns the root value of src. The name is for errors.
func Parse(name string, src []byte) (Node, error) {
	f := &file{name: name}
	if len(src) > MaxSize {
		return Node{}, f.errorAt(0, "the file is larger than 8 MiB")
	}
	// hujson wants a final line comment to end in a newline.
	f.text = append(Text(src), '\n')
	if at := firstInvalidUTF8(f.text); at >= 0 {
		return Node{}, f.errorAt(at, "the text is not valid UTF-8; save the file as UTF-8")
	}
	if len(bytes.TrimSpace(f.text)) == 0 {
		return Node{}, f.errorAt(0, "the file is empty")
	}
	if at := tooDeepAt(f.text); at >= 0 {
		return Node{}, f.errorAt(at, fmt.Sprintf("nested deeper than %d levels", MaxDepth))
	}
	root, err := hujson.Parse(f.text)
	if err != nil {
		return Node{}, f.syntaxError(err)
	}
	return Node{file: f, value: &root, label: "the document"}, nil
}

// Standard returns src as plain JSON, with each value on the line where it stood.
func Standard(name string, src []byte) ([]byte, error) {
	root, err := Parse(name, src)
	if err != nil {
		return nil, err
	}
	root.value.Standardize()
	return root.value.Pack(), nil
}

// Text returns a copy of src in UTF-8, without a byte-order mark, with lines that end in LF.
func Text(src []byte) []byte {
	src, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), src) // it replaces what it cannot decode, so it never fails
	if !bytes.Contains(src, []byte("\r")) {
		return src
	}
	src = bytes.ReplaceAll(src, []byte("\r\n"), []byte("\n"))
	// A lone CR ends a line in an editor, so it must end a comment here.
	return bytes.ReplaceAll(src, []byte("\r"), []byte("\n"))
}

func firstInvalidUTF8(text []byte) int {
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return at
		}
		at += size
	}
	return -1
}

// tooDeepAt returns the offset at which nesting passes MaxDepth, or -1.
// hujson recurses without a bound.
func tooDeepAt(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch rest := text[i:]; {
		case rest[0] == '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			i += bytes.IndexByte(rest, '\n')
		case bytes.HasPrefix(rest, []byte("/*")):
			end := bytes.Index(rest[2:], []byte("*/"))
			if end < 0 {
				return -1
			}
			i += end + 3
		case rest[0] == '{', rest[0] == '[':
			if depth++; depth > MaxDepth {
				return i
			}
		case rest[0] == '}', rest[0] == ']':
			depth--
		}
	}
	return -1
}

var (
	hujsonPlace = regexp.MustCompile(`^hujson: line (\d+), column (\d+): `)
	yamlStart   = regexp.MustCompile(`\A(\s*#.*\n)*\s*(---|["']?[\w$]+["']?:\s)`)
)

// syntaxError restates hujson's error, naming the likely cause where there is a common one.
func (f *file) syntaxError(err error) error {
	at, message := 0, err.Error()
	if m := hujsonPlace.FindStringSubmatch(message); m != nil {
		line, _ := strconv.Atoi(m[1])
		column, _ := strconv.Atoi(m[2])
		at, message = min(f.lineStarts()[line-1]+column-1, len(f.text)-1), message[len(m[0]):]
	}
	found, _ := utf8.DecodeRune(f.text[at:])
	lineEnd := at + bytes.IndexByte(f.text[at:], '\n')
	lineStart := bytes.LastIndexByte(f.text[:at], '\n') + 1
	line := f.text[lineStart:lineEnd]
	switch {
	case bytes.IndexByte(f.text, 0) >= 0:
		message = "the text has a NUL byte, as UTF-16 without a byte-order mark does; save the file as UTF-8"
	case yamlStart.Match(f.text):
		at, message = 0, "this looks like YAML; the file must be JSON"
	case bytes.ContainsAny(line, "“”„‘’"):
		message = `curly quotes are not JSON; use straight quotes (")`
	case found == '\'':
		message = `single quotes are not JSON; use double quotes (")`
	case found == '\u00a0':
		message = "a no-break space is not JSON; use a plain space"
	case errors.Is(err, io.ErrUnexpectedEOF):
		message = "the file ends too early; a quote, bracket or comment is not closed"
	default:
		quoted := Quote(message)
		message = "invalid JSON: " + strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
	}
	return f.errorAt(at, message)
}
