package risk

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/vet/toollist"
)

var (
	selectors = set(`action actions operation operations op method command subcommand`)
	programs  = set(`command commands cmd argv script sql javascript`)
	// These hold a program only if their description says so: a code may be a country's.
	maybePrograms    = set(`code source expression query statement function input`)
	describesProgram = regexp.MustCompile(`(?i)\b(code|script|command|javascript|python|function)\b.* to (be )?(run|execute|evaluate)|\b(sql|cypher) (query|statement)`)
)

// parameterClues looks for arguments that let the caller choose the effect.
// soFar is what the name and the description suggest.
func parameterClues(t toollist.Tool, soFar Category) []clue {
	clues := fixedParameterClues(t, soFar)
	for _, s := range selectorsOf(t, soFar) {
		for _, c := range s.Choices {
			clues = append(clues, c.clues(s.Name)...)
		}
	}
	return clues
}

// fixedParameterClues are those that hold whichever action is chosen.
func fixedParameterClues(t toollist.Tool, soFar Category) []clue {
	var clues []clue
	if name := programParameter(t); name != "" && !onlyReads(t, soFar) {
		clues = append(clues, clue{Execute, fmt.Sprintf("parameter %q takes code or a command", name)})
	}
	var words []string
	for _, p := range t.Input().Params() {
		words = append(words, Words(p.Name)...)
	}
	if slices.Contains(words, "amount") && slices.Contains(words, "currency") && soFar != Read {
		clues = append(clues, clue{Financial, "parameters give an amount and a currency"})
	}
	return clues
}

func onlyReads(t toollist.Tool, soFar Category) bool {
	return soFar == Read && (claimsReadOnly(t) || readOnly.MatchString(t.Description()))
}

// programParameter returns the name of a parameter that takes code or a command, or "".
func programParameter(t toollist.Tool) string {
	for _, a := range t.Arguments() {
		last := lastWord(a.Name)
		isProgram := programs[last] || maybePrograms[last] && describesProgram.MatchString(a.Description())
		if isProgram && len(a.Enum()) == 0 && holdsText(a.Schema) && (a.Depth == 0 || a.Required) {
			return a.Name
		}
	}
	return ""
}

func lastWord(name string) string {
	words := append([]string{""}, Words(name)...)
	return words[len(words)-1]
}

// A Selector is a parameter, such as "action", whose value chooses what the tool does.
type Selector struct {
	toollist.Argument
	Choices []Choice
}

// A Choice is one value of a [Selector], rated as if it were a tool's name.
type Choice struct {
	Value    any
	Category Category
	Traits   Traits
}

func (c Choice) clues(selector string) []clue {
	if c.Category <= Other {
		return nil
	}
	return []clue{{c.Category, fmt.Sprintf("parameter %q offers %q", selector, strings.TrimSpace(fmt.Sprint(c.Value)))}}
}

func selectorsOf(t toollist.Tool, soFar Category) (found []Selector) {
	if onlyReads(t, soFar) {
		return nil
	}
	for _, a := range t.Arguments() {
		s, values := Selector{Argument: a}, valuesOf(a)
		if len(values) == 0 {
			continue
		}
		byMouse := screenWords.first(Words(t.Name+" "+toollist.Compact(values))) != ""
		seen := map[string]bool{} // several branches of a union may offer a value
		for _, value := range values {
			if seen[toollist.Compact(value)] {
				continue
			}
			seen[toollist.Compact(value)] = true
			s.Choices = append(s.Choices, s.choice(value, byMouse))
		}
		if s.choosesAction(t, soFar) {
			found = append(found, s)
		}
	}
	return found
}

// isNamedSo reports whether the parameter's name, and not just its values, says that it chooses an action.
func (s Selector) isNamedSo() bool { return selectors[lastWord(s.Name)] }

