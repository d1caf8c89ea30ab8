package scanreport

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// Markdown returns an overview, and then a record for each tool.
func (r Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "# Tools\n\n%s. The ratings are a heuristic, made from each tool's definition.\n", r.summary())
	var failed []string
	for _, f := range r.Failed {
		failed = append(failed, f.Server+": "+f.Error)
	}
	writeList(&b, "## Servers that could not be scanned", failed)
	writeList(&b, "## Disabled servers", r.Disabled)

	entries := r.worstFirst()
	overview := [][]string{{"Tool", "Category", "Level", "Recommended"}}
	for _, e := range entries {
		overview = append(overview, cells(e))
	}
	writeTable(&b, overview)
	for _, g := range r.Grades {
		writeSection(&b, "## "+termtext.Markdown(strings.Replace(gradeHeading(g), "GRADE", "Grade", 1)), reasonRows(g), "At best", "Because it")
	}
	writeSection(&b, "## Flagged", r.flagRows(), "Where", "What")
	writeSection(&b, "## Drifted from its pin", r.driftRows(), "Server", "Where", "Change")
	writeSection(&b, "## Ways for data to leave", r.leakRows(), "Step", "By")
	writeSection(&b, "## Resources and prompts", r.itemRows(), "Kind", "Name", "Description")
	for _, e := range entries {
		writeRecord(&b, e)
	}
	return b.String()
}

func writeRecord(b *strings.Builder, e grade.Tool) {
	fmt.Fprintf(b, "\n## %s\n", termtext.Markdown(e.FullName()))
	if description := termtext.Markdown(e.Description()); description != "" {
		fmt.Fprintf(b, "\n> %s\n", description)
	}
	facts := [][]string{{"Fact", "Value"}, {"Category", e.Category.String()}, {"Level", e.Category.Level()}, {"Recommended", e.Category.Advice().String()}}
	if e.Traits != 0 {
		facts = append(facts, []string{"It", e.Traits.String()})
	}
	for _, key := range slices.Sorted(maps.Keys(e.Annotations())) {
		facts = append(facts, []string{"Annotation " + key, toollist.Compact(e.Annotations()[key])})
	}
	writeTable(b, facts)
	writeTable(b, parameterRows(e.Input()))

	writeJSON(b, "### Example call", exampleCall(e.Tool))
	writeList(b, "### Why it is rated "+e.Category.String(), e.Evidence)
	writeList(b, "### Weak definition", e.Notes)
	var scores [][]string
	for _, s := range e.Scores {
		scores = append(scores, []string{s.Aspect, fmt.Sprint(s.Score), s.Edit})
	}
	writeSection(b, "### Description", scores, "Aspect", "Score", "To raise it")
	writeJSON(b, "### Recommended policy", scaffold.New(toollist.Listing{Tools: []toollist.Tool{e.Tool}}))
}

func parameterRows(input toollist.Schema) [][]string {
	rows := [][]string{{"Parameter", "Type", "Required", "Default", "Description"}}
	for _, p := range input.Params() {
		schema, required, fallback := p.Resolve(input), "no", ""
		if p.Required {
			required = "yes"
		}
		if value, ok := schema["default"]; ok {
			fallback = toollist.Compact(value)
		}
		rows = append(rows, []string{p.Name, strings.Join(schema.Types(), " or "), required, fallback, schema.Description()})
	}
	return rows
}

func writeSection(b *strings.Builder, heading string, rows [][]string, columns ...string) {
	if len(rows) > 0 {
		b.WriteString("\n" + heading + "\n")
		writeTable(b, append([][]string{columns}, rows...))
	}
}

func writeTable(b *strings.Builder, rows [][]string) {
	if len(rows) > 1 {
		b.WriteString("\n" + termtext.MarkdownTable(rows))
	}
}

func writeList(b *strings.Builder, heading string, items []string) {
	if len(items) > 0 {
		b.WriteString("\n" + heading + "\n\n")
	}
	for _, item := range items {
		b.WriteString("- " + termtext.Markdown(item) + "\n")
	}
}

// writeJSON needs no longer fence: no line of JSON starts with a backtick.
func writeJSON(b *strings.Builder, heading string, v any) {
	text, _ := termtext.JSON(v) // its values were decoded from JSON
	fmt.Fprintf(b, "\n%s\n\n```json\n%s```\n", heading, text)
}
