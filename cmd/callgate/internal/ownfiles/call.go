package ownfiles

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/callgate/callgate"
)

// This file finds the paths in a call, and which of them the call would move or delete.

// What an argument is for, by the end or the start of its name in lower case.
var (
	proseEnds         = strings.Fields("content contents text body message description title comment summary subject thought old_string new_string oldstring newstring old_str new_str")
	workingDirStarts  = strings.Fields("cwd work repo project root base")
	destinationStarts = strings.Fields("dest dst to_ new")
	pathParts         = strings.Fields("path file filename dir directory folder cwd source src from dest dst target output command cmd arg script shell exec run bash terminal python")
	actionNames       = strings.Fields("action operation op mode method command")
)

func anyOf(list []string, test func(text, part string) bool, text string) bool {
	return slices.ContainsFunc(list, func(part string) bool { return test(text, part) })
}

// isRemoval reports whether the name of a tool or an action says that it moves or deletes.
func isRemoval(name string) bool {
	name = strings.ToLower(name)
	return anyOf(removalParts, strings.Contains, name) || anyOf(shortRemovals, strings.Contains, name) && shortRemoval.MatchString(name)
}

var (
	removalParts  = strings.Fields("move rename delete unlink trash erase destroy purge rmdir")
	shortRemovals = strings.Fields("rm mv del")
	shortRemoval  = regexp.MustCompile(`(^|[^a-z])(` + strings.Join(shortRemovals, "|") + `)($|[^a-z])`)

	// otherThings matches the name of a tool whose path only says where a branch or the like is to be deleted.
	otherThings = regexp.MustCompile(`(?i)branch|(^|[^a-z])tag|stash|git.?remote|symbol|dependenc`)
)

// A verb is a program or a function that moves or deletes its operands.
type verb int

const (
	mover verb = iota + 1 // its last operand is where the others go
	remover
)

