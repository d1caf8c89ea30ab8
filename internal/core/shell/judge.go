package shell

import (
	"fmt"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/match"
)

// Judge reports whether each command in a value matches an entry, and whether some
// command does. The value is shell text, or a list of strings, which is one command.
// Both answers are unknown if it cannot be read.
func (entries Entries) Judge(v jsonval.Value) (each, some jsonval.Truth) {
	r := newReader()
	defer r.release()
	if r.read(v) != "" {
		return jsonval.Maybe, jsonval.Maybe
	}
	each, some = jsonval.True, jsonval.False
	for _, c := range r.commands {
		answer := entries.judge(c)
		each, some = min(each, answer), max(some, answer)
	}
	return each, some
}

// Explain says why not each command in a value matches, and what would. It returns ""
// if each does. It names a part of the value by its place, and never quotes it.
func (entries Entries) Explain(v jsonval.Value) string {
	r := newReader()
	defer r.release()
	if p := r.read(v); p != "" {
		place := "the command"
		if len(r.commands) > 0 {
			place = fmt.Sprint("command ", len(r.commands))
		}
		return fmt.Sprintf("%s %s; allowed, in plain words: %s", place, p, entries)
	}
	for i, c := range r.commands {
		if entries.judge(c) == jsonval.True {
			continue
		}
		// The entry that reads furthest is most likely the one that was meant.
		furthest, why := 0, fmt.Sprintf("command %d is not listed; allowed: %s", i+1, entries)
		for _, e := range entries {
			if e.starts(c) {
				if at, p := e.checkRest(c); at > furthest {
					furthest, why = at, fmt.Sprintf("word %d of command %d %s; allowed: %s", at+1, i+1, p, e)
				}
			}
		}
		return why
	}
	return ""
}

func (entries Entries) judge(c command) jsonval.Truth {
	answer := jsonval.False
	for i := range entries {
		e := &entries[i]
		if e.starts(c) {
			if _, p := e.checkRest(c); p == "" {
				return jsonval.True
			}
		}
		if e.resembles(c) {
			answer = jsonval.Maybe
		}
	}
	return answer
}

// starts reports whether a command starts with the entry's words.
func (e *Entry) starts(c command) bool {
	return len(c) >= len(e.Run) && slices.EqualFunc(c[:len(e.Run)], e.Run, func(w word, want string) bool { return w.text == want && !w.isGlob() })
}

// resembles reports whether a command could be another spelling of the entry, as
// "git -C x push -fu" is of "git push -f".
func (e *Entry) resembles(c command) bool {
	if c[0].text != e.Run[0] && !c[0].isGlob() {
		return false
	}
	for _, want := range e.Run[1:] {
		if !isOption(want) && !slices.ContainsFunc(c, func(w word) bool { return w.text == want || w.isGlob() }) {
			return false
		}
	}
	return true
}

// checkRest finds the first word after the entry's own that it does not admit.
func (e *Entry) checkRest(c command) (at int, p problem) {
	optionsEnded := slices.Contains(e.Run, "--")
	for at = len(e.Run); at < len(c); at++ {
		w := c[at]
		switch {
		case w.mayBeOption():
			p = "is an unquoted glob that could match an option (quote it, or start it with ./)"
		case isOption(w.text) && !e.hasOption(w.text):
			p = "is an option that is not listed"
		case !isOption(w.text) || optionsEnded:
			// After "--" a word with a dash must pass both ways, since "--" may have been an option's value.
			p = e.checkOperand(w)
		}
		if p != "" {
			break
		}
		optionsEnded = optionsEnded || w.text == "--"
	}
	return at, p
}

func (e *Entry) checkOperand(w word) problem {
	switch {
	case e.Operands:
		return ""
	case e.Under == nil:
		return "is an operand, and none is allowed"
	case e.isUnder(w.text) != jsonval.True, w.isGlob() && (w.mayClimb() || e.isUnder(w.folder()+".") != jsonval.True):
		return "is not surely a path under the listed directories"
	}
	return ""
}

func isOption(text string) bool { return strings.HasPrefix(text, "-") }

func (e *Entry) hasOption(text string) bool {
	letters := strings.TrimRight(text[1:], "0123456789")
	for _, option := range e.Options {
		if option == "-#" {
			if letters == "" && text != "-" {
				return true
			}
		} else if match.Glob(option, text) {
			return true
		}
	}
	// One-letter options may be joined, and end in digits.
	for _, letter := range []byte(letters) {
		if letter == '-' || letter == '#' || !slices.ContainsFunc(e.Options, func(option string) bool { return option[1:] == string(letter) }) {
			return false
		}
	}
	return letters != ""
}
