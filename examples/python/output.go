package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Long output keeps its start and its end, where a traceback would be.
const (
	headSize = 32 << 10
	tailSize = 32 << 10
)

// An output collects what a process writes, in bounded memory.
type output struct {
	head, tail []byte
	total      int64
}

func (o *output) Write(p []byte) (int, error) {
	o.total += int64(len(p))
	n := min(len(p), headSize-len(o.head))
	o.head = append(o.head, p[:n]...)
	o.tail = append(o.tail, p[n:]...)
	o.tail = o.tail[max(0, len(o.tail)-tailSize):]
	return len(p), nil
}

func (o *output) String() string {
	var gap string
	if omitted := o.total - int64(len(o.head)+len(o.tail)); omitted > 0 {
		gap = fmt.Sprintf("\n[output truncated: %d bytes left out]\n", omitted)
	}
	return strings.ToValidUTF8(string(o.head)+gap+string(o.tail), "\ufffd")
}

// report makes a tool's result of a run. A failure is an error that also holds
// the output, which the model needs to find the fault.
func report(output string, failure error) (string, error) {
	if failure != nil {
		return "", errors.New(withNote(output, failure.Error()))
	}
	return cmp.Or(output, "[no output]"), nil
}

// withNote adds a line of the server's own to the output of a process.
func withNote(output, note string) string {
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return output + "[" + note + "]"
}

// A reply is the end of one run in a session.
type reply struct {
	output string
	failed bool
}

// A splitter cuts the output of a session into replies. Each ends in the marker
// and a status byte, as session.py describes.
type splitter struct {
	marker  []byte
	deliver func(reply)

	held    []byte // may be the start of a marker
	current output
}

func (s *splitter) Write(p []byte) (int, error) {
	s.held = append(s.held, p...)
	for {
		before, after, _ := bytes.Cut(s.held, s.marker)
		if len(after) == 0 {
			break
		}
		s.release(len(before))
		s.deliver(reply{output: s.current.String(), failed: after[0] != '0'})
		s.held, s.current = after[1:], output{}
	}
	s.release(max(0, len(s.held)-len(s.marker)))
	return len(p), nil
}

// rest returns the output since the last reply, once the process has ended.
func (s *splitter) rest() string {
	s.release(len(s.held))
	return s.current.String()
}

func (s *splitter) release(n int) {
	_, _ = s.current.Write(s.held[:n])
	s.held = s.held[n:]
}
