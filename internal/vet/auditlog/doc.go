// Package auditlog sums up audit logs. Its memory is bounded whatever they hold:
// totals are always exact, and a summary says so when a detail is not.
//
// # The format, version 1
//
// Each line is a JSON object. Later releases may add fields, and keep the meaning of these:
//
//	callgate    the format's version
//	time        when the request arrived
//	level, msg  WARN for an error or a failed store, else INFO; "tool call"
//	id          the call; its round trips share it
//	server, grant, session, tool
//	            who called what; the tool may be "(resource)", "(prompt)" or "(method)"
//	args        the names of the arguments
//	outcome     a callgate.Outcome
//	guard_ms    how long judging took, with any wait for approval
//
// These appear only when they apply:
//
//	resource             the URI, without its user, query, fragment and secrets
//	prompt, method       the name of the prompt, or of a method that the proxy does not know
//	preview              the request was a subscription or a completion
//	rule, cause          what refused the call, withheld its result or asked for approval, and why
//	held_by              the labels that were set when the policy refused or asked
//	retry_after_seconds  the wait of a limited call
//	approved             someone said yes
//	approver, comment    who answered, and what they said
//	charged, refunded    each with counter, kind, window, zone, scope, cost, and per, a hash that compares within one process
//	labels               the labels that the call set
//	redactions           how many parts of the result were replaced or removed
//	changed_by           the rules that redacted or cut the result
//	handler, handler_ms  a callgate.Ending, and how long the handler ran
//	policy, digest       the policy's name and a digest of its rules; several are joined with +
//	dry_run              the outcome is what would have been
//	failed_open          the store failed, and the call went on uncounted
//	args_omitted         how many names were left out
//
// Text is cut at 200 bytes, a cause or a comment at 500, names at 64, and lists at 32 elements.
// A record whose msg is [BadToken] or [Reset] is about no call.
package auditlog
