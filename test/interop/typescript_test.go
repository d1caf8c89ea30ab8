package interop

import (
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate/internal/test/testenv"
)

// A step is a call, and what the client must make of it.
type step struct {
	Tool   string          `json:"tool"`
	Answer json.RawMessage `json:"answer,omitempty"`

	// How long the user takes, and how long the client waits without progress, in milliseconds.
	Delay   int `json:"delay,omitempty"`
	Timeout int `json:"timeout,omitempty"`

	want refusal // the zero refusal: the handler ran
	text string  // a part of the refusal's text
}

type refusal struct {
	Outcome    string `json:"outcome"`
	Rule       string `json:"rule"`
	RetryAfter int    `json:"retry_after_seconds"`
}

// seen is the Seen of client.ts.
type seen struct {
	Questions []string
	Thrown    *struct {
		Code    int
		Message string
	}
	Result struct {
		IsError           bool
		Content           []struct{ Type, Text string }
		StructuredContent *runs
		Meta              struct {
			Refusal refusal `json:"callgate/refusal"`
		} `json:"_meta"`
	}
}

var (
	unapproved = refusal{Outcome: "unapproved", Rule: "/tools/approval*/action"}
	notFound   = refusal{Outcome: "not found"}
)

// script returns the calls to make. If the user is asked, they have answers.
func script(asked bool) []step {
	steps := []step{{Tool: "limited"}}
	for _, suffix := range []string{"", typed} {
		steps = append(steps,
			step{Tool: "denied" + suffix, want: refusal{"denied", "/tools/denied*/action", 0}, text: "Ask a DBA."},
			step{Tool: "limited" + suffix, want: refusal{"limited", "/tools/limited*/rate_limit", 60}, text: "Retry in 60 s."},
			step{Tool: "broken" + suffix, want: refusal{Outcome: "error"}, text: "could not check it"},
			step{Tool: "hidden" + suffix, want: notFound},
			step{Tool: "absent" + suffix, want: notFound},
		)
		approval := func(answer string, want refusal, text string) {
			steps = append(steps, step{Tool: "approval" + suffix, Answer: json.RawMessage(answer), want: want, text: text})
		}
		if asked {
			approval(`{"action": "accept", "content": {"approve": true}}`, refusal{}, "")
			approval(`{"action": "accept", "content": {"approve": false}}`, unapproved, "declined")
			approval(`{"action": "accept"}`, unapproved, `did not have "approve": true`)
			approval(`{"action": "decline"}`, unapproved, "declined")
			approval(`{"action": "cancel"}`, unapproved, "cancelled")
		} else {
			approval("", unapproved, "ask its user")
		}
		steps = append(steps, step{Tool: "allowed" + suffix}) // its count shows that no refused call ran
	}
	return steps
}

func TestTypeScriptClient(t *testing.T) {
	testenv.NPMFile(t, ".", "@modelcontextprotocol/sdk")
	client := testenv.Transpile(t, ".", "client.ts")
	for _, s := range servers {
		for name, elicits := range map[string]bool{"elicitation": true, "no-elicitation": false} {
			t.Run(s.name+"/"+name, func(t *testing.T) {
				t.Parallel()
				steps := script(elicits && s.canAsk)
				tools, calls := runClient(t, client, s.start(t), elicits, steps)
				checkList(t, tools)
				checkCalls(t, steps, calls)
			})
		}
	}
}

var slowUser = flag.Bool("slow-user", false, "also test a user who takes longer to answer than the client waits, which takes half a minute")

func TestTypeScriptClientWaitsForASlowUser(t *testing.T) {
	if !*slowUser {
		t.Skip("use -slow-user")
	}
	testenv.NPMFile(t, ".", "@modelcontextprotocol/sdk")
	client := testenv.Transpile(t, ".", "client.ts")
	var running sync.WaitGroup
	for _, s := range servers {
		if s.canAsk {
			running.Go(func() {
				t.Run(s.name, func(t *testing.T) {
					steps := []step{{Tool: "approval", Answer: json.RawMessage(`{"action": "accept", "content": {"approve": true}}`), Delay: 25_000, Timeout: 20_000}}
					_, calls := runClient(t, client, s.start(t), true, steps)
					checkCalls(t, steps, calls)
				})
			})
		}
	}
	running.Wait()
}

func runClient(t *testing.T, client string, at endpoint, elicits bool, steps []step) (tools map[string]bool, calls []seen) {
	plan, err := json.Marshal(map[string]any{"endpoint": at, "elicits": elicits, "calls": steps})
	if err != nil {
		t.Fatal(err)
	}
	cmd := node(t, "--input-type=module", "--eval", client)
	cmd.Stdin = bytes.NewReader(plan)
	var report struct {
		Tools map[string]bool
		Calls []seen
	}
	text := output(t, cmd)
	if json.Unmarshal(text, &report) != nil || len(report.Calls) != len(steps) {
		t.Fatalf("the client's report is not one of %d calls: %s", len(steps), text)
	}
	return report.Tools, report.Calls
}

func checkList(t *testing.T, got map[string]bool) {
	want := map[string]bool{}
	for _, name := range toolNames {
		if name != "hidden" {
			want[name], want[name+typed] = false, true
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("tools, and whether they have an output schema:\ngot  %v\nwant %v", got, want)
	}
}

func checkCalls(t *testing.T, steps []step, calls []seen) {
	var ran int64
	missing := map[string]bool{} // how tools that are not found were answered, without their names
	for i, step := range steps {
		got, result := calls[i], calls[i].Result
		fail := func(want string) {
			text, _ := json.Marshal(got)
			t.Errorf("%s %s: want %s, got %s", step.Tool, step.Answer, want, text)
		}
		if len(step.Answer) == 0 && len(got.Questions) > 0 {
			fail("no question")
		} else if len(step.Answer) > 0 && (len(got.Questions) != 1 || !strings.Contains(got.Questions[0], "It moves money.")) {
			fail("one question with the rule's reason")
		}
		switch {
		case step.want == notFound:
			if got.Thrown == nil || got.Thrown.Code != mcp.INVALID_PARAMS {
				fail("the protocol's error for a missing tool")
				continue
			}
			missing[strings.ReplaceAll(got.Thrown.Message, step.Tool, "NAME")] = true
		case got.Thrown != nil:
			fail("a result")
		case result.Meta.Refusal != step.want:
			fail("the outcome " + step.want.Outcome + " by the rule " + step.want.Rule)
		case step.want == refusal{}:
			ran++
			if result.IsError || result.StructuredContent == nil || result.StructuredContent.Runs != ran {
				fail("that this handler ran once, and none for a refused call")
			}
		case !result.IsError || result.StructuredContent != nil:
			fail("isError and no structured content")
		case len(result.Content) != 1 || !strings.Contains(result.Content[0].Text, step.text):
			fail("one text block with: " + step.text)
		}
	}
	if len(missing) > 1 {
		t.Errorf("a hidden tool is not answered like an absent one: %v", missing)
	}
}