func (s Selector) choice(value any, byMouse bool) Choice {
	name, _ := value.(string)
	c := Choice{Value: value}
	if clues, hasVerb := nameClues(name); hasVerb {
		c.Category = worst(clues)
	}
	switch {
	case byMouse && strings.EqualFold(name, "drop"):
		c.Category = Write
	case slices.Contains(Words(name), "force"), name == "hard" && slices.Contains(s.Enum(), "soft"):
		c.Category = Destructive
	}
	c.Traits = subject{name: Words(name), category: c.Category}.powers()
	if !s.isNamedSo() && c.Traits == 0 && (c.Category == Execute || c.Category == Financial) {
		c.Category = Write // "start" may be an alignment, and "charge" a kind of record
	}
	return c
}

// These enums name things, whatever their values sound like: a key may be Delete, and a folder the trash.
var notActions = set(`key keys folder label labels status state sort by order format event events scope scopes permission permissions icon`)

// choosesAction reports whether the parameter is a selector. An enum of any name is, if it offers to list, to destroy or a power.
func (s Selector) choosesAction(t toollist.Tool, soFar Category) bool {
	named, _ := nameClues(t.Name)
	// In a tool that seems to read, it may only narrow what is returned,
	// as in list_events with the actions "create" and "delete".
	mayFilter := soFar == Read && (worst(named) == Read || !s.offers(Read))
	switch {
	case s.isNamedSo():
		return s.Required || !mayFilter
	case notActions[lastWord(s.Name)], mayFilter:
		return false
	}
	hasPower := slices.ContainsFunc(s.Choices, func(c Choice) bool { return c.Traits != 0 })
	return hasPower || s.offers(Destructive) || s.offers(Read) && s.offers(Write)
}

func (s Selector) offers(category Category) bool {
	return slices.ContainsFunc(s.Choices, func(c Choice) bool { return c.Category == category })
}

var (
	quotedWord  = regexp.MustCompile("(?:^|[\\s(\\[,|/])['\"`]([\\w.-]+)['\"`]")
	listOfWords = regexp.MustCompile(`(?:^|[:(]|\bof)\s*([\w-]+(?:(?:,? or |\s*[,|/]\s*)[\w-]+)+)\s*(?:$|[.()\n])`)
	listedWord  = regexp.MustCompile(`(?: or )?([\w-]+)`)
)

// valuesOf returns the values of a selector's enum. Many servers list an action's values only in
// its description, either in quotes or as in "One of: list, create or delete".
func valuesOf(a toollist.Argument) (values []any) {
	values = slices.DeleteFunc(a.Enum(), func(value any) bool { return value == nil }) // a null counts as omitted
	if last := lastWord(a.Name); len(values) > 0 || last != "action" && last != "operation" && last != "mode" || !holdsText(a.Schema) {
		return values
	}
	words := quotedWord.FindAllStringSubmatch(a.Description(), -1)
	if list := listOfWords.FindStringSubmatch(a.Description()); list != nil && len(words) < 2 {
		words = listedWord.FindAllStringSubmatch(list[1], -1)
	}
	if len(words) < 2 {
		return nil
	}
	for _, word := range words {
		values = append(values, word[1])
	}
	return values
}

// Selectors returns the parameters that choose what the tool does, and the tool's
// rating apart from their Destructive values. That is still Destructive
// where the name says so, or where a selector has no other value.
func Selectors(t toollist.Tool) ([]Selector, Rating) {
	clues := proseClues(t)
	soFar := worst(clues)
	found := selectorsOf(t, soFar)
	named, _ := nameClues(t.Name)
	for _, s := range found {
		kept := slices.DeleteFunc(slices.Clone(s.Choices), func(c Choice) bool { return c.Category == Destructive })
		if len(kept) == 0 {
			return found, Rate(t)
		}
		if len(kept) < len(s.Choices) {
			// A description that speaks of deleting means that value.
			clues = slices.DeleteFunc(clues, func(c clue) bool { return c.category == Destructive && !slices.Contains(named, c) })
		}
		for _, c := range kept {
			clues = append(clues, c.clues(s.Name)...)
		}
	}
	return found, ratingOf(t, append(clues, fixedParameterClues(t, soFar)...))
}

func holdsText(s toollist.Schema) bool {
	types := s.Types()
	return len(types) == 0 || slices.Contains(types, "string") || slices.Contains(types, "array")
}
