package risk

import (
	"fmt"
	"slices"
)

var conjunctions = set(`and or then`)

// nameClues reads a name as clauses, such as find / replace in find_and_replace.
// Without a verb the clues are only hints.
func nameClues(name string) (clues []clue, hasVerb bool) {
	words := Words(name)
	add := func(c Category, word string) { clues = append(clues, clue{c, fmt.Sprintf("name has %q", word)}) }

	start := 0
	for end := range len(words) + 1 {
		if end == len(words) || conjunctions[words[end]] {
			for _, word := range actions(words[start:end]) {
				add(vocabulary[word].category, word)
				if other := pairs[word].beside.first(words); other != "" {
					clues = append(clues, clue{pairs[word].category, fmt.Sprintf("name has %q and %q", word, other)})
				}
			}
			start = end + 1
		}
	}
	hasVerb = len(clues) > 0

	for i, word := range words {
		// A noun that means reading must be what the name is about: git_log, not log_event.
		if m := vocabulary[word]; !hasVerb && m.role == noun && (m.category != Read || i == len(words)-1) {
			add(m.category, word)
		}
	}
	if worst(clues) == Read {
		return clues, hasVerb
	}
	aboutMoney := notMoney.first(words) == ""
	for _, word := range words {
		if c, ok := objects[word]; ok && (c != Financial || aboutMoney) {
			add(c, word)
		}
	}
	return clues, hasVerb
}

// actions returns the words of a clause that say what it does. Any word may be
// a product's prefix, so a later verb is not excused by an earlier one.
func actions(words []string) []string {
	var found []string
	var first meaning
	for i, word := range words {
		m := vocabulary[word]
		switch {
		case m.role < verbOrNoun:
			continue
		case len(found) == 0:
			if m == (meaning{Write, verbOrNoun}) && endsInRead(words[i+1:]) {
				continue // comment_list
			}
			first = m
		case first == meaning{Read, verb} && !m.category.Dangerous():
			continue // get_update_status
		case m.role == verbOrNoun && !endsWithAction(found[0], words[i:]):
			continue // get_workflow_run
		}
		found = append(found, word)
	}
	return found
}

func endsInRead(words []string) bool {
	return len(words) > 0 && slices.Contains([]string{"get", "list", "search", "read"}, words[len(words)-1])
}

// endsWithAction recognises names that put the thing first, where the thing
// looks like a verb: query_run, search_index_reset, but not search_trash.
func endsWithAction(first string, rest []string) bool {
	if vocabulary[first].role == verb || first == "list" || len(rest) > 1 {
		return false
	}
	_, isObject := objects[rest[0]]
	return vocabulary[rest[0]].category.Dangerous() && (!isObject || rest[0] == "run")
}
