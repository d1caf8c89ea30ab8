package scanreport

import (
	"maps"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/internal/vet/risk"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// Data is a saved scan: a report for encoding as JSON, in a form that [toollist.Parse] reads.
//
// Each list holds whole definitions. A definition gains "risk", and "server" if it came from a
// configuration, and [toollist.DigestKey] if secrets were masked in it. Instructions stand under "text".
// Offers is there if more than the tools is known. A file without a version holds only tools.
type Data struct {
	Version      int              `json:"callgate"`
	Grades       []grade.Grade    `json:"grades"`
	Leaks        grade.Leaks      `json:"leaks"`
	Offers       []string         `json:"offers,omitzero"`
	Tools        []map[string]any `json:"tools"`
	Resources    []map[string]any `json:"resources,omitempty"`
	Templates    []map[string]any `json:"resourceTemplates,omitempty"`
	Prompts      []map[string]any `json:"prompts,omitempty"`
	Instructions []map[string]any `json:"instructions,omitempty"`
	Drifted      []Drift          `json:"drifted,omitempty"`
	Failed       []Failure        `json:"failed,omitempty"`
	Disabled     []string         `json:"disabled,omitempty"`
}

// A rating is all that scan concludes from a definition. It stands under the
// one key "risk", which is left out when definitions are compared.
type rating struct {
	Category    string       `json:"category,omitempty"`
	Level       string       `json:"level,omitempty"`
	Evidence    []string     `json:"evidence,omitempty"`
	Recommended string       `json:"recommended,omitempty"`
	Notes       []string     `json:"notes,omitempty"`
	Traits      []string     `json:"traits,omitempty"`
	Flags       []grade.Flag `json:"flags,omitempty"`
	Scores      grade.Scores `json:"scores,omitempty"`
}

// Data returns the report for encoding as JSON.
func (r Report) Data() Data {
	d := Data{Version: toollist.Version, Grades: r.Grades, Leaks: r.Leaks(), Offers: r.offers, Tools: []map[string]any{}, Drifted: r.Drifted, Failed: r.Failed, Disabled: r.Disabled}
	for _, t := range r.Tools {
		c := t.Category
		d.Tools = append(d.Tools, annotated(t.Definition, t.Server,
			rating{c.String(), c.Level(), t.Evidence, c.Advice().String(), t.Notes, t.Traits.Names(), t.Flags, t.Scores}))
	}
	lists := map[toollist.Kind]*[]map[string]any{
		toollist.Resource: &d.Resources, toollist.Template: &d.Templates, toollist.Prompt: &d.Prompts, toollist.Instructions: &d.Instructions,
	}
	for _, i := range r.Items {
		found := rating{Traits: i.Traits.Names(), Flags: i.Flags}
		if i.Kind == toollist.Prompt {
			rated := risk.Rate(i.AsTool())
			found.Category, found.Level, found.Evidence = rated.Category.String(), rated.Category.Level(), rated.Evidence
		}
		*lists[i.Kind] = append(*lists[i.Kind], annotated(i.Definition, i.Server, found))
	}
	return d
}

func annotated(definition map[string]any, server string, r rating) map[string]any {
	definition = maps.Clone(definition)
	definition["risk"] = r
	if server != "" {
		definition["server"] = server
	}
	return definition
}
