// Package learn writes a policy that admits what recorded calls did, and asks about the rest.
//
// A [Learner] takes calls one by one, and keeps only a bounded summary of each tool's
// arguments. An argument gets a rule if it steers the call's effect, as a recipient, a host,
// a path, a command and an amount do, or if its values look like a closed set.
// No rule holds free text, or what its name or its form shows to be a secret. Where a recorded
// call cannot be admitted without writing one, that call still asks, and the policy has a warning.
package learn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/match"
	"github.com/callgate/callgate/internal/core/uri"
	"github.com/callgate/callgate/internal/vet/recording"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// maxNames bounds the tools and prompts that are learnt, and apart from those the resources.
const maxNames = 1000

// A Learner sums up recorded calls.
type Learner struct {
	// Calls counts the records that were added, and Learnt those that the policy rests on.
	Calls, Learnt int

	base    *scaffold.Policy // nil without a listing
	listing toollist.Listing

	tools     map[name]*tool
	rates     map[string]*meter // a tool and a prompt of one name share a counter
	resources map[string]int    // how often each was read
	inFolder  map[string][]string
	labels    [grantBuckets]set // those of the base that a grant's calls have set
	surplus   int               // calls whose name there was no room for
}

type name struct {
	target callgate.Target
	text   string
}

// New returns a Learner. If base is not nil, it is the starting policy for
// the listing. The learnt policy then keeps its protections, and changes it.
func New(base *scaffold.Policy, listing toollist.Listing) *Learner {
	return &Learner{base: base, listing: listing,
		tools: map[name]*tool{}, rates: map[string]*meter{}, resources: map[string]int{}, inFolder: map[string][]string{}}
}

// Add takes the next record in the order of time, with its definition if it has one.
func (l *Learner) Add(r *recording.Record, d *recording.Definition) {
	if r.Outcome == callgate.Pending || r.Preview {
		return
	}
	l.Calls++
	if r.Outcome != callgate.Allowed && r.Outcome != callgate.Withheld || slices.Contains(r.Cut, recording.PartTool) {
		return
	}
	bucket := bucketOf(r.Grant)
	succeeded := r.Outcome == callgate.Allowed && r.Ending == callgate.Succeeded
	var labels []string
	switch r.Target {
	case callgate.TargetResource:
		if succeeded {
			l.addResource(r.Tool)
		}
		for _, key := range l.patternsFor(r.Tool) {
			labels = append(labels, l.base.Resources[key].Labels...)
		}
	case callgate.TargetPrompt, "":
		// A call that failed teaches no tool and no value, but a limit counts it.
		if l.rates[r.Tool] == nil && len(l.rates) < 2*maxNames {
			l.rates[r.Tool] = new(meter)
		}
		l.rates[r.Tool].add(bucket, r.Time)
		if succeeded && !slices.Contains(r.Redacted, recording.PartTool) {
			l.addCall(r, d, l.labels[bucket])
		}
		labels = l.baseRules(name{r.Target, r.Tool}).Labels
	}
	for _, label := range labels {
		if l.labels[bucket] == nil {
			l.labels[bucket] = set{}
		}
		l.labels[bucket].add(label)
	}
}

func (l *Learner) addCall(r *recording.Record, d *recording.Definition, labels set) {
	c, ok := newCall(r)
	if !ok {
		return
	}
	n := name{r.Target, r.Tool}
	if l.tools[n] == nil {
		if len(l.tools) == maxNames {
			l.surplus++
			return
		}
		l.tools[n] = newTool(l.define(n, d), l.baseRules(n), c)
	}
	l.tools[n].add(c, d, labels)
	l.Learnt++
}

// define prefers the listing's definition, since a recording has no descriptions.
func (l *Learner) define(n name, d *recording.Definition) toollist.Tool {
	for _, i := range l.listing.All() {
		switch {
		case i.Name != n.text:
		case i.Kind == toollist.ToolKind && n.target == "":
			return toollist.Tool{Name: i.Name, Definition: i.Definition}
		case i.Kind == toollist.Prompt && n.target == callgate.TargetPrompt:
			return i.AsTool()
		}
	}
	d = cmp.Or(d, &recording.Definition{})
	return toollist.Tool{Name: n.text, Definition: map[string]any{"name": n.text, "inputSchema": d.Schema, "annotations": d.Annotations}}
}

func (l *Learner) baseRules(n name) scaffold.Rules {
	if l.base == nil {
		return scaffold.Rules{}
	}
	return blocksOf(l.base, n.target)[n.text]
}

func blocksOf(p *scaffold.Policy, target callgate.Target) map[string]scaffold.Rules {
	if target == callgate.TargetPrompt {
		return p.Prompts
	}
	return p.Tools
}

