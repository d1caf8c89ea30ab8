package replay

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/logfile"
	"github.com/callgate/callgate/internal/vet/recording"
)

// maxDefined bounds the memory of a server that makes up tools. Past it, definitions are written again.
const maxDefined = 10_000

// A Recorder appends requests to a recording. It is safe for concurrent use.
type Recorder struct {
	file    *logfile.File
	opts    Options
	defined map[string]bool // the definitions that the file has, under the file's lock

	mu     sync.Mutex
	masked map[string]*recording.Definition // by a hash of the definition as the server gave it
}

// Open opens or creates a recording, and makes it readable by its owner alone.
// Like a log from [callgate.OpenLog], the file may be rotated, and several
// processes may share it. The options may be nil.
func Open(path string, opts *Options) (*Recorder, error) {
	file, err := logfile.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Recorder{file: file, defined: map[string]bool{}, masked: map[string]*recording.Definition{}}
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
	rec := recording.Record{
		Version: recording.Version, Time: call.Time.UTC(), ID: e.ID,
		Server: shortName(e.Server), Grant: shortName(e.Grant), Session: shortName(e.Session), Target: e.Target,
		Preview: req.Preview, RoundsIntegers: req.RoundsIntegers, OverHTTP: req.OverHTTP, HidesOutput: e.NoOutput, DryRun: e.DryRun,
		Digest: shortName(e.Digest), Outcome: e.Outcome, Rule: shortName(e.Rule), Approved: e.Approved,
		GuardTime: e.GuardTime - call.Time.Sub(e.Time), HandlerTime: e.HandlerTime,
		Ending: e.Ending, IsRPCError: e.HandlerErr != nil, Changed: len(e.ChangedBy) > 0,
	}
	rec.ResultRules, rec.ChangedBy = resultRules(&e)
	k := keeper{Record: &rec}
	if find := r.opts.FindSecrets; find != nil {
		// A request that was cancelled is recorded too.
		k.scanner = func(text string) ([][]int, error) { return find(context.WithoutCancel(ctx), text) }
	}
	rec.Tool = shortName(k.keep(recording.PartTool, jsonval.Encode(e.Tool)).Unquote())
	if len(call.RawArgs) > 0 && e.Target != callgate.TargetResource { // a resource's one argument is its URI
		rec.Args = k.keep(recording.PartArgs, call.RawArgs)
	}
	if len(call.Caller.Claims) > 0 {
		rec.Claims = k.keep(recording.PartClaims, jsonval.Encode(call.Caller.Claims))
	}
	if output != "" {
		rec.Result = k.keep(recording.PartResult, []byte(output))
	}
	defining := r.define(k, &call)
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
func (r *Recorder) define(k keeper, call *callgate.Call) *recording.Definition {
	if call.Schema == nil && call.OutputSchema == nil && call.Annotations == nil {
		return nil
	}
	text, err := json.Marshal(recording.Definition{Version: recording.Version, Schema: call.Schema, OutputSchema: call.OutputSchema, Annotations: call.Annotations})
	var d *recording.Definition
	if err == nil && len(text) <= maxDefinition {
		d = r.mask(text, k.scanner)
	}
	if d == nil {
		k.Cut = append(k.Cut, recording.PartDefinition)
		return nil
	}
	k.Definition = d.ID
	return d
}

// mask returns a definition without the secrets that its defaults may hold, or nil if it could not be searched.
func (r *Recorder) mask(text []byte, scanner detect.Scanner) *recording.Definition {
	key := hash(text)
	r.mu.Lock()
	d := r.masked[key]
	r.mu.Unlock()
	if d != nil {
		return d
	}
	text, _ = redact(text, false, scanner)
	if d = recording.ParseDefinition(text); d == nil {
		return nil
	}
	d.ID = hash(text)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.masked) == maxDefined {
		clear(r.masked)
	}
	r.masked[key] = d
	return d
}
