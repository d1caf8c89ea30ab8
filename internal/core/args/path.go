// Package args reads a call's arguments the way its handler will. It follows
// paths, finds keys and values that a handler may read otherwise than a rule,
// and works out the schema's defaults. JSON and Rego policies both use it.
//
// Where a union's branches give different defaults, each branch that the call can
// match makes a version of the arguments. Only a const, an enum or the value's type
// rules a branch out, since servers ignore extra keys. test/differential checks all
// this against real TypeScript, Python and Go servers, on seeded random schemas.
package args

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unique"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/syntax"
)

// Root is where a path starts.
type Root uint8

// The roots.
const (
	FromArgs Root = iota
	FromGrant
	FromClaims
	FromToolName
	FromAnnotations
	FromHour
	FromWeekday
	FromMemory
	FromResult
)

var rootNames = []string{
	FromArgs: "args", FromGrant: "caller.grant", FromClaims: "caller.claims", FromToolName: "tool.name", FromAnnotations: "tool.annotations",
	FromHour: "time.hour", FromWeekday: "time.weekday", FromMemory: "memory", FromResult: "result",
}

// Path names a value of a call, such as args.items[*].price.
type Path struct {
	Text  string // in one spelling, however it was written
	Root  Root
	Steps []Step

	// These are set if the path is just args.key.
	key    unique.Handle[string]
	bucket byte
}

// Step is one move into an object or a list.
type Step struct {
	Key   string
	Index int // ByKey, Each, or the index of an element
}

// The steps that are not an index.
const (
	ByKey = -1
	Each  = -2
)

// HasStar reports whether the path can name more than one value.
func (p *Path) HasStar() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Index == Each })
}

// Each returns the path with a star added.
func (p *Path) Each() *Path {
	return &Path{Text: p.Text + "[*]", Root: p.Root, Steps: slices.Concat(p.Steps, each)}
}

// From reports whether p, which may be nil, starts at one of the roots.
func (p *Path) From(roots ...Root) bool { return p != nil && slices.Contains(roots, p.Root) }

// ParsePath reads a path.
func ParsePath(text string) (*Path, error) {
	p, rest := &Path{}, ""
	for root, name := range rootNames {
		if after, ok := strings.CutPrefix(text, name); ok && (after == "" || after[0] == '.' || after[0] == '[') {
			p.Root, p.Text, rest = Root(root), name, after
		}
	}
	if p.Text == "" {
		return nil, unknownRoot(text)
	}
	for rest != "" && len(p.Steps) <= syntax.MaxDepth {
		step, after, err := parseStep(rest)
		if err != nil {
			return nil, err
		}
		p.Steps, p.Text, rest = append(p.Steps, step), p.Text+step.String(), after
	}
	root, hasKey := rootNames[p.Root], len(p.Steps) > 0 && p.Steps[0].Index == ByKey
	switch {
	case len(p.Steps) > syntax.MaxDepth:
		return nil, fmt.Errorf("it has more than %d steps", syntax.MaxDepth)
	case p.From(FromGrant, FromToolName, FromHour, FromWeekday) && p.Steps != nil:
		return nil, fmt.Errorf("%s has no parts", root)
	case !hasKey && (p.From(FromClaims, FromAnnotations, FromMemory) || p.From(FromArgs) && p.Steps != nil):
		return nil, fmt.Errorf("it must name a key, as in %s.name", root)
	case p.From(FromMemory) && len(p.Steps) > 1:
		return nil, errors.New("a memory has no parts")
	case p.From(FromArgs) && len(p.Steps) == 1:
		p.key, p.bucket = unique.Make(p.Steps[0].Key), Bucket(p.Steps[0].Key)
	}
	return p, nil
}

func unknownRoot(text string) error {
	rule := `it must start with "args." or one of ` + strings.Join(rootNames[1:], ", ")
	if near := likelyMeant(text); near != "" {
		return fmt.Errorf("%s; did you mean %s?", rule, syntax.Quote(near))
	}
	return errors.New(rule)
}

// likelyMeant mends a path's root. Where unsure it returns "", since a path
// that loads but names nothing would switch its rule off.
func likelyMeant(text string) string {
	head, rest := cutKey(strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(text), "$."), "input."))
	groups := []string{"caller", "tool", "time"}
	if syntax.Nearest(head, groups) != "" && (rest != "" || slices.Contains(groups, head)) {
		group := syntax.Nearest(head, groups) + "."
		head, rest = cutKey(strings.TrimPrefix(rest, "."))
		for _, name := range rootNames {
			if field, ok := strings.CutPrefix(name, group); ok && syntax.Nearest(head, []string{field}) != "" {
				return name + rest
			}
		}
		return ""
	}
	for _, name := range rootNames {
		last := name[strings.Index(name, ".")+1:]
		isNear := strings.EqualFold(head, last) || rest != "" && syntax.Nearest(head, []string{last}) != ""
		if isNear && last != "name" || head == strings.Replace(name, ".", "_", 1) { // "name" alone is likelier an argument
			return name + rest
		}
	}
	switch {
	case rest != "" && syntax.Nearest(head, []string{"arguments", "params"}) != "":
		return "args" + strings.TrimPrefix(strings.TrimPrefix(rest, ".arguments"), ".args")
	case slices.Contains([]string{"", "session", "headers", "state", "response", "output"}, head):
		return ""
	}
	return "args." + head + rest
}

// cutKey cuts text before its first dot or bracket.
func cutKey(text string) (key, rest string) {
	if end := strings.IndexAny(text, ".["); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

func parseStep(text string) (step Step, rest string, err error) {
	switch {
	case text[0] == '.':
		key, rest := cutKey(text[1:])
		if !isPlainKey(key) {
			return step, "", fmt.Errorf(`%s is not a plain key; write a list's element as [0] or [*], and any other key as ["key"]`, syntax.Quote(key))
		}
		return Step{key, ByKey}, rest, nil
	case strings.HasPrefix(text, `["`):
		decoder := json.NewDecoder(strings.NewReader(text[1:]))
		if decoder.Decode(&step.Key) == nil {
			if rest, closed := strings.CutPrefix(text[1+decoder.InputOffset():], "]"); closed {
				return Step{step.Key, ByKey}, rest, nil
			}
		}
	case text[0] == '[':
		inside, rest, closed := strings.Cut(text[1:], "]")
		if closed && inside == "*" {
			return Step{Index: Each}, rest, nil
		}
		if index, err := strconv.ParseUint(inside, 10, 31); closed && err == nil {
			return Step{Index: int(index)}, rest, nil
		}
	}
	return step, "", fmt.Errorf(`cannot read %s; want .key, ["key"], [0] or [*]`, syntax.Quote(text))
}

// isPlainKey reports whether a key may follow a dot. A stray space or star must
// not load as a key that no call has, which would switch a deny_if off.
func isPlainKey(key string) bool {
	return key != "" && !strings.ContainsFunc(key, func(r rune) bool {
		return unicode.IsSpace(r) || !unicode.IsGraphic(r) || strings.ContainsRune(`.[]*"'\`, r)
	})
}

func (s Step) String() string {
	switch {
	case s.Index == Each:
		return "[*]"
	case s.Index != ByKey:
		return "[" + strconv.Itoa(s.Index) + "]"
	case isPlainKey(s.Key):
		return "." + s.Key
	}
	return "[" + string(jsonval.Encode(s.Key)) + "]"
}
