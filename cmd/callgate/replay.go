package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/replay"
)

func newReplay() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay POLICY RECORDING...",
		Short: "Show what a policy would have done with recorded calls",
		Long: `Play the calls that proxy --record wrote against a policy, with the recorded
clock, callers, answers and results, and show those that get another outcome, are
no longer asked about, or are redacted differently, grouped by rule. Any change
exits 1. Nothing runs, and no store is touched. The text shows five calls for each
rule; in JSON, "changed" has them all.

A RECORDING may be gzipped, or - for stdin. Several are merged by time and
share one store, so a label that one server set can count on another.
` + policyHelp,
		Example: `  callgate replay candidate.json calls.jsonl
  callgate replay --format json candidate.json calls.jsonl calls.jsonl.1.gz
  callgate replay --policy company.rego --policy team.json calls.jsonl
  callgate replay --server mail=mail.json --server files=files.json mail.jsonl files.jsonl`,
	}
	flagged := addPolicyFlag(cmd)
	servers := cmd.Flags().StringArray("server", nil, "in place of the first argument, give a server a policy of its own, as `NAME=POLICY`; may be repeated")
	grants := cmd.Flags().String("grants", "", "also apply each caller's policy from the grants `FILE`")
	addRegoFlags(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		paths := *flagged
		if len(*servers) == 0 {
			paths, args, err = cutPolicy(cmd, paths, args)
		}
		if err := cmp.Or(err, wantSome("RECORDING")(cmd, args), refuseEmpty(cmd, "grants")); err != nil {
			return err
		}
		common, byServer, err := loadForReplay(cmd, paths, *servers, *grants)
		if err != nil {
			return err
		}
		recordings, closeRecordings, err := openInputs(cmd, args)
		if err != nil {
			return err
		}
		defer closeRecordings()

		opts := replay.Options{Servers: byServer}
		stream := changeStream{out: bufio.NewWriter(cmd.OutOrStdout())}
		if format.name == "json" {
			opts.OnChange = stream.add
		}
		report, err := replay.Run(cmd.Context(), common, &opts, recordings...)
		switch {
		case err != nil:
		case format.name == "json":
			err = stream.finish(report)
		default:
			err = printText(cmd, replayText(painter(cmd), report))
		}
		return cmp.Or(err, findingsIf(len(report.Groups) > 0))
	}
	return cmd
}

// loadForReplay returns the policy for all servers, which is nil without paths, and those that --server names.
// The grants' own policies only restrict, so they join the first, or else each of the others.
func loadForReplay(cmd *cobra.Command, paths, servers []string, grants string) (common callgate.Evaluator, byServer map[string]callgate.Evaluator, err error) {
	pathsOf := map[string][]string{}
	for _, given := range servers {
		name, path, ok := strings.Cut(given, "=")
		if !ok {
			return nil, nil, usageError(cmd, "--server must be NAME=POLICY")
		}
		pathsOf[name] = append(pathsOf[name], path)
	}
	if len(paths) > 0 {
		if common, err = loadWithGrants(paths, grants); err != nil {
			return nil, nil, err
		}
		grants = ""
	}
	byServer = map[string]callgate.Evaluator{}
	for name, own := range pathsOf {
		if byServer[name], err = loadWithGrants(own, grants); err != nil {
			return nil, nil, err
		}
	}
	return common, byServer, nil
}

// A changeStream prints the JSON report as the changes come, since there may be millions.
type changeStream struct {
	out     *bufio.Writer
	started bool
}

const changesStart = "{\n  \"changed\": ["

func (s *changeStream) add(c replay.Change) error {
	indented, err := termtext.JSON(c)
	if err != nil {
		return err
	}
	line := bytes.NewBufferString(",\n    ")
	if !s.started {
		s.started, line = true, bytes.NewBufferString(changesStart+"\n    ")
	}
	if err := json.Compact(line, indented); err != nil {
		return err
	}
	_, err = line.WriteTo(s.out)
	return err
}

func (s *changeStream) finish(report replay.Report) error {
	rest, err := termtext.JSON(report)
	if err != nil {
		return err
	}
	if s.started {
		fmt.Fprintf(s.out, "\n  ],%s", rest[1:])
	} else {
		fmt.Fprintf(s.out, "%s],%s", changesStart, rest[1:])
	}
	return s.out.Flush()
}

func replayText(p termtext.Painter, report replay.Report) string {
	var b strings.Builder
	changed := 0
	for _, g := range report.Groups {
		changed += g.Calls
		how := cmp.Or(string(g.How), fmt.Sprintf("from %s to %s", g.Was, g.Now))
		title := fmt.Sprintf("%s: %s %s", cmp.Or(g.Rule, "(no rule)"), termtext.Count(g.Calls, "call"), how)
		var rows []termtext.Row
		for _, c := range g.Examples {
			rows = append(rows, termtext.Row{Cells: describeChange(c)})
		}
		b.WriteString(p.Paint(termtext.Bold, title) + "\n" + p.Table(rows))
		if more := g.Calls - len(g.Examples); more > 0 {
			fmt.Fprintf(&b, "  and %d more\n", more)
		}
		b.WriteString("\n")
	}
	fmt.Fprintf(&b, "%s, %d changed\n", termtext.Count(report.Calls, "call"), changed)
	note := func(n int, noun, what string) {
		if n > 0 {
			b.WriteString(p.Paint(termtext.Yellow, termtext.Count(n, noun)+" "+what) + "\n")
		}
	}
	note(report.Skipped, "call", "skipped: not decided by the policy, or not recorded whole")
	note(report.Unchecked, "result", "not in the recording, so rules on results were not tried there")
	note(report.Unreproduced, "call", "not reproduced by the recorded policy itself, and so not counted as changed")
	note(report.UnreadableLines, "line", "unreadable")
	return b.String()
}

func describeChange(c replay.Change) []string {
	const most = 100 // bytes
	clip := func(text string) string { return termtext.Shorten(text, most) }
	cells := []string{"  " + c.Time.UTC().Format(time.DateTime), cmp.Or(clip(c.Grant), "(anonymous)"), clip(c.Tool), clip(string(c.Args))}
	if c.Inexact {
		cells = append(cells, "(recorded only in part)")
	}
	return cells
}
