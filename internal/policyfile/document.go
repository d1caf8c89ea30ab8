// Package policyfile reads policy.json, version 1, and checks all of it.
package policyfile

import (
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/cond"
	"github.com/callgate/callgate/internal/jsonfile"
	"github.com/callgate/callgate/internal/jsonval"
)

// Document is a valid policy, as its file has it.
type Document struct {
	Name         string
	DefaultAllow bool
	Hide         []string // names and patterns; the rule of each is HideRule(i)
	HideDenied   bool
	Tools        []*Block // in file order
	AllTools     *Block

	// Rules says where each rule that can refuse a call stands.
	Rules map[string]jsonfile.Position
	// Compact is the document without comments or layout.
	Compact []byte
}

// Block is the rules under one key of "tools", or under "all_tools".
type Block struct {
	Key       string // a name or a pattern
	Rule      string // the block's JSON Pointer
	At        jsonfile.Position
	Action    string // "", "allow", "deny" or "require_approval"
	Reason    string
	Require   []Entry
	DenyIf    []Entry
	ApproveIf []Entry
	Limits    []Limit // with rate_limit last
}

// Entry is an element of require, deny_if or approve_if.
type Entry struct {
	Rule       string
	Conditions []cond.Condition
	Reason     string
}

// The keys of each kind of object. A test holds docs/policy.schema.json to them.
var (
	documentKeys  = []string{"version", "default", "tools", "all_tools", "hide", "hide_denied", "name", "description", "$schema"}
	allToolsKeys  = []string{"require", "deny_if", "approve_if", "limits", "rate_limit", "description"}
	toolKeys      = append([]string{"action", "reason"}, allToolsKeys...)
	entryKeys     = []string{"conditions", "on_deny", "reason", "description"}
	conditionKeys = []string{"path", "op", "value", "value_from"}
	actions       = []string{"allow", "deny", "require_approval"}
)

// HideRule returns the rule of an element of Hide.
func HideRule(i int) string { return element("/hide", i) }

func element(list string, i int) string { return list + "/" + strconv.Itoa(i) }

// Parse reads a policy. The error joins every fault, each a [*jsonfile.Error].
func Parse(name string, src []byte) (*Document, error) {
	root, err := jsonfile.Parse(name, src)
	if err != nil {
		return nil, err
	}
	top := root.Object(documentKeys...)
	CheckVersion(top.Need("version"))
	top.Get("description").Optional().Text()
	top.Get("$schema").Optional().Text()
	doc := &Document{
		Name:         top.Get("name").Text(),
		DefaultAllow: top.Need("default").Keyword("default", "allow", "deny") == "allow",
		HideDenied:   top.Get("hide_denied").Bool(),
		Rules:        map[string]jsonfile.Position{},
	}
	if !doc.DefaultAllow {
		doc.Rules["/default"] = top.Get("default").Position()
	}
	if doc.HideDenied {
		doc.Rules["/hide_denied"] = top.Get("hide_denied").Position()
	}
	for i, pattern := range top.Get("hide").Optional().Elements() {
		doc.Hide, doc.Rules[HideRule(i)] = append(doc.Hide, toolName(pattern)), pattern.Position()
	}
	for _, tool := range top.Get("tools").Optional().Members() {
		if key := toolName(tool.Key); key != "" && strings.Trim(key, "*") == "" {
			tool.Key.Errorf(`%q is not a tool; put rules for every call under "all_tools", and use "default" to admit unlisted tools`, key)
		}
		if tool.Value.Kind() == jsonfile.Null {
			tool.Value.Errorf(`the rules of %s are null; write {} to allow the tool, or {"action": "deny"}`, jsonfile.Quote(tool.Name))
			continue
		}
		doc.Tools = append(doc.Tools, doc.readBlock(tool.Value.Object(toolKeys...), tool.Name, jsonval.Pointer("/tools", tool.Name)))
	}
	doc.AllTools = doc.readBlock(top.Get("all_tools").Optional().Object(allToolsKeys...), "*", "/all_tools")
	checkSharedCounters(doc)
	if err := root.Err(); err != nil {
		return nil, err
	}
	doc.Compact = root.JSON()
	return doc, nil
}

// CheckVersion records a fault unless the node is absent or says version 1.
func CheckVersion(n jsonfile.Node) {
	v := jsonval.Of(n.Any())
	if v.Kind == jsonval.String && strings.TrimSpace(v.Text) == "1" || v.Kind == jsonval.Number && v.Float == 1 {
		return
	}
	if !n.Absent() {
		n.Errorf(`unknown version %s; this release reads version "1"`, jsonfile.Quote(strings.Trim(string(n.JSON()), `"`)))
	}
}

