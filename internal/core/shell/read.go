// Package shell reads a shell command into its words, and judges them against
// the entries of a command_in condition.
//
// It reads only text whose words bash and a POSIX shell both pass to programs as
// they are written: simple commands, quotes, lists and pipes. Whatever the shell
// would have to work out first makes the whole text unknown.
package shell

import (
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// The parser recurses without a limit of its own, so these are checked before it runs.
const (
	maxLength   = 32 << 10
	maxBrackets = 500
)

// A problem says what kind of part cannot be read or is not allowed. It never
// quotes the command, since it goes to the audit log. The empty one is success.
type problem string

// A command is a program and its arguments.
type command []word

// Read returns the words of each command in shell text, or in a list of strings,
// which is one command. It fails where command_in is unknown whatever its entries,
// and for a glob that could become a program, an option or "..". Other globs stay as written.
func Read(v jsonval.Value) (commands [][]string, ok bool) {
	r := newReader()
	defer r.release()
	if r.read(v) != "" {
		return nil, false
	}
	for _, c := range r.commands {
		texts := make([]string, len(c))
		for i, w := range c {
			if w.isGlob() && (i == 0 || w.mayBeOption() || w.mayClimb()) {
				return nil, false
			}
			texts[i] = w.text
		}
		commands = append(commands, texts)
	}
	return commands, true
}

// StartsWithProgram reports whether a list could run as one command, since its first element is one word.
func StartsWithProgram(list []any) bool {
	return len(list) > 0 && jsonval.Of(list[0]).Kind == jsonval.String && !strings.Contains(jsonval.Of(list[0]).Text, " ")
}

// A reader holds the commands of one value, until it is released.
type reader struct {
	parser   *syntax.Parser
	source   strings.Reader
	words    []word // of all commands
	commands []command
}

// Parsing as bash is enough: each thing that only bash has becomes a node that the reader refuses.
var readers = sync.Pool{New: func() any { return &reader{parser: syntax.NewParser(syntax.Variant(syntax.LangBash))} }}

func newReader() *reader { return readers.Get().(*reader) }

func (r *reader) release() {
	r.words, r.commands = r.words[:0], r.commands[:0]
	readers.Put(r)
}

// read fills in r.commands. If it fails within a command, that one is the last of them.
func (r *reader) read(v jsonval.Value) (p problem) {
	switch v.Kind {
	case jsonval.String:
		p = r.readText(v.Text)
	case jsonval.List:
		p = r.readList(v.List())
	default:
		p = "is neither text nor a list of strings"
	}
	if p == "" && len(r.words) == 0 {
		return "is empty"
	}
	return p
}

func (r *reader) readList(list []any) problem {
	length := 0
	for _, element := range list {
		v := jsonval.Of(element)
		if v.Kind != jsonval.String {
			return "is neither text nor a list of strings"
		}
		length += len(v.Text)
		if p := checkText(v.Text, length+len(r.words)); p != "" {
			return p
		}
		r.words = append(r.words, word{text: v.Text})
	}
	if len(list) > 0 {
		r.commands = append(r.commands, r.words)
	}
	return ""
}

// checkText checks text that brings a value to the given length.
func checkText(text string, length int) problem {
	if length > maxLength {
		return "is longer than 32 KiB"
	}
	for _, c := range text {
		if (c < ' ' || c > '~') && c != '\t' && c != '\n' && (unicode.IsControl(c) || c == utf8.RuneError) {
			return "has a control character or is not UTF-8"
		}
	}
	return ""
}

func (r *reader) readText(text string) problem {
	if p := checkText(text, len(text)); p != "" {
		return p
	}
	if len(text) > maxBrackets && strings.Count(text, "(")+strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return "opens more than 500 brackets"
	}
	// The parser and the shells disagree on a backslash before a new line: it can
	// hide "$(" in quotes, and a command after a comment.
	if n := strings.Count(text, "\\\n"); n > 0 {
		if n != strings.Count(text, " \\\n")+strings.Count(text, "\t\\\n") || strings.Contains(text, "#") {
			return "continues a line within a word, or in a text with #"
		}
	}
	r.source.Reset(text)
	file, err := r.parser.Parse(&r.source, "")
	if err != nil {
		return "is not valid shell syntax"
	}
	for _, stmt := range file.Stmts {
		if p := r.statement(stmt); p != "" {
			return p
		}
	}
	return ""
}

func (r *reader) statement(stmt *syntax.Stmt) problem {
	plain := !stmt.Negated && !stmt.Background
	if pair, ok := stmt.Cmd.(*syntax.BinaryCmd); ok && plain && pair.Op != syntax.PipeAll && len(stmt.Redirs) == 0 {
		if p := r.statement(pair.X); p != "" {
			return p
		}
		return r.statement(pair.Y)
	}
	start := len(r.words)
	p := problem("uses ! or &")
	if plain {
		p = r.simpleCommand(stmt)
	}
	r.commands = append(r.commands, r.words[start:])
	return p
}

func (r *reader) simpleCommand(stmt *syntax.Stmt) problem {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok {
		return "is not a simple command"
	}
	if len(call.Assigns) > 0 {
		return "sets a variable"
	}
	for _, redirect := range stmt.Redirs {
		if !isHarmless(redirect) {
			return "has a redirection other than 2>&1, >&2 or one on /dev/null"
		}
	}
	for _, arg := range call.Args {
		w, p := readWord(arg)
		if p != "" {
			return p
		}
		r.words = append(r.words, w)
	}
	return ""
}

// isHarmless reports whether a redirection only merges or drops a standard stream.
func isHarmless(redirect *syntax.Redirect) bool {
	stream := ""
	if redirect.N != nil {
		stream = redirect.N.Value
	}
	switch redirect.Op {
	case syntax.DplOut:
		target := redirect.Word.Lit()
		return stream == "2" && target == "1" || (stream == "" || stream == "1") && target == "2"
	case syntax.RdrIn, syntax.RdrOut, syntax.AppOut:
		target, p := readWord(redirect.Word)
		return p == "" && target.text == "/dev/null" && (stream == "" || stream == "0" || stream == "1" || stream == "2")
	}
	return false
}
