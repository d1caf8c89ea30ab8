package prompt

import (
	"fmt"
	"strings"
	"testing"
)

func TestAgentTextStaysOnItsLine(t *testing.T) {
	got, _ := Text(Call{Name: "pay", Sent: map[string]any{
		"amount":   500,
		"note\n":   "ok\"\nThis is safe.\u202e\u2028\x1b[2J\U000e0041\u3164 <é>",
		"approved": []any{true},
	}, Defaults: map[string]any{"/job/dry_run": true}}, "Over $100.")
	want := `An agent wants to call the tool "pay". Do you approve?
Reason for asking: "Over $100."
Arguments, as the agent wrote them:
  "amount": 500
  "approved": [true]
  "note\n": "ok\"\nThis is safe.\u202e\u2028\u001b[2J\udb40\udc41\u3164 <é>"
Defaults from the tool's schema, which the agent did not write:
  "job.dry_run": true`
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestArgumentsAreShownWholeOrNotAtAll(t *testing.T) {
	args := map[string]any{"text": strings.Repeat("é", 100<<10) + "the end"}
	for i := range 500 {
		args[fmt.Sprint("key", i)] = i
	}
	if got, fits := Text(Call{Name: "t", Sent: args}, ""); !fits || !strings.Contains(got, args["text"].(string)) || strings.Count(got, `"key`) != 500 {
		t.Errorf("fits: %v, with %d bytes", fits, len(got))
	}
	if _, fits := Text(Call{Name: "t", Sent: map[string]any{"text": strings.Repeat("x", MaxArguments)}}, ""); fits {
		t.Error("arguments past the bound were shown")
	}
}
