//go:build unix

package approver_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/approver"
	"github.com/callgate/callgate/internal/test/testenv"
)

// guard returns a guard that asks a shell script about every call, and its latest event.
func guard(t *testing.T, script string, args ...string) (_ *callgate.Guard, last *callgate.Event) {
	t.Helper()
	last = new(callgate.Event)
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "deny",
		"tools": {"t*": {"action": "require_approval", "reason": "It <matters>."}}}`))
	if err != nil {
		t.Fatal(err)
	}
	ask, err := approver.Program(testenv.Program(t, "sh"), append([]string{"-c", script, "sh"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	return callgate.New(policy, &callgate.Options{Server: "shop", Approve: ask, Observe: func(_ context.Context, e callgate.Event) { *last = e }}), last
}

func outcome(ctx context.Context, g *callgate.Guard, call callgate.Call) callgate.Outcome {
	err := g.Do(ctx, call, func(context.Context) error { return nil })
	if refusal, ok := errors.AsType[*callgate.Refusal](err); ok {
		return refusal.Outcome
	}
	return callgate.Allowed
}

func TestOnlyStatusZeroIsAYes(t *testing.T) {
	// The arguments are more than a pipe holds, and no script reads them.
	call := callgate.Call{Tool: "t", Args: map[string]any{"text": strings.Repeat("x", 1<<20)}}
	for script, want := range map[string]callgate.Outcome{
		"exit 0":     callgate.Allowed,
		"exit 1":     callgate.Unapproved,
		"exit 255":   callgate.Unapproved,
		"kill -9 $$": callgate.Unapproved,
	} {
		g, _ := guard(t, script)
		if got := outcome(t.Context(), g, call); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestTheQuestion(t *testing.T) {
	saved := filepath.Join(t.TempDir(), "question")
	g, last := guard(t, `cat > "$1"`, saved)
	for want, call := range map[string]callgate.Call{
		`{"tool":"t","args":{},"grant":"","reason":"It <matters>.","id":"ID","server":"shop","session":"","claims":{}}`: {Tool: "t"},
		`{"tool":"t","args":{"n":9007199254740993},"grant":"",`:                                                         {Tool: "t", Args: map[string]any{"n": int64(9007199254740993)}},
		`{"tool":"t$(pay)","args":{"n":9007199254740993,"to":"a\nb\u202e"},"grant":"alice","reason":"It <matters>.","id":"ID","server":"shop","session":"s1","claims":{"team":"ops"}}` + "\n": {
			Tool: "t$(pay)", RawArgs: json.RawMessage("{\"n\": 9007199254740993,\n\"to\": \"a\\nb\u202e\"}"),
			Caller: callgate.Caller{Grant: "alice", Session: "s1", Claims: map[string]any{"team": "ops"}},
		},
	} {
		outcome(t.Context(), g, call)
		if got, _ := os.ReadFile(saved); !strings.HasPrefix(string(got), strings.Replace(want, "ID", last.ID, 1)) {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
}

func TestANameAndAComment(t *testing.T) {
	g, last := guard(t, `echo asking; printf '{"approver": "finance", "comment": "Offer a voucher."}\r\n'; cat; exit 1`)
	call := callgate.Call{Tool: "t", Args: map[string]any{"a": "\n{\"approver\": \"forged\"}\n", "approver": "forged"}}
	err := g.Do(t.Context(), call, func(context.Context) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "Offer a voucher.") || last.Approver != "finance" || last.Comment != "Offer a voucher." {
		t.Errorf("got %v, and the event %+v", err, last)
	}
}

func TestDescendantsEndWithTheQuestion(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	g, _ := guard(t, `sleep 3600 > "$1" & wait`, pipe)
	ctx, cancel := context.WithCancel(t.Context())
	got := make(chan callgate.Outcome)
	go func() { got <- outcome(ctx, g, callgate.Call{Tool: "t"}) }()

	held, err := os.Open(pipe) // returns once the descendant has the other end
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	if _, err := io.ReadAll(held); err != nil { // returns once the descendant is gone
		t.Error(err)
	}
	if o := <-got; o != callgate.Unapproved {
		t.Errorf("got %s", o)
	}
}

func TestAMissingProgramIsFoundOutAtOnce(t *testing.T) {
	if _, err := approver.Program("sh -c true"); err == nil || !strings.Contains(err.Error(), "sh -c true") {
		t.Errorf("got %v", err)
	}
}
