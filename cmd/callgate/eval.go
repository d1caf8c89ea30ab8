package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/explain"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/lint"
	"github.com/callgate/callgate/internal/toollist"
)

func newEval() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "eval POLICY TOOL [ARGS_JSON]",
		Short: "Judge one call, and say why",
		Long: `Judge one call with empty counters: the outcome, the rule that decided, where
that stands, and what would be charged. A call that would not run exits 1.

ARGS_JSON and --claims are a JSON object, @FILE, or - for stdin.
` + policyHelp,
		Example: `  callgate eval policy.json create_charge '{"amount": 4200, "currency": "usd"}'
  callgate eval policy.rego deploy @args.json --grant alice --claims '{"role": "admin"}'
  callgate eval policy.json read_file '{}' --tools tools.json`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return wantArgs("POLICY", "TOOL", "ARGS_JSON")(cmd, args)
			}
			return wantArgs("POLICY", "TOOL")(cmd, args)
		},
	}
	var call callgate.Call
	cmd.Flags().StringVar(&call.Caller.Grant, "grant", "", "call as the grant `NAME`")
	cmd.Flags().StringVar(&call.Caller.Session, "session", "", "call in the session `ID`")
	claims := cmd.Flags().String("claims", "{}", "the caller's claims, as `JSON`")
	tools := cmd.Flags().String("tools", "", "take the tool's schema and annotations from the saved list `FILE`")
	addRegoFlags(cmd)
	format := addFormat(cmd, "text", "json")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		call.Tool = args[1]
		policy, admittedBy, err := loadForTool(args[0], call.Tool)
		if err != nil {
			return err
		}
		sent, err := readObject(cmd, "ARGS_JSON", append(args, "{}")[2])
		if err != nil {
			return err
		}
		call.RawArgs = sent.JSON() // as text, so that the guard sees a repeated key
		given, err := readObject(cmd, "--claims", *claims)
		if err != nil {
			return err
		}
		if call.Caller.Claims = given.Any().(map[string]any); given.Err() != nil {
			return given.Err()
		}
		if *tools != "" {
			if err := describeTool(cmd, &call, *tools); err != nil {
				return err
			}
		}

		result := explain.Call(cmd.Context(), policy, call, admittedBy)
		if err := format.print(cmd, result, result.Text(painter(cmd))); err != nil || result.Outcome == callgate.Allowed {
			return err
		}
		return errFindings
	}
	return cmd
}

// loadForTool is loadPolicy that also finds what admits a tool in a JSON policy.
func loadForTool(path, tool string) (_ callgate.Evaluator, admittedBy callgate.Rule, _ error) {
	if isRego(path) {
		policy, err := loadPolicy(path)
		return policy, admittedBy, err
	}
	src, err := jsonfile.Read(path) // once, since it may be a pipe
	if err != nil {
		return nil, admittedBy, err
	}
	doc, err := lint.Parse(path, src)
	if err != nil {
		return nil, admittedBy, err
	}
	rule, at := doc.Admits(tool)
	policy, err := evaluator(callgate.Parse(path, src))
	return policy, callgate.Rule{Name: rule, File: at.File, Line: at.Line, Column: at.Column}, err
}

// readObject reads a JSON object that is given as text, as @FILE, or as - for stdin.
func readObject(cmd *cobra.Command, name, given string) (object jsonfile.Node, err error) {
	src := []byte(given)
	if path, ok := strings.CutPrefix(given, "@"); ok {
		name = path
		src, err = jsonfile.Read(path)
	} else if given == "-" {
		src, err = io.ReadAll(io.LimitReader(cmd.InOrStdin(), jsonfile.MaxSize+1))
	}
	if err != nil {
		return object, err
	}
	if object, err = jsonfile.Parse(name, src); err != nil && string(src) == given && !strings.Contains(given, `"`) {
		return object, errors.Join(err, errors.New(`want an object such as '{"key": "value"}'; if the shell drops the quotes, use @FILE`))
	}
	if err == nil && object.Kind() != jsonfile.Map {
		err = fmt.Errorf("%s must be a JSON object, not %s", name, object.Kind())
	}
	return object, err
}

func describeTool(cmd *cobra.Command, call *callgate.Call, path string) error {
	tools, err := readTools(cmd, path)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tools, func(t toollist.Tool) bool { return t.Name == call.Tool })
	if i < 0 {
		return fmt.Errorf("%s has no tool %q", path, call.Tool)
	}
	call.Schema, call.Annotations = tools[i].Input(), tools[i].Annotations()
	return nil
}
