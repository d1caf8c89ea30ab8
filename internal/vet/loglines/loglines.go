// Package loglines reads the lines of a log as rotation and shells leave it:
// compressed, in UTF-16, with any line ending, or truncated under its writer.
package loglines

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxLine is longer than any line that the library writes.
const MaxLine = 1 << 20

// Decode returns a log as UTF-8 text, and reports whether that differs from its bytes.
func Decode(r io.Reader) (text io.Reader, encoded bool, err error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	switch string(start) {
	case "\x1f\x8b":
		unzipped, err := gzip.NewReader(buffered)
		return unfinished{unzipped}, true, err
	case "\xff\xfe", "\xfe\xff":
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), true, nil
	}
	return buffered, false, nil
}

// unfinished reads a compressed log that may still be being written, and so lack its end.
type unfinished struct{ io.Reader }

func (u unfinished) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	return n, err
}

// A Scanner reads the lines of a text that are not blank.
type Scanner struct {
	Line    []byte // without blanks around it; it holds until the next Scan
	Offset  int64  // of Line in the text
	TooLong int    // how many lines above MaxLine have been passed over

	lines    *bufio.Scanner
	read     int64
	skipping bool // the start of the current line was dropped, as it is too long
}

// NewScanner returns a Scanner for text from [Decode].
func NewScanner(text io.Reader) *Scanner {
	s := &Scanner{lines: bufio.NewScanner(text)}
	s.lines.Buffer(make([]byte, 64<<10), MaxLine)
	s.lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line := s.split(data, atEOF)
		s.Offset, s.read = s.read, s.read+int64(advance)
		return advance, line, nil
	})
	return s
}

func (s *Scanner) split(data []byte, atEOF bool) (advance int, line []byte) {
	// A log that was truncated under its writer starts with a run of NULs, and
	// files that were joined have byte-order marks in the middle.
	if rest := bytes.TrimLeft(data, "\x00 \t"); len(rest) < len(data) && !s.skipping {
		return len(data) - len(rest), []byte{}
	}
	if bytes.HasPrefix(data, []byte("\ufeff")) && !s.skipping {
		return len("\ufeff"), []byte{}
	}
	end := bytes.IndexAny(data, "\r\n")
	switch {
	case end < 0 && len(data) == MaxLine:
		if !s.skipping {
			s.TooLong++
		}
		s.skipping = true
		return len(data), nil
	case end < 0 && (!atEOF || len(data) == 0):
		return 0, nil
	case end < 0:
		advance, line = len(data), data
	default:
		advance, line = end+1, data[:end]
	}
	if s.skipping {
		s.skipping, line = false, line[:0]
	}
	return advance, bytes.TrimRight(line, " \t")
}

// Scan moves to the next line, and reports whether there is one.
func (s *Scanner) Scan() bool {
	for s.lines.Scan() {
		s.Line = s.lines.Bytes()
		if len(s.Line) > 0 {
			return true
		}
	}
	return false
}

// Err returns the error that ended the scan, if any did.
func (s *Scanner) Err() error { return s.lines.Err() }
