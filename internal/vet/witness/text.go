package witness

import (
	"fmt"
	"strings"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// String returns the file, the line and the rule.
func (p Place) String() string {
	if p.Line == 0 {
		return termtext.Line(p.File + ": " + p.Rule)
	}
	return termtext.Line(fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Rule))
}

// Text returns a change for a reader, with the calls that show it.
func (c Change) Text() string {
	const most = 300 // bytes of a step
	text := fmt.Sprintf("%s\n    %s\n", termtext.Line(c.Summary), c.Place)
	if c.Test == nil {
		return text
	}
	for _, tool := range c.Test.Tools {
		if !c.Test.hasGivenTools {
			text += "    if the tool is " + termtext.Line(termtext.Shorten(string(jsonval.Encode(tool)), most)) + "\n"
		}
	}
	for i, step := range c.Test.Steps {
		if rest := len(c.Test.Steps) - i - 1; i < 5 || rest == 0 {
			text += "    " + termtext.Line(termtext.Shorten(string(jsonval.Encode(step)), most)) + "\n"
		} else if i == 5 {
			text += "    and " + termtext.Count(rest, "more step") + ", and then\n"
		}
	}
	return text
}

// Text returns the report for a terminal or a pull request.
func (r *Report) Text(p termtext.Painter) string {
	var b strings.Builder
	counts := map[Direction]int{}
	styles := map[Direction]termtext.Style{Looser: termtext.Red, Undecided: termtext.Yellow, Stricter: termtext.Green}
	for _, c := range r.Changes {
		counts[c.Direction]++
		fmt.Fprintf(&b, "%s: %s\n", p.Paint(styles[c.Direction], string(c.Direction)), c.Text())
	}
	for _, place := range r.MayBeStricter {
		fmt.Fprintf(&b, "may be stricter: %s\n\n", place)
	}
	switch {
	case !r.IsNoLooser():
		fmt.Fprintf(&b, "%d looser, %d undecided, %d stricter\n", counts[Looser], counts[Undecided], counts[Stricter])
	case b.Len() > 0:
		b.WriteString("The new policy admits nothing that the old one did not.\n")
	default:
		b.WriteString("The policies admit the same calls.\n")
	}
	return b.String()
}
