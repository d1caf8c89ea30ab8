package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/time/rate"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/approver"
	"github.com/callgate/callgate/internal/vet/auditlog"
	"github.com/callgate/callgate/replay"
)

// promptsPerMinute is the library's default limit for elicitation. An approver has no limit unless one is set.
const promptsPerMinute = 20

// oversight is the proxy's flags that let a person see calls, or answer for them.
type oversight struct {
	audit, record, approveWith string

	program string // the approver's path
	files   []io.Closer
	log     *slog.Logger // the audit log, or nil
	asking  sync.RWMutex // held for reading while a program runs
}

func (o *oversight) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.audit, "audit", "", "append a line of JSON to `FILE` for each call")
	flags.StringVar(&o.record, "record", "", "append each call with its arguments and result to `FILE`, for callgate replay")
	flags.StringVar(&o.approveWith, "approve-with", "", "ask `PROGRAM` for approval, and not the client; exit status 0 is a yes")
}

// apply sets the options that the flags stand for. Its files must be none of inUse.
func (o *oversight) apply(opts *callgate.Options, inUse ...string) error {
	if o.approveWith != "" {
		ask, err := approver.Program(o.approveWith)
		if err != nil {
			return fmt.Errorf("--approve-with: %w", err)
		}
		o.program, _ = exec.LookPath(o.approveWith) // Program has found it
		opts.PromptsPerMinute = promptsPerMinute
		opts.Approve = func(ctx context.Context, call callgate.Call, d callgate.Decision) (bool, error) {
			o.asking.RLock()
			defer o.asking.RUnlock()
			return ask(ctx, call, d)
		}
	}
	if o.record != "" {
		open := func(path string) (*replay.Recorder, error) { return replay.Open(path, nil) }
		recorder, err := openOutput(open, o.record, slices.Concat(inUse, []string{o.audit}))
		if err != nil {
			return fmt.Errorf("--record: %w", err)
		}
		o.files = append(o.files, recorder)
		opts.Record = recorder.Record
	}
	if err := o.openAudit(inUse); err != nil {
		return err
	}
	if o.log != nil || opts.DryRun { // A dry run is of no use unless it is seen, so it falls back on stderr.
		opts.Observe = callgate.LogTo(o.log)
	}
	return nil
}

func (o *oversight) openAudit(inUse []string) error {
	if o.audit == "" {
		return nil
	}
	file, err := openOutput(callgate.OpenLog, o.audit, inUse)
	if err != nil {
		return fmt.Errorf("--audit: %w", err)
	}
	o.files, o.log = append(o.files, file), slog.New(slog.NewJSONHandler(file, nil))
	return nil
}

// logIncident logs what is no call but belongs in an audit, on stderr and in the audit log.
func (o *oversight) logIncident(message string, attrs ...any) {
	slog.Warn("callgate: "+message, attrs...)
	if o.log != nil {
		o.log.With("callgate", auditlog.Version).Warn(message, attrs...)
	}
}

// logBadTokens returns a function that logs a bad token. It writes at most ten lines
// at once and then one a second, so that a stranger cannot fill the disk.
func (o *oversight) logBadTokens(server string) func(from string) {
	var unlogged atomic.Int64
	lines := rate.NewLimiter(1, 10)
	return func(from string) {
		if unlogged.Add(1); lines.Allow() {
			o.logIncident(auditlog.BadToken, "server", server, "from", from, "requests", unlogged.Swap(0))
		}
	}
}

// close must be called after the contexts of all calls have ended. The guard does not
// wait for an approver that it has given up on, so this waits until each has been killed.
func (o *oversight) close() {
	o.asking.Lock()
	defer o.asking.Unlock()
	for _, file := range o.files {
		file.Close()
	}
}

// openOutput opens a file to write to, unless the proxy has another use for it.
func openOutput[F io.Closer](open func(string) (F, error), path string, inUse []string) (file F, err error) {
	// Check before opening, which changes the file's mode.
	if err := checkUnused(path, inUse); err != nil {
		return file, err
	}
	if file, err = open(path); err != nil {
		return file, err
	}
	// Check again, since a file that did not exist could not be compared.
	if err := checkUnused(path, inUse); err != nil {
		return file, errors.Join(err, file.Close())
	}
	return file, nil
}

func checkUnused(path string, inUse []string) error {
	if slices.ContainsFunc(inUse, func(other string) bool { return isSameFile(path, other) }) {
		return fmt.Errorf("%s: that is the policy or the store, or another file that the proxy uses", path)
	}
	info, _ := os.Stat(path) // opening it will say what is wrong, if anything is
	if stdout, _ := os.Stdout.Stat(); os.SameFile(info, stdout) && info.Mode()&os.ModeCharDevice == 0 {
		return fmt.Errorf("%s: that is stdout, which carries the protocol", path)
	}
	return nil
}
