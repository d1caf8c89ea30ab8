package report

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is many times the longest record that the library writes.
const maxLine = 1 << 20

// eachLine calls f with each line of a log. Of a line above maxLine, f hears only that it is too long.
func eachLine(r io.Reader, f func(line []byte, tooLong bool)) error {
	text, err := decode(r)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	skipping := false
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		// A log that was truncated under its writer starts with a run of NULs, then a record.
		if rest := bytes.TrimLeft(data, "\x00"); len(rest) < len(data) && !skipping {
			return len(data) - len(rest), []byte{}, nil
		}
		switch end := bytes.IndexAny(data, "\r\n"); {
		case end >= 0:
			return end + 1, data[:end], nil
		case len(data) == maxLine:
			skipping = true
			return len(data), nil, nil
		case atEOF && len(data) > 0:
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	for lines.Scan() {
		f(lines.Bytes(), skipping)
		skipping = false
	}
	if skipping {
		f(nil, true)
	}
	// A compressed log that is still being written ends like this.
	if err := lines.Err(); !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return nil
}

// decode undoes what log rotation and PowerShell's ">" do to a log.
func decode(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, err := buffered.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var utf16 encoding.Encoding
	switch string(start) {
	case "\x1f\x8b":
		return gzip.NewReader(buffered)
	case "\xff\xfe", "\xfe\xff", "{\x00":
		utf16 = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case "\x00{":
		utf16 = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	default:
		return buffered, nil
	}
	return transform.NewReader(buffered, utf16.NewDecoder()), nil
}
