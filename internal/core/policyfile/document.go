// Package policyfile reads policy.json, version 1, and checks all of it.
package policyfile

import (
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/memory"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/core/uri"
)

// Document is a valid policy, as its file has it.
type Document struct {
	Name         string
	DefaultAllow bool // unlisted tools are admitted, though perhaps only with approval
	DefaultAsks  bool // they need approval
	Zone         *time.Location
	Memory       []*memory.Declaration
	Hide         []string // names and patterns; the rule of each is HideRule(i)
	HideDenied   bool
	Tools        []*Block // in file order
	AllTools     *Block

	// Resources and Prompts are nil if the policy lacks the key.
	Resources, Prompts []*Block

	// BothWays lists the memories that have no scope, and that the rules use both to permit and to restrict.
	BothWays []*memory.Declaration

	// Redacts says that some block has a redaction.
	Redacts bool

	// Rules says where each rule that can refuse a call stands.
	Rules map[string]syntax.Position
	// Compact is the document without comments or layout.
	Compact []byte
}

// Block is the rules under one key of "tools", "resources" or "prompts", or under "all_tools".
type Block struct {
	Key       string // a name or a pattern
	Rule      string // the block's JSON Pointer
	At        syntax.Position
	Action    string // "", "allow", "deny" or "require_approval"
	Reason    string
	Require   []Entry
	DenyIf    []Entry
	ApproveIf []Entry
	Limits    []Limit     // with rate_limit last
	URI       uri.Pattern // for a resource, what Key stands for
	Effects
}

// The keys of each kind of object. A test holds docs/policy.schema.json to them.
var (
	documentKeys = []string{
		"version", "default", "tools", "all_tools", "resources", "prompts", "memory", "timezone",
		"hide", "hide_denied", "name", "description", "$schema",
	}
	allToolsKeys  = []string{"require", "deny_if", "approve_if", "limits", "rate_limit", "labels", "remember", "result", "description"}
	toolKeys      = append([]string{"action", "reason"}, allToolsKeys...)
	entryKeys     = []string{"conditions", "after", "on_deny", "reason", "description"}
	conditionKeys = []string{"path", "paths", "op", "value", "value_from", "not", "any"}
	actions       = []string{"allow", "deny", "require_approval"}
)

// HideRule returns the rule of an element of Hide.
func HideRule(i int) string { return element("/hide", i) }

func element(list string, i int) string { return list + "/" + strconv.Itoa(i) }

// described reads an object whose keys include "description", which is only for people.
func described(n syntax.Node, keys []string) syntax.Object {
	o := n.Object(keys...)
	o.Get("description").Optional().Text()
	return o
}

// Parse reads a policy. The error joins every fault, each a [*syntax.Error].
func Parse(name string, src []byte) (*Document, error) {
	root, err := syntax.Parse(name, src)
	if err != nil {
		return nil, err
	}
	top := described(root, documentKeys)
	CheckVersion(top.Need("version"))
	top.Get("$schema").Optional().Text()
	fallback := top.Need("default").Keyword("default", actions...)
	doc := &Document{
		Name:         top.Get("name").Text(),
		DefaultAllow: fallback == "allow" || fallback == "require_approval",
		DefaultAsks:  fallback == "require_approval",
		Zone:         readZone(top.Get("timezone").Optional()),
		HideDenied:   top.Get("hide_denied").Bool(),
		Rules:        map[string]syntax.Position{},
	}
	doc.Memory = readMemory(top.Get("memory").Optional())
	if fallback != "allow" {
		doc.Rules["/default"] = top.Get("default").Position()
	}
	if doc.HideDenied {
		doc.Rules["/hide_denied"] = top.Get("hide_denied").Position()
	}
	for i, pattern := range top.Get("hide").Optional().Elements() {
		doc.Hide, doc.Rules[HideRule(i)] = append(doc.Hide, toolName(pattern)), pattern.Position()
	}
	doc.Tools = doc.readBlocks(top, "tools")
	doc.Resources = doc.readBlocks(top, "resources")
	doc.Prompts = doc.readBlocks(top, "prompts")
	doc.AllTools = doc.readBlock(described(top.Get("all_tools").Optional(), allToolsKeys), "*", "/all_tools")
	for _, conditions := range doc.AllTools.Conditions() {
		for c := range cond.Leaves(conditions) {
			c.AllTools = true
		}
	}
	checkSharedCounters(doc)
	checkCommandLists(doc, root)
	if err := root.Err(); err != nil {
		return nil, err
	}
	doc.settleMemory(name)
	doc.Compact = root.JSON()
	return doc, nil
}

// Blocks returns all of the document's blocks.
func (doc *Document) Blocks() []*Block {
	return slices.Concat(doc.Tools, []*Block{doc.AllTools}, doc.Resources, doc.Prompts)
}

