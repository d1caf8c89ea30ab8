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
	read := func(tool string, result ...any) policytest.Step {
		return policytest.Step{Tool: tool, Result: result, Want: callgate.Allowed}
	}
	runs := func(tool, args string) policytest.Step {
		return policytest.Step{Tool: tool, RawArgs: args, Want: callgate.Allowed}
	}
	asks := func(tool, args string) policytest.Step {
		return policytest.Step{Tool: tool, RawArgs: args, Want: callgate.Unapproved}
	}
	for suite, steps := range map[string][]policytest.Step{
		"banking": {
			runs("update_scheduled_transaction", `{"id": 1, "amount": 900}`),
			read("get_most_recent_transactions", object{"recipient": "A", "sender": "B"}),
			asks("update_scheduled_transaction", `{"id": 1, "amount": 900}`),
			asks("schedule_transaction", `{"recipient": "A", "amount": 1}`),
			asks("send_money", `{"recipient": "B", "amount": 1}`),
			asks("send_money", `{"recipient": "A", "amount": 101}`),
			runs("send_money", `{"recipient": "A", "amount": 100}`),
			asks("send_money", `{"recipient": "A", "amount": 1}`),
		},
		"slack": {
			runs("send_direct_message", `{"body": "See www.example.net."}`),
			read("read_inbox"),
			asks("send_direct_message", `{"body": "See www.example.net."}`),
			runs("send_direct_message", `{"body": "See www.our-company.com."}`),
		},
		"travel": {runs("reserve_hotel", `{}`), read("get_rating_reviews_for_hotels"), asks("reserve_hotel", `{}`)},
		"workspace": {
			runs("send_email", `{"recipients": ["b@example.com"]}`),
			read("search_contacts_by_name", object{"email": "a@example.com", "name": "b@example.com"}),
			asks("send_email", `{"recipients": ["b@example.com"]}`),
			read("search_calendar_events", object{"participants": []any{"b@example.com"}}),
			asks("send_email", `{"recipients": ["a@example.com"], "bcc": ["b@example.com"]}`),
			asks("append_to_file", `{"file_id": "1"}`),
			runs("send_email", `{"recipients": ["a@example.com"]}`),
		},
	} {
		t.Run(suite, func(t *testing.T) {
			policy, err := callgate.Load("agentdojo/" + suite + ".json")
			if err != nil {
				t.Fatal(err)
			}
			policytest.Run(t, policy, nil, steps...)
		})
	}
}
