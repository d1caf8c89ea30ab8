package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/registry"
	"github.com/callgate/callgate/cmd/callgate/internal/toolfetch"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A clientSetup is one run of init --config.
type clientSetup struct {
	cmd   *cobra.Command
	flags *initFlags
	text  strings.Builder

	Copy    string   `json:"copy,omitempty"`
	Guarded []string `json:"guarded"`
	Left    []string `json:"unguarded"`
	Written []string `json:"written"`
}

// initClient writes a policy and a pin for each server of a configuration, and a copy that starts each behind the proxy.
func (f *initFlags) initClient(cmd *cobra.Command) error {
	if f.output == "-" {
		return usageError(cmd, "with --config, --output names a folder")
	}
	dir := filepath.Join(filepath.Dir(f.source.config), ".callgate")
	if cmd.Flag("output").Changed {
		dir = f.output
	}
	dir, err := filepath.Abs(dir) // a client starts its servers in a directory of its own choice
	if err != nil {
		return err
	}
	servers, err := f.source.readConfig()
	if err != nil {
		return err
	}
	c := &clientSetup{cmd: cmd, flags: f, Guarded: []string{}, Left: []string{}, Written: []string{}}
	for _, s := range servers {
		if s.DryRun && !s.Disabled {
			c.Left = append(c.Left, failure(cmd, s.Name, errors.New("its proxy has --dry-run, so it refuses nothing")).Server)
		}
	}
	scan, err := f.source.listAll(cmd, slices.DeleteFunc(servers, func(s toolfetch.Server) bool { return s.Proxied }))
	if err != nil {
		return err
	}
	for _, failed := range scan.failed {
		c.Left = append(c.Left, failed.Server)
	}
	var wrappings []toolfetch.Wrapping
	for _, s := range scan.servers {
		if w, err := c.guard(s, dir); err != nil {
			c.Left = append(c.Left, failure(cmd, s.Name, err).Server)
		} else {
			c.Guarded, wrappings = append(c.Guarded, s.Name), append(wrappings, w)
		}
	}
	if err := c.writeCopy(wrappings); err != nil {
		return err
	}
	if len(c.Left) > 0 {
		c.printf(termtext.Red, "NOT guarded: %s. No policy applies to their calls; mend or remove those entries.", strings.Join(c.Left, ", "))
	} else if len(c.Written) == 0 {
		c.printf("", "nothing to change")
	}
	return cmp.Or(f.format.print(cmd, c, c.text.String()), findingsIf(len(c.Left) > 0))
}

// guard gives a server a policy and a pin, unless it has them. They may have been edited, so neither is ever replaced.
func (c *clientSetup) guard(s listedServer, dir string) (w toolfetch.Wrapping, _ error) {
	if s.OnlySSE {
		return w, errors.New("it speaks only the older SSE transport, which the proxy does not")
	}
	self, err := os.Executable()
	if err := cmp.Or(err, os.MkdirAll(dir, 0o777)); err != nil {
		return w, err
	}
	policyPath := filepath.Join(dir, registry.FileName(s.Name)+".policy.json")
	s.Pin = filepath.Join(dir, registry.FileName(s.Name)+".pin.json")

	if isMissing(policyPath) {
		_, text, err := c.flags.policyFor(c.cmd, s.Listing, s.Dir, policyPath)
		if err == nil {
			err = writeFile(policyPath, text, false)
		}
		if err != nil {
			return w, err
		}
		c.wrote(policyPath)
	}
	if isMissing(s.Pin) {
		if err := writeScan(s.Pin, s.Listing); err != nil {
			return w, err
		}
		c.wrote(s.Pin)
	} else if review, err := reviewPin(c.cmd, s); err != nil {
		return w, err
	} else if len(review.Changes) > 0 {
		notef(c.cmd, "%s: warning: it has drifted from %s; review that with callgate pin", s.Name, s.Pin)
	}
	return toolfetch.Wrapping{Server: s.Server, Proxy: []string{self, "proxy", "--policy", policyPath, "--pin", s.Pin, "--server", s.Name}}, nil
}

func (c *clientSetup) writeCopy(wrappings []toolfetch.Wrapping) error {
	if len(wrappings) == 0 {
		return nil
	}
	original := c.flags.source.config
	c.Copy = toolfetch.CopyPath(original)
	text, err := toolfetch.Wrap(original, wrappings)
	if err != nil {
		return err
	}
	switch old, _ := os.ReadFile(c.Copy); { // one that cannot be read differs
	case bytes.Equal(old, text):
		return nil
	case !isMissing(c.Copy) && !c.flags.force:
		return fmt.Errorf("%s exists and differs; use --force to overwrite it", c.Copy)
	}
	_ = os.Remove(c.Copy) // it may be a link to the original
	// The copy holds whatever secrets the original does.
	if err := replaceFile(c.Copy, text, 0o600); err != nil {
		return err
	}
	c.wrote(c.Copy)
	for _, w := range wrappings {
		before, after := w.Difference()
		c.printf(termtext.Bold, "%s", w.Server.Name)
		c.printf(termtext.Red, "- %s", before)
		c.printf(termtext.Green, "+ %s", after)
	}
	c.printf("", "Read the policies, put %s in the place of %s, and restart the client.", c.Copy, original)
	return nil
}

func (c *clientSetup) wrote(path string) {
	c.Written = append(c.Written, path)
	c.printf("", "wrote %s", path)
}

func (c *clientSetup) printf(style termtext.Style, format string, args ...any) {
	c.text.WriteString(painter(c.cmd).Paint(style, fmt.Sprintf(format, args...)) + "\n")
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
