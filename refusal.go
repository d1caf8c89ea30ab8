package callgate

import (
	"fmt"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/jsonfile"
)

// A Refusal says why a call did not run. It is the error that [Guard.Do] returns.
type Refusal struct {
	Tool    string
	Outcome Outcome
	Rule    string
	Reason  string

	// RetryAfter is how long a Limited call must wait, rounded up to whole seconds.
	RetryAfter time.Duration

	cause error
}

// Error returns text that a model can act on: what was refused, why, and how
// long to wait. It is safe to send to the client.
func (r *Refusal) Error() string {
	tool, reason := jsonfile.Quote(r.Tool), sentence(r.Reason)
	switch r.Outcome {
	case Hidden:
		return fmt.Sprintf("tool %s not found", tool)
	case Limited:
		return fmt.Sprintf("The call to %s was not run: it is over a limit. %sRetry in %d s.", tool, reason, r.retrySeconds())
	case Unapproved:
		return fmt.Sprintf("The call to %s was not run: it was not approved. %sTell the user instead of retrying.", tool, reason)
	case Error:
		return fmt.Sprintf("The call to %s was not run: the server could not check it against its policy. Try again later.", tool)
	}
	return fmt.Sprintf("The call to %s was not run: the policy denied it. %sDo not retry it unchanged.", tool, reason)
}

// Unwrap returns what went wrong when the outcome is [Error]. That is not for the client's eyes.
func (r *Refusal) Unwrap() error { return r.cause }

// Meta returns the _meta of the tool result that carries the refusal.
func (r *Refusal) Meta() map[string]any {
	fields := map[string]any{"outcome": string(r.Outcome)}
	if r.Rule != "" {
		fields["rule"] = r.Rule
	}
	if r.Outcome == Limited {
		fields["retry_after_seconds"] = r.retrySeconds()
	}
	return map[string]any{"callgate/refusal": fields}
}

func (r *Refusal) retrySeconds() int64 { return int64(r.RetryAfter / time.Second) }

// sentence returns text ready for another sentence to follow it.
func sentence(text string) string {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return ""
	case strings.ContainsAny(text[len(text)-1:], ".!?"):
		return text + " "
	}
	return text + ". "
}
