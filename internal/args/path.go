// Package args reads a call's arguments the way its handler will: it follows
// paths, finds spellings that are ambiguous, and fills in schema defaults.
package args

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
)

// Root is where a path starts.
type Root uint8

// The roots: args, caller.grant and caller.claims.
const (
	FromArgs Root = iota
	FromGrant
	FromClaims
)

// Path names a value of a call, such as args.items[*].price.
type Path struct {
	Text  string // in one spelling, however it was written
	Root  Root
	Steps []Step

	key string // set if the path is just args.key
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

// ParsePath reads a path.
func ParsePath(text string) (*Path, error) {
	p, rest := &Path{}, ""
	for root, name := range []string{FromArgs: "args", FromGrant: "caller.grant", FromClaims: "caller.claims"} {
		if after, ok := strings.CutPrefix(text, name); ok && (after == "" || after[0] == '.' || after[0] == '[') {
			p.Root, p.Text, rest = Root(root), name, after
		}
	}
	switch {
	case p.Text == "":
		return nil, unknownRoot(text)
	case p.Root == FromGrant && rest != "":
		return nil, errors.New("caller.grant is a string and has no parts")
	}
	for rest != "" && len(p.Steps) <= jsonfile.MaxDepth {
		step, after, err := parseStep(rest)
		if err != nil {
			return nil, err
		}
		p.Steps, p.Text, rest = append(p.Steps, step), p.Text+step.String(), after
	}
	switch {
	case len(p.Steps) > jsonfile.MaxDepth:
		return nil, fmt.Errorf("it has more than %d steps", jsonfile.MaxDepth)
	case p.Root != FromGrant && (len(p.Steps) == 0 || p.Steps[0].Index != ByKey):
		return nil, fmt.Errorf("it must name a key, as in %s.name", strings.SplitN(p.Text, "[", 2)[0])
	case p.Root == FromArgs && len(p.Steps) == 1:
		p.key = p.Steps[0].Key
	}
	return p, nil
}

func unknownRoot(text string) error {
	const rule = `it must start with "args.", "caller.grant" or "caller.claims."`
	head, rest, dotted := strings.Cut(text, ".")
	near := "args." + text
	switch {
	case dotted && jsonfile.Nearest(head, []string{"caller"}) != "":
		field, _, _ := strings.Cut(rest, ".")
		known := jsonfile.Nearest(field, []string{"grant", "claims"})
		if near = "caller." + known + rest[len(field):]; known == "" {
			near = "caller.claims." + rest
		}
	case dotted && jsonfile.Nearest(head, []string{"args", "arguments", "params", "input"}) != "":
		near = "args." + strings.TrimPrefix(rest, "args.")
	}
	return fmt.Errorf("%s; did you mean %s?", rule, jsonfile.Quote(near))
}

func parseStep(text string) (step Step, rest string, err error) {
	switch {
	case text[0] == '.':
		end := strings.IndexAny(text[1:], ".[") + 1
		if end == 0 {
			end = len(text)
		}
		if key := text[1:end]; !isPlainKey(key) {
			return step, "", fmt.Errorf(`%s is not a plain key; write a list's element as [0] or [*], and any other key as ["key"]`, jsonfile.Quote(key))
		}
		return Step{text[1:end], ByKey}, text[end:], nil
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
	return step, "", fmt.Errorf(`cannot read %s; want .key, ["key"], [0] or [*]`, jsonfile.Quote(text))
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
