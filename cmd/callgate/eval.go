package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/explain"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/stage"
	"github.com/callgate/callgate/internal/vet/toollist"
	"github.com/callgate/callgate/internal/vet/witness"
)

type evalFlags struct {
	caller                    callgate.Caller
	claims, tools, at, result string
	resource, prompt          bool
	labels, values            []string
}

func newEval() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval POLICY TOOL [ARGS_JSON]",
		Short: "Judge one call, and say why",
		Long: `Judge one call with empty counters and memory: the outcome, the rule that
decided, where that stands, and what would be charged, labelled and remembered.
A call that would not run, or whose result would be withheld, exits 1.

ARGS_JSON and --claims are a JSON object, @FILE, or - for stdin.
` + policyHelp,
		Example: `  callgate eval policy.json create_charge '{"amount": 4200, "currency": "usd"}'
  callgate eval policy.rego deploy @args.json --grant alice --claims '{"role": "admin"}'
  callgate eval policy.json read_file '{}' --tools tools.json --result @reply.txt
  callgate eval policy.json send_email '{"to": "ann@example.com"}' --label untrusted --remember contacts=ann@example.com
  callgate eval --policy company.rego --policy team.json deploy --at 2030-01-05T23:00:00Z
  callgate eval policy.json --resource file:///srv/docs/plan.md`,
	}
	flagged := addPolicyFlag(cmd)
	var f evalFlags
	flags := cmd.Flags()
	flags.StringVar(&f.caller.Grant, "grant", "", "call as the grant `NAME`")
	flags.StringVar(&f.caller.Session, "session", "", "call in the session `ID`")
	flags.StringVar(&f.claims, "claims", "{}", "the caller's claims, as `JSON`")
	flags.StringVar(&f.tools, "tools", "", "take the tool's schemas and annotations from the saved list `FILE`")
	flags.StringVar(&f.at, "at", "", "call at `TIME`, such as 2030-01-07T12:00:00Z (default: now)")
	flags.StringArrayVar(&f.labels, "label", nil, "assume that the label `NAME` is set; may be repeated")
	flags.StringArrayVar(&f.values, "remember", nil, "assume that a memory holds a value, as `NAME=VALUE`; may be repeated")
	flags.StringVar(&f.result, "result", "", "have the handler return `TEXT`, which may be JSON, @FILE or -")
	flags.BoolVar(&f.resource, "resource", false, "TOOL is the URI of a resource to read")
	flags.BoolVar(&f.prompt, "prompt", false, "TOOL is the name of a prompt to get")
	addRegoFlags(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, args, err := cutPolicy(cmd, *flagged, args)
		if err := cmp.Or(err, wantSome("TOOL")(cmd, args), wantAtMost(cmd, args, 2)); err != nil {
			return err
		}
		scene, err := f.scene(cmd, args)
		if err != nil {
			return err
		}
		loaded, err := loadForCall(paths, scene.Call)
		if err != nil {
			return err
		}
		result, err := scene.Explain(cmd.Context(), loaded)
		if err != nil {
			return err
		}
		return cmp.Or(format.print(cmd, result, result.Text(painter(cmd))), findingsIf(result.Outcome != callgate.Allowed))
	}
	return cmd
}

// scene returns what the flags, TOOL and ARGS_JSON describe.
func (f *evalFlags) scene(cmd *cobra.Command, args []string) (s explain.Scene, err error) {
	s = explain.Scene{Call: stage.Call{Name: args[0], Caller: f.caller}, Time: time.Now(), Labels: f.labels}
	switch {
	case f.resource && f.prompt:
		return s, usageError(cmd, "give --resource or --prompt, not both")
	case f.resource && len(args) > 1:
		return s, usageError(cmd, "a resource has no arguments but its URI")
	case (f.resource || f.prompt) && f.tools != "":
		return s, usageError(cmd, "--tools is only for a tool")
	case f.resource:
		s.Call.Target = callgate.TargetResource
	case f.prompt:
		s.Call.Target = callgate.TargetPrompt
	}
	if cmd.Flags().Changed("at") {
		var ok bool
		if s.Time, ok = stage.ParseTime(f.at); !ok {
			return s, usageError(cmd, "--at %q is not a time such as 2030-01-07T12:00:00Z or 2030-01-07T13:00:00+01:00", f.at)
		}
	}
	for _, given := range f.values {
		name, value, ok := strings.Cut(given, "=")
		if !ok {
			return s, usageError(cmd, "--remember must be NAME=VALUE")
		}
		s.Values = append(s.Values, explain.Value{Memory: name, Value: jsonOrText(value)})
	}

	sent, err := readObject(cmd, "ARGS_JSON", append(args, "{}")[1])
	if err != nil {
		return s, err
	}
	s.Call.Args = sent.JSON() // as text, so that the guard sees a repeated key
	if s.Call.Caller.Claims, err = readClaims(cmd, f.claims); err != nil {
		return s, err
	}
	if cmd.Flags().Changed("result") {
		_, text, err := readGiven(cmd, "--result", f.result)
		if err != nil {
			return s, err
		}
		result := jsonval.Text(bytes.TrimSpace(syntax.Text(text)))
		if s.Result = string(syntax.Text(text)); result.IsObject() && jsonval.Valid(result) {
			s.Result = result
		}
	}
	if f.tools != "" {
		err = describeTool(cmd, &s.Call, f.tools)
	}
	return s, err
}

// jsonOrText takes 42 for a number and true for a boolean, and text that is not JSON as it is.
func jsonOrText(text string) any {
	if value, err := jsonval.Decode([]byte(text)); err == nil {
		return value
	}
	return text
}

// loadForCall loads the policies, reports the faults of all, and finds what admits a call in each JSON policy.
func loadForCall(paths []string, call stage.Call) (policies []explain.Policy, faults error) {
	for _, path := range paths {
		excuseFromDataWarning(path)
	}
	for _, path := range paths {
		var policy explain.Policy
		var err error
		if witness.IsRego(path) {
			policy.Evaluator, err = loadPolicy(path)
		} else {
			policy, err = loadJSONForCall(path, call)
		}
		policies, faults = append(policies, policy), errors.Join(faults, err)
	}
	return policies, faults
}

func loadJSONForCall(path string, call stage.Call) (policy explain.Policy, err error) {
	src, err := syntax.Read(path) // once, since it may be a pipe
	if err != nil {
		return policy, err
	}
	doc, err := lint.Parse(path, src)
	if err != nil {
		return policy, err
	}
	if call.Target == "" {
		rule, at := doc.Admits(call.Name)
		policy.AdmittedBy = callgate.Rule{Name: rule, File: at.File, Line: at.Line, Column: at.Column}
	}
	policy.Evaluator, err = evaluator(callgate.Parse(path, src))
	return policy, err
}

func describeTool(cmd *cobra.Command, call *stage.Call, path string) error {
	listing, err := readListing(cmd, path)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(listing.Tools, func(t toollist.Tool) bool { return t.Name == call.Name })
	if i < 0 {
		return fmt.Errorf("%s has no tool %q", path, call.Name)
	}
	call.Tool = stage.NewTool(listing.Tools[i].Definition)
	return nil
}
