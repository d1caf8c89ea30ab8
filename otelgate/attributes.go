package otelgate

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/uri"
)

// From the MCP conventions.
const (
	methodKey    attribute.Key = "mcp.method.name"
	toolKey      attribute.Key = "gen_ai.tool.name"
	promptKey    attribute.Key = "gen_ai.prompt.name"
	uriKey       attribute.Key = "mcp.resource.uri"
	sessionKey   attribute.Key = "mcp.session.id"
	operationKey attribute.Key = "gen_ai.operation.name"
	statusKey    attribute.Key = "rpc.response.status_code"
	errorKey     attribute.Key = "error.type"

	other = "_OTHER"
)

var executeTool = operationKey.String("execute_tool")

func method(e *callgate.Event) attribute.KeyValue {
	switch {
	case e.Preview && e.Target == callgate.TargetPrompt:
		return methodKey.String("completion/complete")
	case e.Target == callgate.TargetMethod: // A client may have made it up.
		return methodKey.String(other)
	case e.Preview: // The event does not say whether it was a subscription or a completion.
		return methodKey.String(other)
	case e.Target == callgate.TargetResource:
		return methodKey.String("resources/read")
	case e.Target == callgate.TargetPrompt:
		return methodKey.String("prompts/get")
	}
	return methodKey.String("tools/call")
}

// The conventions have nothing for a policy's decisions.
const (
	serverKey     attribute.Key = "callgate.server"
	outcomeKey    attribute.Key = "callgate.outcome"
	ruleKey       attribute.Key = "callgate.rule"
	approvedKey   attribute.Key = "callgate.approved"
	failedOpenKey attribute.Key = "callgate.failed_open"
	dryRunKey     attribute.Key = "callgate.dry_run"
	labelKey      attribute.Key = "callgate.label"

	counterKey attribute.Key = "callgate.counter.name"
	kindKey    attribute.Key = "callgate.counter.kind"
	windowKey  attribute.Key = "callgate.counter.window"
	zoneKey    attribute.Key = "callgate.counter.zone"
	scopeKey   attribute.Key = "callgate.counter.scope"
)

// subject names what the client asked for, in its own words, so it is only for a span.
func subject(e *callgate.Event) attribute.KeyValue {
	switch e.Target {
	case callgate.TargetResource:
		return uriKey.String(clip(uri.ForLog(e.Tool)))
	case callgate.TargetPrompt:
		return promptKey.String(clip(e.Tool))
	case callgate.TargetMethod:
		return methodKey.String(clip(e.Tool))
	}
	return toolKey.String(clip(e.Tool))
}

// annotate adds the event to the request's span, if there is one.
func annotate(ctx context.Context, e *callgate.Event) {
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	attrs := []attribute.KeyValue{method(e), subject(e)}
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
		kind := errorType(ctx, e)
		addIf(kind != "", errorKey.String(kind))
		code := statusCode(ctx, e)
		addIf(code != 0, statusKey.String(strconv.Itoa(code)))
	}
	addIf(e.Target == "", executeTool)
	addIf(e.Session != "", sessionKey.String(clip(e.Session)))
	attrs = append(attrs, (prefix + "id").String(e.ID), (prefix + "outcome").String(string(e.Outcome)))
	addIf(e.Server != "", (prefix + "server").String(e.Server))
	addIf(e.Grant != "", (prefix + "grant").String(clip(e.Grant)))
	addIf(e.Rule != "", (prefix + "rule").String(clip(e.Rule)))
	addIf(e.RetryAfter > 0, (prefix + "retry_after_seconds").Int64(int64(e.RetryAfter/time.Second)))
	addIf(e.Approved, (prefix + "approved").Bool(true))
	addIf(e.FailedOpen, (prefix + "failed_open").Bool(true))
	addIf(len(e.Labels) > 0, (prefix + "labels").StringSlice(e.Labels))
	addIf(e.Redactions > 0, (prefix + "redactions").Int(e.Redactions))
	addIf(len(e.ChangedBy) > 0, (prefix + "changed_by").StringSlice(e.ChangedBy))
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

// A vocabulary bounds the values of one attribute. The first maxWords different
// values are kept, and any later one is reported as "_OTHER".
type vocabulary struct {
	mu    sync.RWMutex
	words map[string]bool
}

func (v *vocabulary) has(word string) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.words[word]
}

func (v *vocabulary) admit(word string) string {
	word = clip(word)
	if v.has(word) {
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
