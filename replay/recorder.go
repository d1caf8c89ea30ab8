package replay

import (
	"context"
	"encoding/json"
	"log/slog"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/logfile"
)

// maxDefined bounds the memory of a server that makes up tools. Past it, definitions are written again.
const maxDefined = 10_000

// A Recorder appends requests to a recording. It is safe for concurrent use.
type Recorder struct {
	file    *logfile.File
	opts    Options
	defined map[string]bool // the definitions that the file has, under the file's lock
}

// Open opens or creates a recording, and makes it readable by its owner alone.
// Like a log from [callgate.OpenLog], the file may be rotated, and several
// processes may share it. The options may be nil.
func Open(path string, opts *Options) (*Recorder, error) {
	file, err := logfile.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Recorder{file: file, defined: map[string]bool{}}
	if opts != nil {
		r.opts = *opts
	}
	return r, nil
}

// Close closes the file.
func (r *Recorder) Close() error { return r.file.Close() }

// Record is for [callgate.Options.Record]. A record that cannot be written is
// reported to slog.Default(), and does not affect the call.
func (r *Recorder) Record(ctx context.Context, e callgate.Event, call callgate.Call, req adapter.Request, output string) {
	rec := record{
		Version: formatVersion, Time: call.Time.UTC(), ID: e.ID,
		Server: shortName(e.Server), Grant: shortName(e.Grant), Session: shortName(e.Session), Target: e.Target,
		Preview: req.Preview, RoundsIntegers: req.RoundsIntegers, HidesOutput: e.NoOutput, DryRun: e.DryRun,
		Digest: shortName(e.Digest), Outcome: e.Outcome, Rule: shortName(e.Rule), Approved: e.Approved,
		GuardTime: e.GuardTime - call.Time.Sub(e.Time), HandlerTime: e.HandlerTime,
		Ending: e.Ending, IsRPCError: e.HandlerErr != nil, Changed: len(e.ChangedBy) > 0,
	}
	var scanner detect.Scanner
	if find := r.opts.FindSecrets; find != nil {
		// A request that was cancelled is recorded too.
		scanner = func(text string) ([][]int, error) { return find(context.WithoutCancel(ctx), text) }
	}
	rec.Tool = shortName(rec.keep(partTool, jsonval.Encode(e.Tool), scanner).Unquote())
	if len(call.RawArgs) > 0 && e.Target != callgate.TargetResource { // a resource's one argument is its URI
		rec.Args = rec.keep(partArgs, call.RawArgs, scanner)
	}
	if len(call.Caller.Claims) > 0 {
		rec.Claims = rec.keep(partClaims, jsonval.Encode(call.Caller.Claims), scanner)
	}
	if output != "" {
		rec.Result = rec.keep(partResult, []byte(output), scanner)
	}
	defining := rec.define(&call)
	line := append(jsonval.Encode(&rec), '\n')

	err := r.file.Append(func(fresh bool) []byte {
		if fresh || len(r.defined) == maxDefined {
			clear(r.defined)
		}
		if defining == nil || r.defined[rec.Definition] {
			return line
		}
		r.defined[rec.Definition] = true
		return append(append(jsonval.Encode(defining), '\n'), line...)
	})
	if err != nil {
		slog.ErrorContext(ctx, "callgate: could not record a call", "error", err)
	}
}

// define makes the record refer to its tool's definition, and returns that, or nil if there is none.
func (r *record) define(call *callgate.Call) *definition {
	if call.Schema == nil && call.OutputSchema == nil && call.Annotations == nil {
		return nil
	}
	d := &definition{Version: formatVersion, Schema: call.Schema, OutputSchema: call.OutputSchema, Annotations: call.Annotations}
	text, err := json.Marshal(d)
	if err != nil || len(text) > maxDefinition {
		r.Cut = append(r.Cut, partDefinition)
		return nil
	}
	d.ID = hash(text)
	r.Definition = d.ID
	return d
}
