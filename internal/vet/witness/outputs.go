package witness

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/output"
)

// compareOutputs looks for a result of which the base policy redacts or cuts more.
func (s *scope) compareOutputs() {
	for _, r := range uncovered(s.base.outputs, s.next.outputs) {
		// The text of a failure is redacted too, and is never withheld. So the proof cannot count on withholding.
		d := doubt{question: question{s, s.bothRun(), nil}, rule: r.Name}
		if s.isSettled(d) || d.isImpossible() {
			continue
		}
		d.witness = func(before []Step, last Step, _ draft) *trial {
			for _, text := range s.textsFor(r) {
				marker := text[max(0, len(text)-200):]
				for _, result := range resultsWith(r, text) {
					for _, fail := range []bool{false, true} {
						step := last
						step.Result, step.Fail = combine(result, last.Result, false), fail
						if t := s.try(append(before, step), strings.ToValidUTF8(marker, "")); t != nil {
							return t
						}
					}
				}
			}
			return nil
		}
		shown := d
		shown.given = append(s.bothRun(), clausesOf(s.next.shown)...)
		t := shown.search(nil)
		if t == nil && len(s.next.shown) > 0 {
			t = d.search(nil)
		}
		s.report(d, t)
	}
}

// uncovered returns those of the rules that take something out of a result which the others may leave in.
func uncovered(rules, others output.Rules) output.Rules {
	var detected detect.Set
	for _, other := range others {
		detected |= other.Detect
	}
	return slices.DeleteFunc(slices.Clone(rules), func(r output.Rule) bool {
		return slices.ContainsFunc(others, func(other output.Rule) bool {
			switch {
			case r.Detect != 0:
				return r.Detect&^detected == 0
			case r.Regex != nil:
				return other.Regex != nil && other.Regex.String() == r.Regex.String()
			case r.Path != nil:
				return other.Path != nil && other.Path.Text == r.Path.Text
			}
			return 0 < other.MaxSize && other.MaxSize <= r.MaxSize
		})
	})
}

// textsFor returns texts that a rule takes out of a result, in whole or at their end.
func (c *comparison) textsFor(r output.Rule) []string {
	switch {
	case r.Detect != 0:
		return []string{sampleSecret, sampleCard}
	case r.Regex != nil:
		return examplesOf(r.Regex.String())
	case r.Path != nil:
		return []string{"private-" + c.fresh}
	}
	return []string{strings.Repeat("-", min(r.MaxSize, maxSample)) + "$"}
}

// resultsWith returns results in which a rule finds a text.
func resultsWith(r output.Rule, text string) []any {
	if r.Path != nil {
		return []any{nest(r.Path.Steps, text)}
	}
	return []any{text, object{"text": text}}
}
