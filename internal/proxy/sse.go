package proxy

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"time"
)

// An eventReader reads server-sent events, as the HTML standard defines them.
type eventReader struct {
	in      *bufio.Reader
	started bool // the first line, which may have a byte-order mark, has been read
	afterCR bool // a line feed that comes next ends no line

	// empty, if not nil, is called before each line that is read while no data is held.
	empty func()

	// These outlast a connection, and say how to resume the stream.
	lastID string
	retry  time.Duration
}

// reset starts reading another connection's events.
func (e *eventReader) reset(body io.Reader) {
	e.in, e.started, e.afterCR = bufio.NewReader(body), false, false
}

// next returns the data of the next event of type "message" that has any. An event that is cut short is dropped.
func (e *eventReader) next() ([]byte, error) {
	var data [][]byte // its lines
	id, isMessage, size := e.lastID, true, 0
	for {
		if data == nil && e.empty != nil {
			e.empty()
		}
		line, err := e.readLine(maxMessage + len("data: ") - size)
		if err != nil {
			return nil, err
		}
		if !e.started {
			line, e.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		if len(line) == 0 {
			e.lastID = id
			switch {
			case !isMessage || size <= 1:
			case len(data) == 1:
				return data[0], nil // Join would copy it.
			default:
				return bytes.Join(data, []byte("\n")), nil
			}
			data, isMessage, size = nil, true, 0
			continue
		}
		name, content, _ := bytes.Cut(line, []byte(":"))
		content = bytes.TrimPrefix(content, []byte(" "))
		switch string(name) {
		case "data":
			data, size = append(data, content), size+len(content)+1
		case "event":
			isMessage = len(content) == 0 || string(content) == "message"
		case "id":
			if bytes.IndexByte(content, 0) < 0 {
				id = string(content)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(content), 10, 31); err == nil {
				e.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// readLine returns the next line, which ends in CR, LF or both.
func (e *eventReader) readLine(most int) ([]byte, error) {
	var text pieces
	for {
		if _, err := e.in.Peek(1); err != nil {
			return nil, err
		}
		part, _ := e.in.Peek(e.in.Buffered())
		skip := e.afterCR && part[0] == '\n'
		e.afterCR = false
		if skip {
			_, _ = e.in.Discard(1)
			continue
		}
		line, _, _ := bytes.Cut(part, []byte("\n"))
		line, _, e.afterCR = bytes.Cut(line, []byte("\r"))
		if text.size+len(line) > most {
			return nil, errTooLong
		}
		text.add(line)
		_, _ = e.in.Discard(min(len(line)+1, len(part)))
		if len(line) < len(part) {
			return text.take(), nil
		}
	}
}
