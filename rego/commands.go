package rego

import (
	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"
	"github.com/open-policy-agent/opa/v1/types"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/shell"
)

// ownBuiltins are callgate's. Those for authors give Rego the reading of shell commands that policy.json has.
var ownBuiltins = []*topdown.Builtin{
	undecided,
	needs,
	{Decl: &ast.Builtin{Name: "callgate.command_in", Decl: types.NewFunction(types.Args(types.A, types.A), types.B)}, Func: commandIn},
	{Decl: &ast.Builtin{Name: "callgate.commands", Decl: types.NewFunction(types.Args(types.A), types.NewArray(nil, types.NewArray(nil, types.S)))}, Func: commands},
}

var commandLists cache[shell.Entries]

// commandIn is true if each command matches an entry. Where the operator is unknown, it is false.
func commandIn(_ topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	entries, err := commandLists.get(operands[1].Value, func(text []byte) (shell.Entries, error) {
		c := cond.Condition{Path: &args.Path{}, Op: "command_in"}
		c.Value, _ = jsonval.Decode(text)
		err := c.Compile()
		return c.Commands, err
	})
	if err != nil {
		return err
	}
	command, _ := ast.JSON(operands[0].Value) // if this fails, null is no command
	each, _ := entries.Judge(jsonval.Of(command))
	return yield(ast.InternedTerm(each == jsonval.True))
}

// commands gives the words of each command. Text that cannot be read denies the call, since undefined would switch a deny rule off.
func commands(b topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	command, _ := ast.JSON(operands[0].Value)
	words, ok := shell.Read(jsonval.Of(command))
	if !ok {
		runOf(b).distrust("a command uses a feature of the shell that the policy cannot judge")
		return nil
	}
	value, err := ast.InterfaceToValue(words)
	if err != nil {
		return err
	}
	return yield(ast.NewTerm(value))
}
