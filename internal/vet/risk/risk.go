// Package risk guesses from a tool's definition what calling it can do.
//
// It is a heuristic over English words. The most dangerous reading wins, and
// what a server says about itself can raise a rating but never lower it.
package risk

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/vet/toollist"
)

// A Category is a kind of effect. A greater one is more dangerous.
type Category int

// The categories. The zero value is Other, so that no evidence never means Read.
const (
	Read Category = iota - 1
	Other
	Write
	Execute
	Financial
	Destructive
)

// Advice is what a starting policy does about a category. The zero value allows.
type Advice struct {
	PerMinute int
	Approval  bool
	Hide      bool
}

var categories = map[Category]struct {
	name, level string
	advice      Advice
}{
	Read:        {"Read", "Low", Advice{}},
	Other:       {"Other", "Low", Advice{PerMinute: 60}},
	Write:       {"Write", "Medium", Advice{PerMinute: 30}},
	Execute:     {"Execute", "High", Advice{PerMinute: 10}},
	Financial:   {"Financial", "Critical", Advice{Approval: true}},
	Destructive: {"Destructive", "Critical", Advice{Hide: true}},
}

func (c Category) String() string { return categories[c].name }

// Level returns Low, Medium, High or Critical.
func (c Category) Level() string { return categories[c].level }

// Advice returns the recommended treatment.
func (c Category) Advice() Advice { return categories[c].advice }

// Dangerous reports whether the level is High or Critical.
func (c Category) Dangerous() bool { return c >= Execute }

func (a Advice) String() string {
	switch {
	case a.Hide:
		return "hide"
	case a.Approval:
		return "approval"
	case a.PerMinute > 0:
		return fmt.Sprintf("%d a minute", a.PerMinute)
	}
	return "allow"
}

// A Rating is a category and the evidence for it, which is never empty.
type Rating struct {
	Category Category
	Evidence []string
}

// A clue is one reason to think that a tool belongs to a category.
type clue struct {
	category Category
	text     string
}

// Rate classifies a tool.
func Rate(t toollist.Tool) Rating {
	clues := proseClues(t)
	return ratingOf(t, append(clues, parameterClues(t, worst(clues))...))
}

// proseClues reads the name and the description.
func proseClues(t toollist.Tool) []clue {
	clues, hasVerb := nameClues(t.Name)
	clues = append(clues, descriptionClues(t.Description(), worst(clues), hasVerb)...)
	if dropsByMouse(t) {
		for i, c := range clues {
			if strings.HasSuffix(c.text, `"drop"`) || strings.HasSuffix(c.text, `"drops"`) {
				clues[i] = clue{Write, c.text + ", as in drag and drop"}
			}
		}
	}
	return clues
}

var (
	screenWords = set(`drag dragged dragging drags browser mouse element dom ui`)
	dataWords   = set(`table tables database databases db schema collection collections index column columns view
		partition keyspace constraint user role stash data all`)
)

// dropsByMouse reports whether the tool's "drop" is a gesture, which destroys nothing.
func dropsByMouse(t toollist.Tool) bool {
	name, opening := Words(t.Name), Words(FirstSentence(t.Description()))
	if !slices.Contains(name, "drop") && !slices.Contains(opening, "drop") && !slices.Contains(opening, "drops") {
		return false
	}
	onScreen := screenWords.first(name) != ""
	return dataWords.first(name) == "" && (onScreen || screenWords.first(opening) != "" && !dropsData.MatchString(t.Description()))
}

var dropsData = regexp.MustCompile(`(?i)\bdrops? (\w+ ){0,2}(tables?|databases?|schemas?|collections?|index(es)?)\b`)

func ratingOf(t toollist.Tool, clues []clue) Rating {
	switch {
	case claimsReadOnly(t):
		clues = append(clues, clue{Read, "readOnlyHint is true"})
	case len(clues) == 0 && t.Annotations()["destructiveHint"] == false:
		clues = append(clues, clue{Write, "destructiveHint is false, but readOnlyHint is not true"})
	case len(clues) == 0:
		return Rating{Other, []string{"nothing says what it does"}}
	}

	rating := Rating{Category: worst(clues)}
	for _, c := range clues {
		if c.category == rating.Category && !slices.Contains(rating.Evidence, c.text) {
			rating.Evidence = append(rating.Evidence, c.text)
		}
	}
	return rating
}

func worst(clues []clue) Category {
	if len(clues) == 0 {
		return Other
	}
	return slices.MaxFunc(clues, func(a, b clue) int { return cmp.Compare(a.category, b.category) }).category
}

func claimsReadOnly(t toollist.Tool) bool { return t.Annotations()["readOnlyHint"] == true }