// addResource keeps no query, and of a folder only enough URIs to make it a pattern.
func (l *Learner) addResource(text string) {
	if end := strings.IndexAny(text, "?#"); end >= 0 {
		text = text[:end+1]
	}
	parts := strings.Split(hideSecrets(text), "/")
	for i, part := range parts {
		if holdsToken(part) {
			parts[i] = hidden
		}
	}
	text = strings.ReplaceAll(strings.Join(parts, "/"), hidden, detect.Mask)
	folder := text[:strings.LastIndexAny(text, "/:")+1]
	switch known := l.inFolder[folder]; {
	case l.resources[text] > 0:
	case len(known) > scaffold.MaxPerFolder:
		text = known[0]
	case len(l.resources) == maxNames:
		l.surplus++
		return
	default:
		l.inFolder[folder] = append(known, text)
	}
	l.resources[text]++
	l.Learnt++
}

// patternsFor returns the keys of the base's resources that match a URI.
func (l *Learner) patternsFor(text string) (keys []string) {
	if l.base != nil {
		for key := range l.base.Resources {
			if matchesURI(key, text) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func matchesURI(pattern, text string) bool {
	return match.Glob(uri.Decode(pattern), uri.Decode(text)) || match.Glob(uri.Decode(pattern), uri.Decode(strings.TrimRight(text, "?#")))
}

// Policy returns what was learnt. It may be called once.
func (l *Learner) Policy() scaffold.Policy {
	p := l.base
	if p == nil {
		p = l.blank()
	}
	p.Description = fmt.Sprintf("Learnt from %d of %s.", l.Learnt, termtext.Count(l.Calls, "recorded call"))
	if l.surplus > 0 {
		p.Warnf("only %d tools and %d resources are learnt, which left out %s", maxNames, maxNames, termtext.Count(l.surplus, "call"))
	}
	for _, target := range []callgate.Target{"", callgate.TargetPrompt} {
		blocks := blocksOf(p, target)
		for text, r := range blocks {
			if l.tools[name{target, text}] == nil {
				blocks[text] = unused(r)
			}
		}
	}
	l.writeTools(p)
	for key, r := range p.Resources {
		reads := 0
		for text, n := range l.resources {
			if matchesURI(key, text) {
				reads += n
			}
		}
		if reads == 0 {
			r = unused(r)
		} else {
			r.Description = describe(r.Description, reads)
		}
		p.Resources[key] = r
	}
	return *p
}

// writeTools gives each tool and prompt that was called its rules.
func (l *Learner) writeTools(p *scaffold.Policy) {
	names := slices.SortedFunc(maps.Keys(l.tools), func(a, b name) int {
		return cmp.Or(cmp.Compare(a.target, b.target), cmp.Compare(a.text, b.text))
	})
	known := familiar{hosts: set{}, recipients: map[string]set{}}
	for _, n := range names {
		known.add(l.tools[n].all)
	}
	for _, n := range names {
		switch r, listed := blocksOf(p, n.target)[n.text]; {
		case !listed && l.base != nil:
			p.Warnf("%q was called, but the server does not list it; it stays denied", n.text)
		case r.Action == "deny":
			p.Warnf("%q was called, but it stays denied", n.text)
		case listed:
			r = l.tools[n].rules(p, known)
			r.RateLimit = l.rates[n.text].limit(r.RateLimit, l.tools[n].category)
			blocksOf(p, n.target)[n.text] = r
			for _, blocks := range []map[string]scaffold.Rules{p.Tools, p.Prompts} {
				if twin := blocks[n.text]; twin.RateLimit != "" { // one counter must have one max
					twin.RateLimit = r.RateLimit
					blocks[n.text] = twin
				}
			}
		}
	}
}

// blank returns a policy that names what was recorded, with no rules yet.
func (l *Learner) blank() *scaffold.Policy {
	var recorded toollist.Listing
	for n, t := range l.tools {
		if n.target == "" {
			recorded.Tools = append(recorded.Tools, t.definition)
		} else {
			recorded.Items = append(recorded.Items, toollist.Item{Kind: toollist.Prompt, Name: n.text})
		}
	}
	for text := range l.resources {
		i := toollist.Item{Kind: toollist.Resource, Name: strings.ReplaceAll(text, detect.Mask, mask.Mark)}
		if i.Name != text {
			i.Definition = map[string]any{toollist.DigestKey: ""}
		}
		recorded.Items = append(recorded.Items, i)
	}
	p := scaffold.New(recorded)
	p.Default, p.Hide = "require_approval", nil
	for text := range p.Tools {
		p.Tools[text] = scaffold.Rules{}
	}
	slices.Sort(p.Warnings)
	return &p
}

// unused makes something that the recording does not show ask.
func unused(r scaffold.Rules) scaffold.Rules {
	if r.Action == "" {
		r.Action, r.Reason, r.ApproveIf = "require_approval", "No recorded call used this.", nil
	}
	r.Description = describe(r.Description, 0)
	return r
}

func describe(rating string, calls int) string {
	if rating == "" {
		return restsOn(calls)
	}
	return strings.TrimSuffix(rating, ".") + ". " + restsOn(calls)
}
