package scanreport

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/termtext"
	"github.com/callgate/callgate/internal/toollist"
)

// Markdown returns an overview, and then a record for each tool.
func (r Report) Markdown() (string, error) {
	var b strings.Builder
	fmt.Fprintf(&b, "# Tools\n\n%s. The ratings are a heuristic, made from each tool's definition.\n", r.summary())
	var failed []string
	for _, f := range r.failed {
		failed = append(failed, f.Server+": "+f.Error)
	}
	writeList(&b, "## Servers that could not be scanned", failed)

	entries := r.worstFirst()
	overview := [][]string{{"Tool", "Category", "Level", "Recommended"}}
	for _, e := range entries {
		overview = append(overview, e.cells())
	}
	writeTable(&b, overview)
	for _, e := range entries {
		if err := e.writeRecord(&b); err != nil {
			return "", err
		}
	}
	return b.String(), nil
}

func (e entry) writeRecord(b *strings.Builder) error {
	fmt.Fprintf(b, "\n## %s\n", termtext.Markdown(e.FullName()))
	if description := termtext.Markdown(e.Description()); description != "" {
		fmt.Fprintf(b, "\n> %s\n", description)
	}
	facts := [][]string{{"Fact", "Value"}, {"Category", e.Category.String()}, {"Level", e.Category.Level()}, {"Recommended", e.Category.Advice().String()}}
	for _, key := range slices.Sorted(maps.Keys(e.Annotations())) {
		facts = append(facts, []string{"Annotation " + key, toollist.Compact(e.Annotations()[key])})
	}
	writeTable(b, facts)
	writeTable(b, parameterRows(e.Input()))

	if err := writeJSON(b, "### Example call", exampleCall(e.Tool)); err != nil {
		return err
	}
	writeList(b, "### Why it is rated "+e.Category.String(), e.Evidence)
	writeList(b, "### Weak definition", e.notes)
	return writeJSON(b, "### Recommended policy", scaffold.New([]toollist.Tool{e.Tool}))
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
func writeJSON(b *strings.Builder, heading string, v any) error {
	text, err := termtext.JSON(v)
	fmt.Fprintf(b, "\n%s\n\n```json\n%s```\n", heading, text)
	return err
}
