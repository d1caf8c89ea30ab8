package callgate

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/logfile"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/uri"
	"github.com/callgate/callgate/store"
)

// The audit format. Fields may be added to it; those that it has keep their meaning.
const (
	auditVersion = 1
	auditMessage = "tool call"

	maxLoggedText  = 200 // bytes
	maxLoggedCause = 500
	maxLoggedName  = 64
	maxLoggedList  = 32
)

// LogTo returns an [Options.Observe] that writes each event as one record. With
// a [slog.JSONHandler] that makes a JSONL audit log. A record has the names of
// the arguments, and of their values only a charge's cost and a keyed hash of its
// "per" value. It is bounded whatever the client sends.
// A nil logger means slog.Default().
func LogTo(logger *slog.Logger) func(context.Context, Event) {
	return func(ctx context.Context, e Event) {
		level := slog.LevelInfo
		if e.Outcome == Error || e.FailedOpen {
			level = slog.LevelWarn
		}
		handler := cmp.Or(logger, slog.Default()).Handler()
		if !handler.Enabled(ctx, level) {
			return
		}
		record := slog.NewRecord(e.Time, level, auditMessage, 0)
		record.AddAttrs(auditFields(&e)...)
		if err := handler.Handle(ctx, record); err != nil {
			slog.ErrorContext(ctx, "callgate: could not write an audit record", "error", err)
		}
	}
}

// OpenLog opens or creates a file for the [slog.JSONHandler] of an audit log, and
// makes it readable by its owner alone. Each Write must be whole lines.
//
// If the file is moved or deleted, as log rotation does, the next line goes to a
// new one at the same path. A line that a full disk or a crash cut short does not
// spoil the next. Several processes may share the file.
func OpenLog(path string) (io.WriteCloser, error) {
	file, err := logfile.Open(path)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func auditFields(e *Event) []slog.Attr {
	fields := append(make([]slog.Attr, 0, 24),
		slog.Int("callgate", auditVersion),
		slog.String("id", e.ID),
		slog.String("server", clip(e.Server)),
		slog.String("grant", clip(e.Grant)),
		slog.String("session", clip(e.Session)),
		slog.String("tool", auditTool(e)),
		slog.Any("args", clipAll(e.ArgNames, maxLoggedName)),
		slog.String("outcome", string(e.Outcome)),
		slog.Float64("guard_ms", milliseconds(e.GuardTime)),
	)
	addIf := func(present bool, field slog.Attr) {
		if present {
			fields = append(fields, field)
		}
	}
	if e.Target == TargetResource {
		fields = append(fields, slog.String("resource", clip(uri.ForLog(e.Tool))))
	}
	addIf(e.Target == TargetPrompt, slog.String("prompt", clip(e.Tool)))
	addIf(e.Target == TargetMethod, slog.String("method", clip(e.Tool)))
	addIf(e.Preview, slog.Bool("preview", true))
	addIf(len(e.ArgNames) > maxLoggedList, slog.Int("args_omitted", len(e.ArgNames)-maxLoggedList))
	addIf(e.Rule != "", slog.String("rule", clip(e.Rule)))
	addIf(e.Cause != "", slog.String("cause", clipTo(e.Cause, maxLoggedCause)))
	addIf(len(e.HeldBy) > 0, slog.Any("held_by", clipAll(e.HeldBy, maxLoggedName)))
	addIf(e.Approver != "", slog.String("approver", clip(e.Approver)))
	addIf(e.Comment != "", slog.String("comment", clipTo(e.Comment, maxLoggedCause)))
	addIf(e.RetryAfter > 0, slog.Int64("retry_after_seconds", int64(e.RetryAfter/time.Second)))
	addIf(e.Approved, slog.Bool("approved", true))
	addIf(len(e.Charged) > 0, slog.Any("charged", auditCharges(e.Charged)))
	addIf(len(e.Refunded) > 0, slog.Any("refunded", auditCharges(e.Refunded)))
	addIf(len(e.Labels) > 0, slog.Any("labels", clipAll(e.Labels, maxLoggedName)))
	addIf(e.Redactions > 0, slog.Int("redactions", e.Redactions))
	addIf(len(e.ChangedBy) > 0, slog.Any("changed_by", clipAll(e.ChangedBy, maxLoggedText)))
	addIf(e.Ending != "", slog.String("handler", string(e.Ending)))
	addIf(e.Ending != "", slog.Float64("handler_ms", milliseconds(e.HandlerTime)))
	addIf(e.Policy != "", slog.String("policy", clip(e.Policy)))
	addIf(e.Digest != "", slog.String("digest", clip(e.Digest)))
	addIf(e.DryRun, slog.Bool("dry_run", true))
	addIf(e.FailedOpen, slog.Bool("failed_open", true))
	return fields
}

// auditTool returns "(resource)", "(prompt)" or "(method)" for what is no tool, so that a reader
// that knows only tools does not take a URI or a prompt's name for one.
func auditTool(e *Event) string {
	if e.Target != "" {
		return "(" + string(e.Target) + ")"
	}
	return clip(e.Tool)
}

// clipAll bounds a list, and each name in it.
func clipAll(names []string, most int) []string {
	clipped := make([]string, min(len(names), maxLoggedList))
	for i := range clipped {
		clipped[i] = clipTo(names[i], most)
	}
	return clipped
}

type auditCharge struct {
	Counter string      `json:"counter"`
	Kind    Kind        `json:"kind"`
	Window  string      `json:"window"`
	Zone    string      `json:"zone,omitempty"`
	Scope   Scope       `json:"scope"`
	Per     string      `json:"per,omitempty"`
	Cost    json.Number `json:"cost"`
}

// perKey keys the hash of a "per" value. It never leaves the process, so a reader of the log cannot test a guess.
var perKey = []byte(rand.Text())

func auditCharges(charges []store.Charge) []auditCharge {
	logged := make([]auditCharge, min(len(charges), maxLoggedList))
	for i := range logged {
		k := &charges[i].Key
		logged[i] = auditCharge{
			Counter: clipTo(k.Counter, maxLoggedName), Kind: k.Kind, Window: policyfile.WindowName(k.Window),
			Zone: clipTo(k.Zone, maxLoggedName), Scope: k.Scope, Cost: json.Number(charges[i].Cost.String()),
		}
		if value := cmp.Or(k.PerValue, charges[i].Value); k.Per != "" || value != "" {
			mac := hmac.New(sha256.New, perKey)
			mac.Write([]byte(value))
			logged[i].Per = hex.EncodeToString(mac.Sum(nil)[:8])
		}
	}
	return logged
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// clip bounds text that a client chose, for a log.
func clip(text string) string { return clipTo(text, maxLoggedText) }

func clipTo(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
