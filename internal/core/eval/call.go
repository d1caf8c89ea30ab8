package eval

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/schema"
)

// Sent is a call as an evaluator is given it.
type Sent struct {
	Target, Name, Grant               string
	Args, Claims, Annotations, Schema map[string]any
	RawArgs                           []byte
	Time                              time.Time
}

// A Call is the one reading of a call that JSON rules, Rego, rules in Go, limits
// and effects all share. It does each piece of work once, when first asked for it.
type Call struct {
	Sent
	Compiled schema.Schema // Schema, if somebody has prepared it
	Template bool          // Name may be a URI template
	Guard    *Guard        // nil outside a guard

	// Consulted says that an evaluator written in Go has had a say, and may have made defaults up.
	Consulted bool

	checked  bool
	exact    map[string]any
	mismatch error

	first reading // most calls meet one set of rules, and so allocate nothing
	more  []*reading
}

// A reading is a call as one set of rules reads it.
type reading struct {
	rules *Rules
	in    args.Input
	err   error
}

// Guard is what a guard adds to the readings of one call.
type Guard struct {
	RoundsIntegers bool
	FindSecrets    detect.Scanner
	Memory         memory.View

	// Given has the effects that policies gave. A decision that lacks one is refused.
	Given []Effect
}

// Reset readies g for another call, and keeps its room.
func (g *Guard) Reset() {
	g.Memory.Reset()
	clear(g.Given)
	g.Given, g.FindSecrets = g.Given[:0], nil
}

// ErrNoGuard is the error of rules that were evaluated without a guard's context.
var ErrNoGuard = errors.New("these rules use memory or act on the result, so they work only under a callgate.Guard, whose context must reach the policy's Evaluate")

// Exact returns the arguments without rounded numbers. Its error says why a handler might act on others.
func (c *Call) Exact() (map[string]any, error) {
	if len(c.RawArgs) == 0 {
		return c.Args, nil
	}
	return c.compareViews()
}

func (c *Call) compareViews() (map[string]any, error) {
	if !c.checked {
		c.checked = true
		c.exact, c.mismatch = args.Exact(c.Args, c.RawArgs)
	}
	return c.exact, c.mismatch
}

// CheckShape returns an error unless the arguments are an object. It decodes nothing.
func (c *Call) CheckShape() error {
	if len(c.RawArgs) == 0 || c.checked && c.mismatch != args.ErrNotObject || !c.checked && args.IsObject(c.Args, c.RawArgs) { //nolint:errorlint // it is never wrapped
		return nil
	}
	return args.ErrNotObject
}

// InputSchema returns Schema ready for use.
func (c *Call) InputSchema() schema.Schema {
	if c.Compiled == nil && c.Schema != nil {
		c.Compiled = schema.Of(c.Schema)
	}
	return c.Compiled
}

// URIs returns the spellings of a resource's URI. The last has neither query nor fragment.
func (c *Call) URIs() ([]string, Verdict) {
	u, denial := ParseURI(c.Name, c.Template)
	if denial.Outcome != "" {
		return nil, denial
	}
	return u.Spellings(), denial
}

// RoundsIntegers reports whether the handler may read integers as float64. Only a guard can know that it does not.
func (c *Call) RoundsIntegers() bool { return c.Guard == nil || c.Guard.RoundsIntegers }

// Read returns the call as some rules read it. Its error is for [Ambiguous].
func (c *Call) Read(r *Rules) (*args.Input, error) {
	found := &c.first
	if found.rules != nil && found.rules != r {
		found = c.further(r)
	}
	in := &found.in
	if found.rules != nil {
		return in, found.err
	}
	found.rules, in.Grant, in.Claims, in.Tool, in.Annotations, in.Time = r, c.Grant, c.Claims, c.Name, c.Annotations, c.Time
	if in.RoundsIntegers = c.RoundsIntegers(); c.Guard != nil {
		in.FindSecrets, in.Memory = c.Guard.FindSecrets, &c.Guard.Memory
	}
	if r.zone != nil {
		in.Time = in.Time.In(r.zone)
	}
	exact, err := c.Args, error(nil)
	switch {
	case c.Target == "resource":
		c.readURI(in)
		return in, nil
	case r.Reads.Empty():
		in.Sent, in.Args, err = exact, exact, c.CheckShape()
	default:
		if exact, err = c.Exact(); err == nil {
			err = r.Reads.Read(&in.Reading, exact, c.InputSchema())
		}
	}
	if err != nil {
		found.err = err
	}
	return in, err
}

