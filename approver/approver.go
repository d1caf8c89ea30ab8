// Package approver asks a program whether a call may run, for clients that cannot
// ask their user, or that are not trusted to.
package approver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/process/proctree"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// Program returns a function for [callgate.Options.Approve] that runs a program for
// each question, never through a shell. It fails if there is no such program.
//
// The program gets one line of JSON on its stdin, with "tool", "args", "grant", "reason",
// "id", "server", "session" and "claims", and for a resource or a prompt also "target".
// Only exit status 0 is a yes. To say who answered and why, it may print a line such as
//
//	{"approver": "finance", "comment": "Offer a voucher instead."}
//
// which goes to [callgate.NoteApprover]. All that it prints also goes to this process's
// stderr. When it exits, or when the time for an answer is up, the processes that it
// started are ended with it.
//
// If the program asks a person, also set [callgate.Options.PromptsPerMinute].
func Program(name string, args ...string) (func(context.Context, callgate.Call, callgate.Decision) (bool, error), error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return nil, err
	}
	args = slices.Clone(args)
	return func(ctx context.Context, call callgate.Call, d callgate.Decision) (bool, error) {
		line, err := encodeQuestion(callgate.CallID(ctx), call, d)
		if err != nil {
			return false, fmt.Errorf("encoding the question: %w", err)
		}
		cmd := exec.CommandContext(ctx, path, args...)
		var printed output
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(line), &printed, os.Stderr
		tree, err := proctree.Start(cmd)
		if err != nil {
			return false, err
		}
		err = tree.Wait()
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case cmd.ProcessState == nil:
			return false, err
		}
		for line := range bytes.Lines(printed) {
			var note struct{ Approver, Comment string }
			if json.Unmarshal(line, &note) == nil && note.Approver+note.Comment != "" {
				callgate.NoteApprover(ctx, note.Approver, note.Comment)
			}
		}
		return cmd.ProcessState.Success(), nil
	}, nil
}

// An output keeps the end of what a program prints.
type output []byte

const maxOutput = 64 << 10

func (o *output) Write(p []byte) (int, error) {
	_, _ = os.Stderr.Write(p) // not to stdout, which in a stdio server carries the protocol
	*o = append((*o)[max(0, len(*o)-maxOutput):], p...)
	return len(p), nil
}

type question struct {
	Tool    string          `json:"tool"`
	Args    any             `json:"args"`
	Grant   string          `json:"grant"`
	Reason  string          `json:"reason"`
	Target  callgate.Target `json:"target,omitempty"`
	ID      string          `json:"id"`
	Server  string          `json:"server"`
	Session string          `json:"session"`
	Claims  map[string]any  `json:"claims"`
}

// encodeQuestion escapes invisible characters, so that a program may show the line as it is.
func encodeQuestion(id string, call callgate.Call, d callgate.Decision) ([]byte, error) {
	q := question{call.Tool, call.Args, call.Caller.Grant, d.Reason, call.Target, id, call.Server, call.Caller.Session, call.Caller.Claims}
	switch {
	case len(call.Args) == 0:
		q.Args = struct{}{}
	case len(call.RawArgs) > 0:
		q.Args = call.RawArgs // Args has large integers rounded
	}
	if q.Claims == nil {
		q.Claims = map[string]any{}
	}
	return termtext.JSONLine(q)
}
