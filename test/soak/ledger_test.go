package soak

import (
	"testing"
	"time"

	"github.com/callgate/callgate"
)

// checkLimits holds the calls that ran against each limit's promise, with none of the library's arithmetic.
func checkLimits(t *testing.T, calls []call) {
	type grantDay struct {
		grant int
		day   time.Time
	}
	var (
		minutes         = map[time.Time]int{}
		spent           = map[grantDay]int{}
		searches, polls = map[int][]time.Time{}, map[int][]time.Time{}
	)
	for i, c := range calls {
		if c.ran != (c.outcome == callgate.Allowed) {
			t.Fatalf("call %d: the outcome and the handler disagree: %+v", i, c)
		}
		if !c.ran {
			continue
		}
		minute, day := c.at.Truncate(time.Minute), grantDay{c.grant, c.at.Truncate(24 * time.Hour)}
		minutes[minute]++
		over := minutes[minute] > maxCalls
		switch {
		case c.tool == "charge" && !c.fails:
			spent[day] += c.amount
			over = over || spent[day] > maxSpend
		case c.tool == "search":
			earlier := searches[c.grant]
			over = over || len(earlier) >= maxSearches && c.at.Sub(earlier[len(earlier)-maxSearches]) < time.Minute
			searches[c.grant] = append(earlier, c.at)
		case c.tool == "poll":
			polls[c.grant] = append(polls[c.grant], c.at)
			for j, since := range polls[c.grant] {
				over = over || len(polls[c.grant])-j > pollBurst+int(c.at.Sub(since)/pollGap)
			}
		}
		if over {
			t.Fatalf("call %d went over a limit: %+v", i, c)
		}
	}
}

// checkPressure makes sure that the load met every limit, and that the guard did not simply refuse.
func checkPressure(t *testing.T, calls []call) {
	outcomes, refusals, grants := map[callgate.Outcome]int{}, map[string]int{}, map[int]bool{}
	for _, c := range calls {
		outcomes[c.outcome]++
		grants[c.grant] = true
		if c.outcome == callgate.Limited {
			refusals[c.rule]++
		}
	}
	t.Logf("%d calls from %d grants: %v, limited by %v", len(calls), len(grants), outcomes, refusals)
	for _, name := range ruleNames {
		if refusals[name] == 0 {
			t.Errorf("the limit %q refused no call", name)
		}
	}
	if allowed := outcomes[callgate.Allowed]; allowed < len(calls)/4 {
		t.Errorf("only %d calls were allowed", allowed)
	}
}

func count(calls []call, outcome callgate.Outcome) (n int) {
	for _, c := range calls {
		if c.outcome == outcome {
			n++
		}
	}
	return n
}
