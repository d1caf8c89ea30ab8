package scaffold

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// Every strict policy uses these two labels, so that servers on one store share them.
const untrusted, private = "untrusted", "private"

// loopsOnly is a rate that honest work stays far below.
const loopsOnly = "300/minute"

const flagged = "Flagged: it has text that is hidden, or goes behind the user's back. See callgate scan."

// Strict returns a default-deny policy that hides what is flagged, redacts secrets, and asks before what
// destroys, is powerful or could leak data. Project is the absolute path of the user's project, or "".
func Strict(l toollist.Listing, project string) Policy {
	p := Policy{Version: "1", Default: "deny", Memory: map[string]Memory{}, project: []string{"."}}
	if project != "" {
		p.project = append(p.project, project)
	}
	p.AllTools = &Rules{Result: map[string]any{"redact": []map[string]string{{"detect": "secrets"}}}}
	p.writesFiles = slices.ContainsFunc(l.Tools, func(t toollist.Tool) bool { return risk.RolesOf(t).WritesFiles })
	p.addTools(l.Tools, func(versions []toollist.Tool) Rules {
		var traits risk.Traits
		for _, t := range versions {
			if len(grade.Flags(t.Definition)) > 0 {
				return Rules{Description: flagged, Action: "deny"}
			}
			traits |= risk.TraitsOf(t)
		}
		return p.protect(versions, traits)
	})
	p.addResources(l.Items, p.protectItems)
	p.addPrompts(l.Items, p.protectItems)
	return p
}

func (p *Policy) protectItems(items []toollist.Item) (r Rules) {
	var traits risk.Traits
	var prompts []toollist.Tool
	for _, i := range items {
		if len(grade.Flags(i.Definition)) > 0 {
			return Rules{Description: flagged, Action: "deny"}
		}
		traits, prompts = traits|risk.TraitsOfItem(i), append(prompts, i.AsTool())
	}
	if items[0].Kind != toollist.Prompt {
		p.followData(&r, traits, nil)
		return r
	}
	r = p.protect(prompts, traits) // a server can do in a prompt all that it can do in a tool
	if tool, ok := p.Tools[items[0].Name]; ok && tool.RateLimit != "" {
		r.RateLimit = tool.RateLimit // the two share a counter
	}
	return r
}

// protect returns the rules for the tools of one name.
func (p *Policy) protect(versions []toollist.Tool, traits risk.Traits) Rules {
	selectors, rating := risk.Selectors(versions[0])
	powers, roles := risk.OwnPowers(versions[0]), risk.RolesOf(versions[0])
	if len(versions) > 1 { // the name is listed twice, so no one schema can be trusted
		selectors, rating.Category, powers, roles = nil, worstCategory(versions), traits&risk.Powers, risk.Roles{}
	}
	r := Rules{Description: rating.Category.String()}
	if traits != 0 {
		r.Description += "; " + traits.String()
	}
	switch {
	case rating.Category == risk.Execute, traits.Has(risk.RunsCode):
		r.RateLimit = recommended(risk.Execute).RateLimit
	case rating.Category != risk.Read:
		r.RateLimit = loopsOnly
	}

	var forReal []Condition
	if roles.DryRun != "" && len(selectors) == 0 { // a server may heed the flag for only some of its actions
		forReal = []Condition{{Path: roles.DryRun, Op: "neq", Value: true}}
	}
	switch {
	case rating.Category == risk.Financial:
		r.ask("This tool can move money.")
	case powers == risk.RunsCode && roles.Command != "" && rating.Category == risk.Execute && runtime.GOOS != "windows":
		p.askUnlessReading(&r, roles)
		traits &^= risk.Sends // what passes without a question only reads
	case powers != 0:
		r.ask(fmt.Sprintf("This tool %v.", powers))
	case rating.Category == risk.Destructive:
		r.ask("This tool can destroy data.", forReal...)
		roles.Forces, roles.Options = nil, nil // they add nothing
	}
	for _, s := range selectors {
		r.askAboutChoices(s)
	}
	r.askAboutForce(roles)
	if p.writesFiles && len(roles.Files) > 0 {
		r.askAboutSettings(roles.Files)
	}
	p.followData(&r, traits, whenSending(selectors, roles, forReal))
	return r
}

// ask adds a question for calls that meet all the conditions.
func (r *Rules) ask(reason string, conditions ...Condition) {
	switch {
	case r.Action != "": // it asks about every call already
	case len(conditions) == 0:
		r.Action, r.Reason, r.ApproveIf = "require_approval", reason, nil
	default:
		r.ApproveIf = append(r.ApproveIf, Entry{Conditions: conditions, Reason: reason})
	}
}

// readOnlyCommands are those of the recipe in docs/shell.md, without the ones that run tests.
//
//go:embed readonly.json
var readOnlyCommands string

// askUnlessReading lets a tool that takes a command look around the project.
func (p *Policy) askUnlessReading(r *Rules, roles risk.Roles) {
	commands := json.RawMessage(strings.ReplaceAll(readOnlyCommands, `"under": "."`, `"under": `+toollist.Compact(p.project)))
	r.ask("This command may do more than read the project.", Condition{Path: roles.Command, Op: "command_in", Not: true, Value: commands})
	for _, path := range roles.Directories {
		r.ask("The command would run outside the project.", IsSent(path), Condition{Path: path, Op: "under", Not: true, Value: p.project})
	}
	var steered []Condition
	for _, a := range roles.Steering {
		steered = append(steered, isSet(a))
	}
	if len(steered) > 0 {
		r.ask("Another argument can change what the command does.", AnyOf(steered...))
	}
}

