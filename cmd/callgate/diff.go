package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/toollist"
	"github.com/callgate/callgate/internal/vet/witness"
)

func newDiff() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD.json NEW.json",
		Short: "Compare two policies, or two saved tool lists",
		Long: `Compare two JSON policies: show what the new one admits that the old one did
not, and the reverse, each with calls that show it. It exits 1 if anything is
looser or undecided. So exit 0 means that NEW admits nothing that OLD did not.
In JSON, each of the "changes" has its direction, rule, file, line, summary and
test. A rule that is no looser, but may be stricter, is under "may_be_stricter".

Or show what changed between two saved tool lists: tools, descriptions,
annotations, parameters and risk, and between two scans also resources, prompts
and instructions. Any change exits 1, so CI can pin a server.`,
		Example: `  callgate diff <(git show main:policy.json) policy.json
  callgate diff ceiling.json team.json --tools tools.json
  callgate diff pinned.json now.json`,
		Args: wantArgs("OLD.json", "NEW.json"),
	}
	tools := cmd.Flags().String("tools", "", "compare policies only for the tools in the saved list `FILE`")
	format := addFormat(cmd, "text", "json", "markdown")

	cmd.RunE = func(cmd *cobra.Command, paths []string) (err error) {
		var texts [2][]byte
		for i, path := range paths {
			if witness.IsRego(path) {
				return fmt.Errorf("%s: %w", path, witness.ErrRego)
			}
			if texts[i], err = syntax.Read(path); err != nil { // once, since it may be a pipe
				return err
			}
		}
		switch {
		case isPolicy(texts[0]) || isPolicy(texts[1]):
			return diffPolicies(cmd, format, paths, texts, *tools)
		case *tools != "":
			return usageError(cmd, "--tools is for comparing policies")
		}
		return diffListings(cmd, format, paths, texts)
	}
	return cmd
}

// isPolicy tells a policy, even a faulty one, from a tool list.
func isPolicy(text []byte) bool {
	root, err := syntax.Parse("", text)
	return err == nil && (!root.Find("/default").Absent() || root.Find("/tools").Kind() == syntax.Map)
}

func diffPolicies(cmd *cobra.Command, format *format, paths []string, texts [2][]byte, toolsPath string) error {
	for i, text := range texts {
		if _, err := toollist.Parse(paths[i], text); err == nil && !isPolicy(text) {
			return fmt.Errorf("%s is a tool list and %s is a policy; give two of a kind, and any tools for policies with --tools", paths[i], paths[1-i])
		}
	}
	old, oldErr := witness.Parse(paths[0], texts[0])
	updated, newErr := witness.Parse(paths[1], texts[1])
	tools, err := toolsByName(toolsPath)
	if err := errors.Join(oldErr, newErr, err); err != nil {
		return err
	}
	progress, clearProgress := progressLine(cmd, "name")
	report := witness.Compare(old, updated, witness.Options{Tools: tools, Progress: progress})
	clearProgress()
	text := report.Text(painter(cmd))
	if format.name == "markdown" {
		text = "```text\n" + report.Text(false) + "```\n"
	}
	return cmp.Or(format.print(cmd, report, text), findingsIf(!report.IsNoLooser()))
}

// toolsByName reads a saved tool list, unless the path is empty.
func toolsByName(path string) (map[string]*stage.Tool, error) {
	tools := map[string]*stage.Tool{}
	if path == "" {
		return tools, nil
	}
	page, err := toollist.Read(path)
	if page.NextCursor != nil {
		return nil, fmt.Errorf("%s has a nextCursor, so it holds only some of the server's tools", path)
	}
	for _, tool := range page.Tools {
		if tools[tool.Name] != nil {
			return nil, fmt.Errorf("%s has two tools named %q; give the list of one server", path, tool.Name)
		}
		tools[tool.Name] = stage.NewTool(tool.Definition)
	}
	return tools, err
}

func diffListings(cmd *cobra.Command, format *format, paths []string, texts [2][]byte) error {
	var listings [2]toollist.Listing
	for i, text := range texts {
		page, err := toollist.Parse(paths[i], text)
		if err != nil {
			return err
		}
		if listings[i] = (mask.Masker{}).Listing(page.Listing); page.NextCursor != nil {
			notef(cmd, "warning: %s has a nextCursor, so it holds only some of the server's tools", paths[i])
		}
	}
	changes := tooldiff.Compare(listings[0], listings[1])
	text := tooldiff.Text(changes, painter(cmd))
	if format.name == "markdown" {
		text = tooldiff.Markdown(changes)
	}
	return cmp.Or(format.print(cmd, map[string]any{"changes": changes}, text), findingsIf(len(changes) > 0))
}

// progressLine returns functions that show and clear the progress of long work. They do nothing unless stderr is a terminal.
func progressLine(cmd *cobra.Command, noun string) (show func(done, total int), erase func()) {
	const pause = 200 * time.Millisecond
	stderr, ok := cmd.ErrOrStderr().(*os.File)
	if !ok || !term.IsTerminal(int(stderr.Fd())) {
		return nil, func() {}
	}
	last, width := time.Now(), 0
	show = func(done, total int) {
		if time.Since(last) >= pause {
			line := fmt.Sprintf("%s %d of %d", noun, done+1, total)
			last, width = time.Now(), max(width, len(line))
			fmt.Fprintf(stderr, "\r%-*s", width, line)
		}
	}
	return show, func() { fmt.Fprintf(stderr, "\r%*s\r", width, "") }
}
