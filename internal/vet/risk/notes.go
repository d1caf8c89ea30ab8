package risk

import (
	"regexp"
	"strings"

	"github.com/callgate/callgate/internal/vet/toollist"
)

// HintDefaults are the values that the specification assumes. Some SDKs send
// them for every tool, so they say nothing.
var HintDefaults = map[string]bool{
	"readOnlyHint":    false,
	"destructiveHint": true,
	"idempotentHint":  false,
	"openWorldHint":   true,
}

var mentionsEffect = regexp.MustCompile(`side.effect|irreversibl|permanent|be undone|destructive|` +
	`\b(creat|updat|modif|writ|chang|delet|remov|execut|runn|charg)(ing|ed|ied|ion)\b`)

// Notes lists the weaknesses of a definition that was rated c: what a model or
// a reviewer would need to know and is not told.
func Notes(t toollist.Tool, c Category) []string {
	var notes, undescribed []string
	if strings.TrimSpace(t.Description()) == "" {
		notes = append(notes, "no description")
	}
	for _, p := range t.Input().Params() {
		if strings.TrimSpace(p.Resolve(t.Input()).Description()) == "" {
			undescribed = append(undescribed, p.Name)
		}
	}
	if len(undescribed) > 0 {
		notes = append(notes, "undescribed parameters: "+strings.Join(undescribed, ", "))
	}

	switch given, informative := Hints(t); {
	case !given:
		notes = append(notes, "no annotations")
	case !informative:
		notes = append(notes, "no annotations beyond the defaults")
	}

	switch {
	case c < Write:
	case claimsReadOnly(t):
		notes = append(notes, "side effects not disclosed: readOnlyHint is true")
	case !DisclosesEffect(t.Description()):
		notes = append(notes, "side effects not disclosed in the description")
	}
	return notes
}

// Hints reports whether the tool has any of the specification's hints, and whether one differs from its default.
func Hints(t toollist.Tool) (given, informative bool) {
	for hint, assumed := range HintDefaults {
		value, ok := t.Annotations()[hint].(bool)
		given = given || ok
		informative = informative || ok && value != assumed
	}
	return given, informative
}

// DisclosesEffect reports whether a description says that the tool changes or runs something.
func DisclosesEffect(description string) bool {
	description = strings.ToLower(description)
	for _, word := range token.FindAllString(description, -1) {
		if v, ok := asVerb(word); ok && v.category >= Write {
			return true
		}
	}
	return mentionsEffect.MatchString(description)
}