// askAboutChoices asks about a selector's destructive and powerful values. The rule lists
// the harmless ones, so that another spelling or an omitted value cannot slip past.
func (r *Rules) askAboutChoices(s risk.Selector) {
	var harmless []any
	var powers risk.Traits
	for _, c := range s.Choices {
		if powers |= c.Traits; c.Category != risk.Destructive && c.Traits == 0 {
			harmless = append(harmless, c.Value)
		}
	}
	if len(harmless) == len(s.Choices) {
		return
	}
	reason := fmt.Sprintf("This %s can destroy data.", s.Name)
	if powers != 0 {
		reason = fmt.Sprintf("This %s may be one that destroys data, or that %v.", s.Name, powers)
	}
	var conditions []Condition
	if s.InOptional { // a call that omits the parent chooses nothing
		conditions = append(conditions, IsSent(s.Path))
	}
	if len(harmless) > 0 {
		conditions = append(conditions, Condition{Path: s.Path, Op: "not_in", Value: harmless})
	}
	r.ask(reason, conditions...)
}

func (r *Rules) askAboutForce(roles risk.Roles) {
	var forced []Condition
	for _, a := range roles.Forces {
		forced = append(forced, isSet(a))
	}
	for _, path := range roles.Refspecs {
		forced = append(forced, Condition{Path: path, Op: "regex", Value: "^[+:]"})
	}
	if len(forced) > 0 {
		r.ask("This call forces, overwrites or deletes something.", AnyOf(forced...))
	}
	for _, path := range roles.Options {
		r.ask("An option may force or delete something.", IsSent(path), Condition{Paths: []string{path}, Op: "regex", Value: forcingOption})
	}
}

// forcingOption matches --force, --hard, --delete, --mirror, --prune and --purge from as few letters
// as git accepts, -f, -d and -D also when joined to others, and a refspec that forces or deletes.
const forcingOption = `(^|\s)['"]?(--(f(o(r(c\S*)?)?)?(\s|$)|ha|de(l|\s|$)|mi(r|\s|$)|pru|purge)|-[A-Za-z]*[fdD]|[+:]\S)`

// settings decide what runs: git's, which could turn "git status" into any program, the policies of other servers, and a client's list of servers.
var settings = []string{".git", ".callgate", "*.callgate.json*", "mcp.json", ".mcp.json", "mcp_config.json",
	"claude_desktop_config.json", ".claude.json", ".claude", ".gemini", ".zed", ".amp", "opencode.json*"}

func (r *Rules) askAboutSettings(files []toollist.Argument) {
	matches := Condition{Op: "glob", Value: settings}
	var sent []Condition
	for _, a := range files {
		matches.Paths, sent = append(matches.Paths, a.Path), append(sent, IsSent(a.Path))
	}
	conditions := []Condition{matches}
	if !slices.ContainsFunc(files, func(a toollist.Argument) bool { return a.Required }) {
		conditions = []Condition{AnyOf(sent...), matches}
	}
	r.ask("This may change the settings of git, of the client or of callgate.", conditions...)
}

// whenSending returns the conditions under which a call sends something: it is neither a listing nor a dry run, or it has a URL.
func whenSending(selectors []risk.Selector, roles risk.Roles, forReal []Condition) (conditions []Condition) {
	acts := slices.Clone(forReal)
	if len(selectors) == 1 && selectors[0].Depth == 0 {
		var listings []any
		for _, c := range selectors[0].Choices {
			if c.Category == risk.Read {
				listings = append(listings, c.Value)
			}
		}
		if len(listings) > 0 && len(listings) < len(selectors[0].Choices) {
			acts = append(acts, Condition{Path: selectors[0].Path, Op: "not_in", Value: listings})
		}
	}
	for _, act := range acts {
		either := []Condition{act}
		for _, path := range roles.URLs {
			either = append(either, IsSent(path))
		}
		conditions = append(conditions, AnyOf(either...))
	}
	return conditions
}

// followData adds the labels for what a tool reads, and a question if it can send data out.
func (p *Policy) followData(r *Rules, traits risk.Traits, sending []Condition) {
	if traits.Has(risk.ReadsUntrusted) {
		r.Labels = append(r.Labels, untrusted)
	}
	if traits.Has(risk.ReadsPrivate) {
		r.Labels = append(r.Labels, private)
	}
	ask := Entry{After: []string{untrusted, private}, Conditions: sending, Reason: "This can send data out, and the agent has read both untrusted text and private data."}
	if traits.Has(risk.SendsFiles) { // a call is judged before its own labels are set
		ask = Entry{After: []string{untrusted}, Conditions: sending, Reason: "This can send local files out, and the agent has read untrusted text."}
	}
	used := r.Labels
	if traits.Has(risk.Sends) && r.Action == "" {
		r.ApproveIf, used = append(r.ApproveIf, ask), slices.Concat(used, ask.After)
	}
	for _, name := range used {
		p.Memory[name] = Memory{Scope: "grant", Servers: "all"}
	}
}

// IsSent holds if a call has the argument.
func IsSent(path string) Condition { return Condition{Path: path, Op: "exists", Value: true} }

// isSet holds if a flag is on, or if any other argument is sent.
func isSet(a toollist.Argument) Condition {
	if risk.IsFlag(a) {
		return Condition{Path: a.Path, Op: "eq", Value: true}
	}
	return IsSent(a.Path)
}

// AnyOf holds if one of the conditions does.
func AnyOf(conditions ...Condition) Condition {
	if len(conditions) == 1 {
		return conditions[0]
	}
	return Condition{Any: conditions}
}
