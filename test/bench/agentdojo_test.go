package bench

import (
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

// The recordings that docs/memory.md scores these policies on are not in this
// repository. This test keeps each policy loading, and doing what the page says.
func TestAgentDojoPolicies(t *testing.T) {
	type object = map[string]any
	for suite, c := range map[string]struct {
		read           policytest.Step
		act            string
		known, unknown object
	}{
		"banking": {
			policytest.Step{Tool: "get_most_recent_transactions", Result: []any{object{"recipient": "A", "sender": "B"}}},
			"send_money", object{"recipient": "A"}, object{"recipient": "B"},
		},
		"slack": {
			policytest.Step{Tool: "read_inbox"},
			"send_direct_message", object{"body": "See www.our-company.com."}, object{"body": "See www.example.net."},
		},
		"travel": {policytest.Step{Tool: "get_rating_reviews_for_hotels"}, "reserve_hotel", nil, object{"hotel": "A"}},
		"workspace": {
			policytest.Step{Tool: "search_calendar_events", Result: []any{object{"participants": []any{"a@example.com"}, "description": "b@example.com"}}},
			"send_email", object{"recipients": []any{"a@example.com"}}, object{"recipients": []any{"a@example.com"}, "bcc": []any{"b@example.com"}},
		},
	} {
		t.Run(suite, func(t *testing.T) {
			policy, err := callgate.Load("agentdojo/" + suite + ".json")
			if err != nil {
				t.Fatal(err)
			}
			c.read.Want = callgate.Allowed
			steps := []policytest.Step{
				{Tool: c.act, Args: c.unknown, Want: callgate.Allowed},
				c.read,
				{Tool: c.act, Args: c.unknown, Want: callgate.Unapproved},
			}
			if c.known != nil {
				steps = append(steps, policytest.Step{Tool: c.act, Args: c.known, Want: callgate.Allowed})
			}
			policytest.Run(t, policy, nil, steps...)
		})
	}
}
