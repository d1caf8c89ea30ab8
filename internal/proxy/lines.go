package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
)

const (
	maxMessage = 64 << 20 // bytes in a line, in either direction
	bufferSize = 64 << 10
)

var errTooLong = fmt.Errorf("a message may have at most %d MiB", maxMessage>>20)

// readLine returns the next line that is not blank, without a byte-order mark
// or the space around it. After errTooLong the rest of that line is still unread.
func readLine(r *bufio.Reader) ([]byte, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		if err == nil {
			part = part[:len(part)-1]
		}
		if len(line)+len(part) > maxMessage {
			if err == nil {
				_ = r.UnreadByte() // the newline, for skipLine
			}
			return nil, errTooLong
		}
		if line = append(line, part...); errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if line = bytes.Trim(bytes.TrimPrefix(line, []byte("\ufeff")), " \t\r"); len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func skipLine(r *bufio.Reader) {
	for {
		if _, err := r.ReadSlice('\n'); !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}

// lineBreaks are what valid JSON may hold and some servers end a line at. A
// carriage return can stand only between tokens, and the others only in strings.
var lineBreaks = [...]struct{ raw, harmless []byte }{
	{[]byte("\r"), []byte(" ")},
	{[]byte("\u0085"), []byte(`\u0085`)},
	{[]byte("\u2028"), []byte(`\u2028`)},
	{[]byte("\u2029"), []byte(`\u2029`)},
}

// unbreakable returns the same JSON value in a spelling that is one line to every reader.
func unbreakable(v value) value {
	for _, b := range lineBreaks {
		if bytes.Contains(v, b.raw) {
			v = bytes.ReplaceAll(v, b.raw, b.harmless)
		}
	}
	return v
}