func (c *Call) readURI(in *args.Input) {
	if uris, _ := c.URIs(); uris != nil {
		in.Reading = args.OfURI(uris)
	}
}

// further returns the reading for other rules than the first, which may be a new one.
func (c *Call) further(r *Rules) *reading {
	i := slices.IndexFunc(c.more, func(other *reading) bool { return other.rules == r })
	if i < 0 {
		i, c.more = len(c.more), append(c.more, &reading{})
	}
	return c.more[i]
}

// With returns a reading of the same call with defaults written into its arguments.
func (c *Call) With(defaults map[string]any) (_ *Call, err error) {
	exact, _ := c.Exact()
	filled := &Call{Sent: c.Sent, Compiled: c.Compiled, Template: c.Template, Guard: c.Guard}
	filled.Args = args.Fill(exact, defaults)
	if len(c.RawArgs) > 0 {
		filled.RawArgs, err = args.FillRaw(c.RawArgs, defaults)
	}
	return filled, err
}

// Foresee notes what rules will ask of memory, so that the first policy to read it reads for all.
func (c *Call) Foresee(r *Rules) {
	if r.asksMemory != nil && c.Guard != nil {
		if in, err := c.Read(r); err == nil {
			ask(r.asksMemory, in)
		}
	}
}

func ask(conditions []*cond.Condition, in *args.Input) {
	for _, c := range conditions {
		c.AskMemory(in)
	}
	for _, other := range in.Others {
		ask(conditions, in.Version(other))
	}
}

// Judge returns what rules say of the call, and the defaults that they rely on.
// It reads memory for them, and notes that their effects were given.
func (c *Call) Judge(ctx context.Context, r *Rules) (*Verdict, map[string]any, error) {
	// This is also for a denial, since an evaluator around the policy may overrule that.
	err := c.Give(r)
	if r.ByName.Outcome != "" {
		return &r.ByName, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	if r.HidesByCaller {
		if hidden := r.Hidden(c.Name, c.Grant, c.Claims, c.Annotations); hidden != nil {
			return hidden, nil, nil
		}
	}
	in, err := c.Read(r)
	if err != nil {
		return new(Ambiguous(err.Error())), nil, nil
	}
	if r.asksMemory != nil {
		ask(r.asksMemory, in)
		if err := in.Memory.Recall(ctx); err != nil {
			return nil, nil, err
		}
	}
	return r.Judge(in), in.Defaults, nil
}

// Give notes that a policy's decision has the effects of some rules, so that the guard misses them if they get lost.
func (c *Call) Give(r *Rules) error {
	switch {
	case !r.NeedsGuard():
	case c.Guard == nil:
		return ErrNoGuard
	default:
		c.Guard.Given = append(c.Guard.Given, r.given...)
	}
	return nil
}

// Redacted is the denial of a call for which [Call.WritesRedacted] is true.
var Redacted = Verdict{
	Outcome: Denied, Rule: "(redacted)", Lasting: true,
	Reason: `Its arguments hold "[redacted]", which stands for text that was hidden from you, and would replace that text. Edit around the hidden text instead.`,
}

// WritesRedacted reports whether a tool that may write is given the text that redaction leaves.
func (c *Call) WritesRedacted() bool {
	if c.Target != "" || c.Annotations["readOnlyHint"] == true {
		return false
	}
	if c.Args == nil && !bytes.Contains(c.RawArgs, []byte("redacted")) && !bytes.Contains(c.RawArgs, []byte(`\u`)) {
		return false // which spares decoding them
	}
	exact, _ := c.Exact()
	return detect.HoldsMask(exact)
}
