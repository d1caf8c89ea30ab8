package witness

import (
	"encoding/json"
	"math"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/internal/core/amount"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// samples returns values for the atoms of a variable, the most telling first. The proof relies
// on one thing: each region into which the exact atoms cut the values has a sample.
func (c *comparison) samples(atoms []*atom) []any {
	var named, near, texts []any
	var cuts []float64
	for _, a := range atoms {
		if a.Op == "exists" || a.Op == opPer {
			continue
		}
		value := a.Value
		if a.Op == opCost {
			value = float64(a.Value.(int64)) / amount.Unit
		}
		if jsonval.Of(value).Kind == jsonval.List && slices.Contains([]string{"eq", "neq", "contains"}, a.Op) {
			named = append(named, value)
		}
		for _, constant := range tellingConstants(a, value, atoms) {
			v := jsonval.Of(constant)
			if v.Kind == jsonval.Number && a.Op != "max_size" {
				cuts = append(cuts, v.Float)
			}
			if a.Op == opCost {
				named = append(named, 1)
			}
			matches := c.matching(a.Op, constant)
			named, near = append(named, matches...), append(near, c.nearly(a.Op, matches)...)
			if a.grasp != exact && len(matches) > 0 && len(texts) < 6 && a.Op != "max_size" {
				texts = append(texts, matches[0])
			}
		}
	}
	// A text may have to please two operators at once.
	for _, first := range texts {
		for _, second := range texts {
			a, b := jsonval.Of(first).Text, jsonval.Of(second).Text
			near = append(near, a+b, a+"/"+b, a+" "+b)
		}
	}
	all, seen := slices.Concat(named, around(cuts), []any{c.fresh}, near, []any{1, true, false, []any{}, []any{c.fresh}, object{}}, blurred(cuts)), map[string]bool{}
	return slices.DeleteFunc(all, func(value any) (isRepeat bool) {
		text := string(jsonval.Encode(value))
		isRepeat, seen[text] = seen[text], true
		return isRepeat
	})
}

// maxConstants bounds the constants of a long list that are sampled, unless the proof needs them all.
const maxConstants = 20

// tellingConstants returns a few of an atom's constants, and a few that set it apart from each other atom.
func tellingConstants(a *atom, value any, others []*atom) []any {
	all := elements(value)
	if a.grasp == exact || len(all) <= maxConstants {
		return all
	}
	constants := slices.Clone(all[:maxConstants])
	for _, other := range others {
		own := without(all, elements(other.Value))
		constants = append(constants, own[:min(len(own), maxConstants)]...)
	}
	return constants
}

// around returns a number from each gap between and beyond the cuts, and an integer where the gap has one.
func around(cuts []float64) (numbers []any) {
	slices.Sort(cuts)
	var fractions []any
	for i, cut := range cuts {
		numbers = append(numbers, math.Floor(cut)+1, math.Ceil(cut)-1)
		fractions = append(fractions, (cut+cuts[max(i-1, 0)])/2)
	}
	return append(numbers, fractions...)
}

// blurred returns for each cut a number that only a float64 takes for it.
func blurred(cuts []float64) (numbers []any) {
	for _, cut := range cuts {
		digits, exponent, _ := strings.Cut(strconv.FormatFloat(cut, 'e', -1, 64), "e")
		if !strings.Contains(digits, ".") {
			digits += "."
		}
		if cut == 0 {
			exponent = "-400"
		}
		numbers = append(numbers, json.Number(digits+strings.Repeat("0", 20)+"1e"+exponent))
	}
	return numbers
}

// maxSample bounds the length of a text that is made up to exceed a size.
const maxSample = 1 << 20

// matching returns values that an operator matches with one of its constants.
func (c *comparison) matching(op string, constant any) (values []any) {
	v := jsonval.Of(constant)
	switch text := v.Text; op {
	case "regex":
		return jsonval.Of(examplesOf(text)).List()
	case "contains":
		return []any{constant, []any{constant}}
	case "glob":
		name := strings.NewReplacer("**", c.fresh+"/"+c.fresh, "*", c.fresh).Replace(text)
		return []any{name, "/" + name, strings.ReplaceAll(strings.ReplaceAll(text, "**/", ""), "*", "")}
	case "host_in", "links_in":
		if strings.Contains(text, ":") && !strings.HasPrefix(text, "[") {
			text = "[" + text + "]"
		}
		return []any{"https://" + strings.Replace(text, "*", c.fresh, 1) + "/"}
	case "max_size":
		if size := int(min(v.Float, maxSample)); size <= 100 {
			return []any{strings.Repeat("a", size), slices.Repeat([]any{c.fresh}, size), slices.Repeat([]any{1}, size)}
		}
		return []any{strings.Repeat("a", int(min(v.Float, maxSample)))}
	case "detect":
		return []any{sampleSecret, sampleCard}
	case "command_in":
		return c.commands(v)
	}
	return []any{constant}
}

// These are made up, and have the form that the detectors look for.
const (
	sampleSecret = "DB_PASSWORD=plum-kettle-41"
	sampleCard   = "4242 4242 4242 4242"
)

// commands returns commands that an entry of command_in matches.
func (c *comparison) commands(entry jsonval.Value) []any {
	run := entry.Text + jsonval.Of(entry.Object()["run"]).Text
	commands := []any{run, run + " " + c.fresh}
	for _, word := range slices.Concat(elements(entry.Object()["options"]), elements(entry.Object()["under"])) {
		commands = append(commands, run+" "+strings.NewReplacer("*", c.fresh, "#", "1").Replace(jsonval.Of(word).Text))
	}
	return append(commands, run+" /"+c.fresh, []any{run, run})
}

// nearly returns values that differ a little from those which an operator matches.
func (c *comparison) nearly(op string, matches []any) (values []any) {
	if slices.Contains(comparisons, op) {
		return nil
	}
	for _, match := range matches {
		switch match := match.(type) {
		case string:
			values = append(values, match+"a", match+"/"+c.fresh, match+"!", "!"+match, strings.ToUpper(match), strings.ToValidUTF8(match[:max(len(match)-1, 0)], ""))
		case []any:
			values = append(values, slices.Concat(match, match[:min(len(match), 1)]))
		}
	}
	return append(values, "/"+c.fresh, "https://"+c.fresh+".example/", "")
}

// Bounds on the texts for one regular expression: their number, and the bytes of a repetition.
const maxExamples, maxRepeated = 24, 4096

// examplesOf returns texts that a regular expression is likely to match.
func examplesOf(pattern string) []string {
	re, _ := syntax.Parse(pattern, syntax.Perl) // it has compiled
	return expand(re)
}

func expand(re *syntax.Regexp) (texts []string) {
	switch re.Op {
	case syntax.OpLiteral:
		if texts = []string{string(re.Rune)}; re.Flags&syntax.FoldCase != 0 {
			texts = []string{strings.ToLower(texts[0]), strings.ToUpper(texts[0])}
		}
	case syntax.OpCharClass:
		for span := range slices.Chunk(re.Rune, 2) {
			// Prefer what can be printed.
			first, last := min(max(span[0], '!'), span[1]), max(min(span[1], '~'), span[0])
			texts = append(texts, string(first), string(last))
		}
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		texts = []string{"a", "/"}
	case syntax.OpCapture, syntax.OpAlternate:
		for _, sub := range re.Sub {
			texts = append(texts, expand(sub)...)
		}
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		counts := map[syntax.Op][]int{syntax.OpStar: {1, 0, 9}, syntax.OpPlus: {1, 9}, syntax.OpQuest: {1, 0}, syntax.OpRepeat: {re.Min, max(re.Max, re.Min+1)}}[re.Op]
		for _, text := range expand(re.Sub[0]) {
			for _, count := range counts {
				texts = append(texts, strings.Repeat(text, min(count, maxRepeated/max(len(text), 1))))
			}
		}
	case syntax.OpConcat: // Vary one part at a time.
		texts = []string{""}
		for _, sub := range re.Sub {
			parts, head := append(expand(sub), ""), texts[0]
			for i := range texts {
				texts[i] += parts[0]
			}
			for _, part := range parts[1:max(1, len(parts)-1)] {
				texts = append(texts, head+part)
			}
		}
	default: // an anchor
		texts = []string{""}
	}
	return texts[:min(len(texts), maxExamples)]
}