// toolName reads a name or pattern. Padding would make it match nothing, and so switch its rules off.
func toolName(n jsonfile.Node) string {
	name := n.Text()
	switch trimmed := strings.TrimFunc(name, isBlank); {
	case n.Kind() != jsonfile.String:
	case trimmed == "":
		n.Errorf("a tool's name cannot be empty")
	case trimmed != name:
		n.Errorf("the tool name %s has spaces around it; did you mean %s?", jsonfile.Quote(name), jsonfile.Quote(trimmed))
	}
	return name
}

func isBlank(r rune) bool { return r == ' ' || !strconv.IsPrint(r) }

func (doc *Document) readBlock(o jsonfile.Object, key, rule string) *Block {
	o.Get("description").Optional().Text()
	b := &Block{
		Key:       key,
		Rule:      rule,
		At:        o.Position(),
		Action:    o.Get("action").Keyword("action", actions...),
		Reason:    o.Get("reason").Optional().Text(),
		Require:   doc.readEntries(o, rule, "require"),
		DenyIf:    doc.readEntries(o, rule, "deny_if"),
		ApproveIf: doc.readEntries(o, rule, "approve_if"),
	}
	if b.Reason != "" && o.Get("action").Absent() {
		o.Get("reason").Errorf(`"reason" needs an "action"; without one the tool is allowed`)
	}
	if b.Action != "" && b.Action != "allow" {
		doc.Rules[rule+"/action"] = o.Get("action").Position()
	}
	for i, n := range o.Get("limits").Optional().Elements() {
		l := readLimit(n, element(rule+"/limits", i))
		b.Limits, doc.Rules[l.Rule] = append(b.Limits, l), n.Position()
	}
	if n := o.Get("rate_limit").Optional(); !n.Absent() {
		if rule == "/all_tools" {
			key = "all_tools"
		}
		l := readRateLimit(n, rule+"/rate_limit", key)
		b.Limits, doc.Rules[l.Rule] = append(b.Limits, l), n.Position()
	}
	return b
}

func (doc *Document) readEntries(block jsonfile.Object, rule, key string) (entries []Entry) {
	for i, n := range block.Get(key).Optional().Elements() {
		o := n.Object(entryKeys...)
		o.Get("description").Optional().Text()
		onDeny, reason := o.Get("on_deny").Optional(), o.Get("reason").Optional()
		if !onDeny.Absent() {
			reason.Errorf(`"reason" is another name for "on_deny"; give only one`)
		}
		entry := Entry{Rule: element(rule+"/"+key, i), Reason: onDeny.Text() + reason.Text()}
		conditions := o.Need("conditions")
		for _, c := range conditions.Elements() {
			entry.Conditions = append(entry.Conditions, readCondition(c))
		}
		if key == "require" && conditions.Kind() == jsonfile.List && len(entry.Conditions) == 0 {
			conditions.Errorf(`"conditions" cannot be empty in require, where it would pass every call`)
		}
		entries, doc.Rules[entry.Rule] = append(entries, entry), n.Position()
	}
	return entries
}

func readCondition(n jsonfile.Node) cond.Condition {
	o := n.Object(conditionKeys...)
	value, from := o.Get("value"), o.Get("value_from")
	c := cond.Condition{
		Path:  readPath(o.Need("path")),
		Op:    o.Need("op").Keyword("operator", cond.Operators...),
		Value: value.Any(),
		From:  readSinglePath(from, "value_from"),
	}
	switch {
	case from.Absent() && value.Absent():
		o.Need("value")
	case !from.Absent() && !value.Absent():
		from.Errorf(`give "value" or "value_from", not both`)
	case !from.Absent() && !cond.TakesValueFrom(c.Op):
		from.Errorf(`%s takes a "value", not "value_from"`, c.Op)
	case c.Op != "":
		if err := c.Compile(); err != nil {
			value.Errorf("%v", err)
		}
	}
	return c
}

func readPath(n jsonfile.Node) *args.Path {
	if !n.Is(jsonfile.String) {
		return nil
	}
	path, err := args.ParsePath(n.Text())
	if err != nil {
		n.Errorf("bad path %s: %v", jsonfile.Quote(n.Text()), err)
	}
	return path
}

func readSinglePath(n jsonfile.Node, key string) *args.Path {
	path := readPath(n)
	if path != nil && path.HasStar() {
		n.Errorf("%q must name one value, so its path cannot have [*]", key)
	}
	return path
}

// Matches reports whether a tool's name fits a pattern, in which * is any run of characters.
func Matches(pattern, name string) bool {
	first, pattern, starred := strings.Cut(pattern, "*")
	name, ok := strings.CutPrefix(name, first)
	if !ok || !starred {
		return ok && name == ""
	}
	for {
		part, rest, starred := strings.Cut(pattern, "*")
		if !starred {
			return strings.HasSuffix(name, part)
		}
		if _, name, ok = strings.Cut(name, part); !ok {
			return false
		}
		pattern = rest
	}
}
