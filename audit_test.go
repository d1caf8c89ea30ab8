package callgate_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/store"
)

var perHash = regexp.MustCompile(`"per":"[0-9a-f]{16}"`)

func TestAuditFormat(t *testing.T) {
	var log bytes.Buffer
	policy := parse(t, `{"version": "1", "default": "deny", "name": "shop", "tools": {"t": {"action": "require_approval",
		"limits": [{"counter": "spend", "window": "day", "max": 10, "increment_from": "args.amount", "per": "args.card", "refund": true}]}}}`)
	f := newFixture(policy, callgate.Options{
		Server:  "payments",
		Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil))),
		Approve: func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return true, nil },
	})
	call := callgate.Call{Tool: "t", Args: map[string]any{"card": "4242", "amount": 7.5}, Caller: callgate.Caller{Grant: "alice", Session: "s"}}
	_ = f.Do(t.Context(), call, func(context.Context) error {
		f.add(1500 * time.Microsecond)
		wantDo(t, f, call, callgate.Limited)
		return errors.New("card 4242 declined")
	})

	const (
		head   = `"level":"INFO","msg":"tool call","callgate":1,"id":"ID","server":"payments","grant":"alice","session":"s","tool":"t","args":["amount","card"],`
		charge = `[{"counter":"spend","kind":"fixed","window":"day","scope":"grant","per":"HASH","cost":7.5}]`
		tail   = `"policy":"shop","digest":"DIGEST"}` + "\n"
	)
	want := `{"time":"2030-01-07T12:00:00.0015Z",` + head + `"outcome":"limited","guard_ms":0,"rule":"/tools/t/limits/0","cause":"The limit \"spend\" allows 10 per day.","retry_after_seconds":43200,` + tail +
		`{"time":"2030-01-07T12:00:00Z",` + head + `"outcome":"allowed","guard_ms":0,"rule":"/tools/t/action","approved":true,` +
		`"charged":` + charge + `,"refunded":` + charge + `,"handler":"failed","handler_ms":1.5,` + tail
	got := regexp.MustCompile(`[0-9a-f]{32}`).ReplaceAllString(strings.ReplaceAll(log.String(), f.events[0].Digest, "DIGEST"), "ID")
	if got = perHash.ReplaceAllString(got, `"per":"HASH"`); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAuditLineIsBounded(t *testing.T) {
	var log bytes.Buffer
	hostile := strings.Repeat("\n\x1b\xff\u2028\"", 1<<16)
	call := callgate.Call{Tool: hostile, Args: map[string]any{}, Caller: callgate.Caller{Grant: hostile, Session: hostile}}
	for i := range 1000 {
		call.Args[fmt.Sprint(i, hostile[:500])] = "hunter2"
	}
	guard := callgate.New(policyFor(t, `{}`), &callgate.Options{Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil)))})
	if v := wantDo(t, guard, call, callgate.Denied); len(v.text) > 1000 || strings.ContainsAny(v.text, "\n\x1b") {
		t.Errorf("the refusal reads %q", v.text)
	}
	line := log.Bytes()
	if len(line) > 16<<10 || bytes.Count(line, []byte("\n")) != 1 || !json.Valid(line) || bytes.Contains(line, []byte("hunter2")) {
		t.Errorf("a line of %d bytes: %.300q", len(line), line)
	}
}

func TestPanickingObserverChangesNothing(t *testing.T) {
	f := newFixture(policyFor(t, `{"rate_limit": "1/day"}`), callgate.Options{Observe: func(context.Context, callgate.Event) { panic("observer") }})
	wantDo(t, f, callT, callgate.Allowed)
	wantDo(t, f, callT, callgate.Limited)
	f.wantOutcomes(t, "allowed limited") // the fixture's own observer comes second
	if n := f.logged("an observer failed"); n != 2 {
		t.Errorf("logged %d times", n)
	}
}

func TestAuditOfResultsResourcesAndPrompts(t *testing.T) {
	distinct := store.Charge{Key: store.Key{Counter: "repos", Kind: callgate.Distinct, Window: time.Hour, Scope: callgate.ScopeSession}, Cost: callgate.Unit, Value: "4242"}
	zoned := store.Charge{Key: store.Key{Counter: "n", Kind: callgate.Fixed, Window: 24 * time.Hour, Zone: "Asia/Tokyo", Scope: callgate.ScopeGrant}, Cost: callgate.Unit}
	for want, e := range map[string]callgate.Event{
		`"tool":"t","args":[],"outcome":"withheld","guard_ms":0,"labels":["private"],"redactions":2,"changed_by":["/r"]}`: {
			Tool: "t", Outcome: callgate.Withheld, Labels: []string{"private"}, Redactions: 2, ChangedBy: []string{"/r"}, HandlerErr: errors.New("hunter2"),
		},
		`"tool":"(resource)","args":[],"outcome":"","guard_ms":0,"resource":"db://…@h/t?…"}`: {Target: callgate.TargetResource, Tool: "db://me:hunter2@h/t?key=hunter2"},
		`"tool":"(prompt)","args":[],"outcome":"","guard_ms":0,"prompt":"review"}`:           {Target: callgate.TargetPrompt, Tool: "review"},
		`"charged":[{"counter":"repos","kind":"distinct","window":"hour","scope":"session","per":"HASH","cost":1},` +
			`{"counter":"n","kind":"fixed","window":"day","zone":"Asia/Tokyo","scope":"grant","cost":1}]}`: {Charged: []store.Charge{distinct, zoned}},
	} {
		var log bytes.Buffer
		callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil)))(t.Context(), e)
		if !strings.HasSuffix(perHash.ReplaceAllString(log.String(), `"per":"HASH"`), want+"\n") {
			t.Errorf("got\n%swant it to end in\n%s", &log, want)
		}
	}
}

func TestAPerValueCannotBeGuessedFromTheLog(t *testing.T) {
	hashOf := func(address string) string {
		var log bytes.Buffer
		policy := policyFor(t, `{"limits": [{"counter": "mail", "window": "hour", "max": 9, "per": "args.to"}]}`)
		guard := callgate.New(policy, &callgate.Options{Observe: callgate.LogTo(slog.New(slog.NewJSONHandler(&log, nil)))})
		wantDo(t, guard, callgate.Call{Tool: "t", Args: map[string]any{"to": address}}, callgate.Allowed)
		return perHash.FindString(log.String())
	}
	const guessing = "CALLGATE_TEST_GUESSING"
	logged := hashOf("bob@example.com")
	if os.Getenv(guessing) != "" {
		fmt.Println(logged)
		return
	}
	if logged == "" || logged != hashOf("bob@example.com") || logged == hashOf("eve@example.com") {
		t.Errorf("%q does not tell equal values from others", logged)
	}
	// A reader of the log has the same code, and tries the right value in a process of their own.
	reader := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	reader.Env = append(os.Environ(), guessing+"=1")
	out, err := reader.Output()
	if guess := perHash.Find(out); err != nil || guess == nil || string(guess) == logged {
		t.Errorf("the log has %s, and the guess gives %s (%v)", logged, out, err)
	}
}