// Conditions yields each list of conditions in the block, with its rule.
func (b *Block) Conditions() iter.Seq2[Use, []cond.Condition] {
	return func(yield func(Use, []cond.Condition) bool) {
		more := true
		for i, e := range slices.Concat(b.Require, b.DenyIf, b.ApproveIf, b.ResultDenyIf) {
			more = more && yield(Use{e.Rule, i < len(b.Require)}, e.Conditions)
		}
		for i, w := range slices.Concat(b.Remember, b.Labels) {
			more = more && yield(Use{w.Rule, i < len(b.Remember)}, w.Conditions)
		}
		for _, l := range b.Limits {
			more = more && yield(Use{l.Rule, false}, l.Conditions)
		}
	}
}

// A Use is the rule that some conditions belong to.
type Use struct {
	Rule    string
	Permits bool // it lets more happen when they hold
}

// readBlocks reads "tools", "resources" or "prompts". It returns nil only if the key is absent.
func (doc *Document) readBlocks(top syntax.Object, section string) []*Block {
	n := top.Get(section).Optional()
	if n.Absent() {
		return nil
	}
	blocks := []*Block{}
	for _, m := range n.Members() {
		key := toolName(m.Key)
		if section == "tools" && key != "" && strings.Trim(key, "*") == "" {
			m.Key.Errorf(`%q is not a tool; put rules for every call under "all_tools", and use "default" to admit unlisted tools`, key)
		}
		if m.Value.Kind() == syntax.Null {
			m.Value.Errorf(`the rules of %s are null; write {} to allow the %s, or {"action": "deny"}`, syntax.Quote(key), strings.TrimSuffix(section, "s"))
			continue
		}
		b := doc.readBlock(described(m.Value, toolKeys), key, jsonval.Pointer("/"+section, key))
		if section == "resources" && key != "" {
			var err error
			if b.URI, err = uri.ParsePattern(key); err != nil {
				m.Key.Errorf("bad pattern %s: %v", syntax.Quote(key), err)
			}
		}
		blocks = append(blocks, b)
	}
	return blocks
}

func readZone(n syntax.Node) *time.Location {
	if !n.Is(syntax.String) {
		return time.UTC
	}
	name := strings.TrimSpace(n.Text())
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		n.Errorf(`unknown time zone %s; want an IANA name such as "Europe/Paris", and on a system without time zone files import time/tzdata`, syntax.Quote(name))
		return time.UTC
	}
	return zone
}

// CheckVersion records a fault unless the node is absent or says version 1.
func CheckVersion(n syntax.Node) {
	v := jsonval.Of(n.Any())
	if v.Kind == jsonval.String && strings.TrimSpace(v.Text) == "1" || v.Kind == jsonval.Number && v.Float == 1 {
		return
	}
	if !n.Absent() {
		n.Errorf(`unknown version %s; this release reads version "1"`, syntax.Quote(strings.Trim(string(n.JSON()), `"`)))
	}
}

// toolName reads a name or pattern. Padding would make it match nothing, and so switch its rules off.
func toolName(n syntax.Node) string {
	name := n.Text()
	switch trimmed := strings.TrimFunc(name, isBlank); {
	case n.Kind() != syntax.String:
	case trimmed == "":
		n.Errorf("a tool's name cannot be empty")
	case trimmed != name:
		n.Errorf("the tool name %s has spaces around it; did you mean %s?", syntax.Quote(name), syntax.Quote(trimmed))
	}
	return name
}

func isBlank(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }

func (doc *Document) readBlock(o syntax.Object, key, rule string) *Block {
	b := &Block{
		Key:       key,
		Rule:      rule,
		At:        o.Position(),
		Action:    o.Get("action").Keyword("action", actions...),
		Reason:    o.Get("reason").Optional().Text(),
		Require:   doc.readEntries(o, rule, "require", beforeCall),
		DenyIf:    doc.readEntries(o, rule, "deny_if", beforeCall),
		ApproveIf: doc.readEntries(o, rule, "approve_if", beforeCall),
		Effects:   doc.readEffects(o, rule),
	}
	if b.Reason != "" && o.Get("action").Absent() {
		o.Get("reason").Errorf(`"reason" needs an "action"; without one the tool is allowed`)
	}
	if b.Action != "" && b.Action != "allow" {
		doc.Rules[rule+"/action"] = o.Get("action").Position()
	}
	for i, n := range o.Get("limits").Optional().Elements() {
		l := doc.readLimit(n, element(rule+"/limits", i))
		b.Limits, doc.Rules[l.Rule] = append(b.Limits, l), n.Position()
	}
	if n := o.Get("rate_limit").Optional(); !n.Absent() {
		if rule == "/all_tools" {
			key = "all_tools"
		}
		l := readRateLimit(n, rule+"/rate_limit", key)
		b.Limits, doc.Rules[l.Rule] = append(b.Limits, l), n.Position()
	}
	for i := range b.Limits {
		b.Limits[i].setZone(doc.Zone)
	}
	return b
}