// verbOf returns the verb that a word such as "/bin/rm" or "shutil.rmtree" ends in, or zero.
func verbOf(word string) verb {
	word = word[max(0, len(word)-16):] // no verb is longer
	switch strings.ToLower(word[strings.LastIndexAny(word, `./\`)+1:]) {
	case "mv", "move", "move-item":
		return mover
	case "rm", "rmdir", "rd", "del", "ren", "rename", "shred", "trash", "rimraf", "remove-item", "rename-item", "rmtree", "rmsync", "renamesync", "removeall":
		return remover
	}
	return 0
}

// An argument is a text in a call, with the name of the member that holds it in lower case.
type argument struct{ name, text string }

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// argumentsOf appends the texts in a call. It reads the JSON as it was sent, since a server may take any of a repeated key's values.
func argumentsOf(call callgate.Call, args []argument) (_ []argument, err error) {
	raw := call.RawArgs
	if len(raw) == 0 {
		if raw, err = json.Marshal(call.Args); err != nil {
			return nil, err
		}
	}
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	decoder.Reset(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for names := make([]string, 1, 8); ; { // the last key at each depth; a list inherits its own
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, err
		}
		depth := decoder.StackDepth()
		names = append(names, names[len(names)-1])[:depth+1]
		switch within, read := decoder.StackIndex(depth); {
		case depth == 0:
			return args, nil
		case token.Kind() != '"':
		case within == '[' || read%2 == 0:
			args = append(args, argument{strings.ToLower(names[depth]), token.String()})
		default:
			if names[depth] = token.String(); strings.ContainsAny(names[depth], `./\`) { // some tools take a map from paths to contents
				args = append(args, argument{"", names[depth]})
			}
		}
	}
}

func (s *search) inCall(ctx context.Context, call callgate.Call, args []argument) bool {
	removes := call.Target == "" && isRemoval(call.Tool)
	var dirs []string
	for _, a := range args {
		removes = removes || verbOf(a.text) != 0 || slices.Contains(actionNames, a.name) && !strings.ContainsAny(a.text, " \t") && isRemoval(a.text)
		if anyOf(workingDirStarts, strings.HasPrefix, a.name) {
			dirs = append(dirs, a.text)
		}
	}
	removes, dirs = removes && !otherThings.MatchString(call.Tool), s.movedTo(dirs...)
	for _, a := range args {
		s.dirs, s.wordsArePaths = dirs, expectsPaths(call.Tool, a.name)
		if !s.wordsArePaths && s.isOrdinary(a.text) {
			continue
		}
		isProse := anyOf(proseEnds, strings.HasSuffix, a.name) && !strings.HasSuffix(a.name, "context")
		// A document may well mention "policy.json". Only a full path in it is surely the guard's file.
		if isProse && strings.ContainsAny(a.text, " \n") && !slices.ContainsFunc(s.files, func(f file) bool { return strings.Contains(a.text, f.path) }) {
			continue
		}
		isPlace := anyOf(workingDirStarts, strings.HasPrefix, a.name)
		folders := s.folders
		isOperand := !isProse && !isPlace && a.name != "to" && !anyOf(destinationStarts, strings.HasPrefix, a.name)
		if s.inText(ctx, a.text, removes && isOperand && (s.wordsArePaths || strings.ContainsAny(a.text, `./\*~`))) {
			return true
		}
		if isPlace {
			s.folders = folders
		}
	}
	return slices.ContainsFunc(s.namesakes, func(f file) bool { return slices.Contains(s.folders, f) })
}

// expectsPaths reports whether an argument is one for a path or a command. If its own name says little, the tool's decides.
func expectsPaths(tool, name string) bool {
	if name == "" || name == "name" || name == "input" || name == "code" {
		name = strings.ToLower(tool)
	}
	name = strings.TrimSuffix(name, "s")
	return slices.ContainsFunc(pathParts, func(part string) bool { return strings.HasPrefix(name, part) || strings.HasSuffix(name, part) })
}

// isOrdinary reports whether a text, such as an ID, an address or a query, names no file and removes nothing. Most do not need a closer look.
func (s *search) isOrdinary(text string) bool {
	if strings.ContainsAny(text, `/\*$%~`+quotes) || strings.HasPrefix(text, ".") {
		return false
	}
	text = fold(text)
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if word == "delete" || word == "remove" || verbOf(word) != 0 {
			return false
		}
	}
	return !slices.ContainsFunc(s.files, func(f file) bool { return strings.Contains(text, f.name) })
}

// movedTo returns the directories that relative paths start from, after a change to one of these.
func (s *search) movedTo(paths ...string) []string {
	if dirs := directories(s.dirs, paths); dirs != nil {
		return dirs
	}
	return s.dirs
}

// inText reads a text as one path, and as a command line.
func (s *search) inText(ctx context.Context, text string, removed bool) bool {
	dirs := s.dirs
	if removed && !slices.Equal(dirs, s.starts) { // the server may ignore an argument such as "cwd"
		s.dirs = slices.Concat(dirs, s.starts)
	}
	if s.inWord(text, removed) {
		return true
	}
	if !strings.ContainsAny(text, `$\`+quotes+betweenWords+betweenCommands) {
		return false
	}
	text = os.ExpandEnv(text)
	// Quotes may keep a path with spaces together, or hold a whole script.
	for _, heedQuotes := range []bool{true, false} {
		s.dirs = dirs
		for _, words := range split(text, heedQuotes) {
			if ctx.Err() != nil || s.inCommand(words) {
				return ctx.Err() == nil
			}
		}
		if !strings.ContainsAny(text, `\`+quotes) {
			break
		}
	}
	return false
}

func (s *search) inCommand(words []string) bool {
	if len(words) == 2 && words[0] == "cd" {
		s.dirs = s.movedTo(words[1])
		return false
	}
	first, last := slices.IndexFunc(words, func(word string) bool { return verbOf(word) != 0 }), len(words)-1
	switch {
	case slices.Contains(words, "-delete"): // find deletes what its -name matches, or else all
		first = max(0, slices.Index(words, "-name"))
	case first < 0:
		first = last
	case verbOf(words[first]) == mover:
		last--
	}
	for i, word := range words {
		if s.inWord(word, first < i && i <= last) {
			return true
		}
	}
	return false
}

// inWord reads a word as a path, as a URI, and as a path with something before or after it: -oFILE, @FILE, FILE:12.
func (s *search) inWord(word string, removed bool) bool {
	if len(word) > maxPath || strings.HasPrefix(word, "https://") || strings.HasPrefix(word, "http://") {
		return false
	}
	if !strings.ContainsAny(word, ":@?#%") && !strings.HasPrefix(word, "-") {
		return s.inPath(word, removed)
	}
	paths := append(strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(":@?#", r) }), word)
	if u, err := url.Parse(word); err == nil && u.Path != word {
		paths = append(paths, u.Path, u.Host+u.Path)
	}
	if len(word) > 2 && word[0] == '-' {
		paths = append(paths, word[2:])
	}
	return slices.ContainsFunc(paths, func(p string) bool { return s.inPath(p, removed) })
}

const (
	quotes          = `"'`
	betweenWords    = " \t\r<>(){}[],=`"
	betweenCommands = ";&|\n"
)

// split returns the words of each command in a text. It needs no valid syntax,
// as the text may be for any shell, or be Python or SQL.
func split(text string, heedQuotes bool) (commands [][]string) {
	var words []string
	var word []byte
	var quote byte
	text += "\n"
	for i := 0; i < len(text); i++ {
		c := text[i]
		isQuote, endsCommand := strings.IndexByte(quotes, c) >= 0, strings.IndexByte(betweenCommands, c) >= 0
		switch {
		case heedQuotes && c == '\\' && os.PathSeparator != c && i+2 < len(text):
			i++
			word = append(word, text[i])
		case heedQuotes && isQuote && (quote == 0 || quote == c):
			quote ^= c // opens or closes
		case quote == 0 && (isQuote || endsCommand || strings.IndexByte(betweenWords, c) >= 0):
			if len(word) > 0 {
				words, word = append(words, string(word)), word[:0]
			}
			if endsCommand && words != nil {
				commands, words = append(commands, words), nil
			}
		default:
			word = append(word, c)
		}
	}
	return commands
}
