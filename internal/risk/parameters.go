package risk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/toollist"
)

var (
	selectors = set(`action operation op method command subcommand`)
	programs  = set(`command commands cmd argv script sql javascript`)
	// These hold a program only if their description says so: a code may be a country's.
	maybePrograms = set(`code source expression query statement function input`)
	isProgram     = regexp.MustCompile(`(?i)\b(code|script|command|javascript|python|function)\b.* to (be )?(run|execute|evaluate)|\b(sql|cypher) (query|statement)`)
)

// parameterClues looks for arguments that let the caller choose the effect.
// soFar is what the name and the description suggest.
func parameterClues(t toollist.Tool, soFar Category) []clue {
	var clues []clue
	var amount, currency bool
	onlyReads := soFar == Read && (claimsReadOnly(t) || readOnly.MatchString(t.Description()))
	for _, p := range t.Input().Params() {
		words := split(p.Name)
		if len(words) == 0 {
			continue
		}
		amount = amount || slices.Contains(words, "amount")
		currency = currency || slices.Contains(words, "currency")

		schema, last := p.Resolve(t.Input()), words[len(words)-1]
		switch choices := schema.Enum(); {
		case onlyReads:
		case len(choices) > 0:
			// To a tool that reads, such a choice is usually a filter.
			if selectors[last] && (soFar != Read || p.Required) {
				clues = append(clues, choiceClues(p.Name, choices)...)
			}
		case holdsText(schema) && (programs[last] || maybePrograms[last] && isProgram.MatchString(schema.Description())):
			clues = append(clues, clue{Execute, fmt.Sprintf("parameter %q takes code or a command", p.Name)})
		}
	}
	if amount && currency && soFar != Read {
		clues = append(clues, clue{Financial, "parameters give an amount and a currency"})
	}
	return clues
}

// choiceClues rates each action on offer as if it were a tool's name.
func choiceClues(param string, choices []any) []clue {
	var clues []clue
	for _, choice := range choices {
		name, _ := choice.(string)
		if found, hasVerb := nameClues(name); hasVerb && worst(found) > Other {
			clues = append(clues, clue{worst(found), fmt.Sprintf("parameter %q offers %q", param, strings.TrimSpace(name))})
		}
	}
	return clues
}

func holdsText(s toollist.Schema) bool {
	types := s.Types()
	return len(types) == 0 || slices.Contains(types, "string") || slices.Contains(types, "array")
}
