package witness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
	"github.com/callgate/callgate/internal/core/syntax"
)

// A Policy is a JSON policy, both as a guard enforces it and as its file has it.
type Policy struct {
	*callgate.Policy
	name string
	root syntax.Node
	doc  *policyfile.Document

	named    map[string]*policyfile.Block // the keys of "tools" without a star
	patterns []*policyfile.Block          // and those with one
}

// ErrRego says that a policy is not in JSON.
var ErrRego = errors.New("only JSON policies can be compared or mutated, since Rego can compute anything; try it on real calls with callgate replay")

// IsRego reports whether a path names Rego: a file, a directory or a bundle.
func IsRego(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() || slices.Contains([]string{".rego", ".gz", ".tgz"}, strings.ToLower(filepath.Ext(path)))
}

// Load reads a policy file.
func Load(path string) (*Policy, error) {
	if IsRego(path) {
		return nil, fmt.Errorf("%s: %w", path, ErrRego)
	}
	src, err := syntax.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// Parse reads a policy as [callgate.Parse] does.
func Parse(name string, src []byte) (_ *Policy, err error) {
	p := &Policy{name: name, named: map[string]*policyfile.Block{}}
	if p.Policy, err = callgate.Parse(name, src); err != nil {
		return nil, err
	}
	// Neither can fail now.
	p.root, _ = syntax.Parse(name, src)
	p.doc, _ = policyfile.Parse(name, src)
	for _, b := range p.doc.Tools {
		if strings.Contains(b.Key, "*") {
			p.patterns = append(p.patterns, b)
		} else {
			p.named[b.Key] = b
		}
	}
	return p, nil
}

const (
	blockKeys     = "action reason require deny_if approve_if limits rate_limit labels remember result description"
	entryKeys     = "conditions after on_deny reason description"
	conditionKeys = "path paths op value value_from not any"
)

// understood has the keys that the search reasons about, by the key that their object
// stands under. Any other key makes two policies undecided, unless they are the same.
// An operator needs no such list: of a new one, the proof assumes the worst.
var understood = map[string]string{
	"":           "version default tools all_tools resources prompts memory timezone hide hide_denied name description $schema",
	"tools":      blockKeys,
	"all_tools":  blockKeys,
	"resources":  blockKeys,
	"prompts":    blockKeys,
	"memory":     "scope for servers description",
	"require":    entryKeys,
	"deny_if":    entryKeys,
	"approve_if": entryKeys,
	"conditions": conditionKeys,
	"any":        conditionKeys,
	"limits":     "counter max window scope per increment increment_from kind burst refund conditions on_deny description",
	"rate_limit": "max window scope kind on_deny description",
	"labels":     "as conditions description",
	"remember":   "as from conditions description",
	"result":     "redact deny_if max_size description",
	"redact":     "detect regex path description",
}

// walk calls visit for each member of each object of the format, with the key that the object stands under.
func walk(n syntax.Node, under, pointer string, visit func(under, pointer string, m syntax.Member)) {
	switch n.Kind() {
	case syntax.List:
		for i, element := range n.Elements() {
			walk(element, under, at(pointer, i), visit)
		}
	case syntax.Map:
		hasNames := slices.Contains([]string{"/tools", "/resources", "/prompts", "/memory"}, pointer)
		for _, m := range n.Members() {
			inner := jsonval.Pointer(pointer, m.Name)
			if hasNames {
				walk(m.Value, under, inner, visit)
			} else if visit(under, inner, m); m.Name != "value" {
				walk(m.Value, m.Name, inner, visit)
			}
		}
	}
}

// strangeKeys returns where the policy has keys that are not understood.
func (p *Policy) strangeKeys() (pointers []string) {
	walk(p.root, "", "", func(under, pointer string, m syntax.Member) {
		if !strings.Contains(" "+understood[under]+" ", " "+m.Name+" ") {
			pointers = append(pointers, pointer)
		}
	})
	return pointers
}

// freshWord returns a word that the policies do not have.
func freshWord(policies ...*Policy) string {
	word := "xyz"
	for _, p := range policies {
		for text := bytes.ToLower(p.doc.Compact); bytes.Contains(text, []byte(word)); {
			word += "z"
		}
	}
	return word
}

// A Place is a rule, and where it stands.
type Place struct {
	Rule string `json:"rule"`
	File string `json:"file"`
	Line int    `json:"line,omitempty"`
}

func (p *Policy) place(rule string) Place {
	return Place{rule, p.name, p.root.Find(rule).Position().Line}
}
