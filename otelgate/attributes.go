package otelgate

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/callgate/callgate"
)

// From the MCP conventions.
const (
	toolKey    attribute.Key = "gen_ai.tool.name"
	sessionKey attribute.Key = "mcp.session.id"
	errorKey   attribute.Key = "error.type"

	other = "_OTHER"
)

var toolsCall = attribute.String("mcp.method.name", "tools/call")

// The conventions have nothing for a policy's decisions.
const (
	serverKey     attribute.Key = "callgate.server"
	outcomeKey    attribute.Key = "callgate.outcome"
	ruleKey       attribute.Key = "callgate.rule"
	approvedKey   attribute.Key = "callgate.approved"
	failedOpenKey attribute.Key = "callgate.failed_open"
	dryRunKey     attribute.Key = "callgate.dry_run"

	counterKey attribute.Key = "callgate.counter.name"
	kindKey    attribute.Key = "callgate.counter.kind"
	windowKey  attribute.Key = "callgate.counter.window"
	scopeKey   attribute.Key = "callgate.counter.scope"
)

// errorType says how the request failed for its client, or "" if it did not.
func errorType(e *callgate.Event) string {
	switch {
	case e.Ending == callgate.Succeeded, e.Ending == callgate.NeedsInput:
		return ""
	case e.Ending == callgate.Interrupted, e.Ending == callgate.Panicked:
		return string(e.Ending)
	case e.Ending == callgate.Failed:
		return "tool_error"
	case e.Outcome == callgate.Pending:
		return ""
	case e.Outcome == callgate.Hidden:
		return "-32602" // the JSON-RPC code, as for a tool that does not exist
	}
	return "tool_error" // a refusal is a result with isError
}

// annotate adds the event to the request's span, if there is one.
func annotate(ctx context.Context, e *callgate.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs := []attribute.KeyValue{toolsCall, toolKey.String(clip(e.Tool))}
	addIf := func(present bool, attr attribute.KeyValue) {
		if present {
			attrs = append(attrs, attr)
		}
	}
	// A dry guard may share the span with an enforced one, and must not write over it.
	prefix := attribute.Key("callgate.")
	if e.DryRun {
		prefix = "callgate.dry_run."
	} else {
		kind := errorType(e)
		addIf(kind != "", errorKey.String(kind))
	}
	addIf(e.Session != "", sessionKey.String(clip(e.Session)))
	attrs = append(attrs, (prefix + "id").String(e.ID), (prefix + "outcome").String(string(e.Outcome)))
	addIf(e.Server != "", (prefix + "server").String(e.Server))
	addIf(e.Grant != "", (prefix + "grant").String(clip(e.Grant)))
	addIf(e.Rule != "", (prefix + "rule").String(clip(e.Rule)))
	addIf(e.RetryAfter > 0, (prefix + "retry_after_seconds").Int64(int64(e.RetryAfter/time.Second)))
	addIf(e.Approved, (prefix + "approved").Bool(true))
	addIf(e.FailedOpen, (prefix + "failed_open").Bool(true))
	addIf(e.Policy != "", (prefix + "policy.name").String(e.Policy))
	addIf(e.Digest != "", (prefix + "policy.digest").String(e.Digest))
	span.SetAttributes(attrs...)
}

const (
	maxText  = 200 // bytes
	maxWords = 1000
)

// clip bounds a text, and makes it UTF-8, without which an exporter may drop its whole batch.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "\uFFFD") }

// A vocabulary bounds the values of one attribute: the first maxWords stand for
// themselves, and any more are other.
type vocabulary struct {
	mu    sync.RWMutex
	words map[string]bool
}

func (v *vocabulary) admit(word string) string {
	word = clip(word)
	v.mu.RLock()
	known := v.words[word]
	v.mu.RUnlock()
	if known {
		return word
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.words) == maxWords && !v.words[word] {
		return other
	}
	if v.words == nil {
		v.words = map[string]bool{}
	}
	word = strings.Clone(word) // it may be cut from a far longer text
	v.words[word] = true
	return word
}
