package auditlog

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// playAudited has real guards log a morning's calls. The fixture is what this wrote in version 1 of the format.
func playAudited(t *testing.T, log io.Writer) {
	t.Helper()
	policy, err := callgate.Parse("policy.json", []byte(`{"version": "1", "default": "deny", "hide": ["drop_table"], "tools": {
		"run_python": {"rate_limit": {"max": 3, "window": "minute", "kind": "fixed"}},
		"refund": {"action": "require_approval"}
	}}`))
	if err != nil {
		t.Fatal(err)
	}
	now := noon
	options := callgate.Options{Server: "shop", Now: func() time.Time { return now }, Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(log, nil)))}
	guard := callgate.New(policy, &options)
	call := func(grant, tool, state string) string {
		now = now.Add(10 * time.Second)
		call := callgate.Call{Tool: tool, Caller: callgate.Caller{Grant: grant}}
		req := adapter.Request{AskInReply: true, State: state}
		if state != "" {
			req.Answer = &adapter.Answer{Action: "accept", Content: map[string]any{"approve": true}}
		}
		reply, _ := guard.Serve(t.Context(), call, req, func(context.Context, adapter.Admission) adapter.Result { return adapter.Result{} })
		return reply.State
	}

	for range 5 {
		call("alice", "run_python", "")
	}
	call("bob", "run_python", "")
	call("bob", "refund", call("bob", "refund", "")) // asked, and answered
	now = now.Add(5 * time.Minute)
	call("alice", "refund", "") // asked, and never answered
	call("", "drop_table", "")
	call("", "made_up", "")

	options.DryRun = true
	guard = callgate.New(policy, &options)
	call("alice", "drop_table", "")
}

func TestReadsWhatLogToWrites(t *testing.T) {
	fixture, err := os.ReadFile("testdata/audit-v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	got := read(t, string(fixture))
	if text := got.Text(false, 20); text != wantText {
		t.Errorf("got\n%s\nwant\n%s", text, wantText)
	}
	if got.Enforced.PendingRounds != 2 {
		t.Errorf("got %d pending rounds, want 2", got.Enforced.PendingRounds)
	}

	var live bytes.Buffer
	playAudited(t, &live)
	today := read(t, live.String())
	if text := today.Text(false, 20); len(today.Enforced.Causes) != 3 || !strings.Contains(text, "\nCAUSE ") {
		t.Errorf("want the causes of the denied, the hidden and the limited calls in\n%s", text)
	}
	today.Enforced.Causes, today.DryRun.Causes = got.Enforced.Causes, got.DryRun.Causes // the fixture is older than they are
	if !reflect.DeepEqual(today, got) {
		text, _ := termtext.JSON(today)
		t.Errorf("today's log reads otherwise than the fixture:\n%s", text)
	}
}

const wantText = `10 calls from 2030-01-07 12:00:10 to 2030-01-07 12:06:50 UTC
5 allowed, 1 denied, 1 hidden, 2 limited, 1 pending
Of all these, 1 approved on request

TOOL        CALLS  ALLOWED  DENIED  HIDDEN  LIMITED  PENDING  PEAK/MIN  AT
run_python  6      4        0       0       2        0        5         2030-01-07 12:00
refund      2      1        0       0       0        1        1         2030-01-07 12:01
drop_table  1      0        0       1       0        0        1         2030-01-07 12:06
made_up     1      0        1       0       0        0        1         2030-01-07 12:06

GRANT        CALLS  ALLOWED  DENIED  HIDDEN  LIMITED  PENDING
alice        6      3        0       0       2        1
(anonymous)  2      0        1       1       0        0
bob          2      2        0       0       0        0

RULE                          CALLS  ALLOWED  DENIED  HIDDEN  LIMITED  PENDING
/tools/refund/action          2      1        0       0       0        1
/tools/run_python/rate_limit  2      0        0       0       2        0
/default                      1      0        1       0       0        0
/hide/0                       1      0        0       1       0        0

EACH MINUTE       CALLS  # allowed, x other
2030-01-07 12:00  5      ###xx
2030-01-07 12:01  2      ##
...               0
2030-01-07 12:06  3      xxx

DRY RUN: what would have happened; these calls were not held to the policy

1 call from 2030-01-07 12:07:00 to 2030-01-07 12:07:00 UTC
1 hidden

TOOL        CALLS  HIDDEN  PEAK/MIN  AT
drop_table  1      1       1         2030-01-07 12:07

GRANT  CALLS  HIDDEN
alice  1      1

RULE     CALLS  HIDDEN
/hide/0  1      1

EACH MINUTE       CALLS  # allowed, x other
2030-01-07 12:07  1      x
`
