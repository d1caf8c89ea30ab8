package eval

import (
	"cmp"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// A step is an entry of require, deny_if or approve_if.
type step struct {
	policyfile.Entry
	kind stepKind
}

type stepKind uint8

// The kinds of step, in the order in which they are judged.
const (
	requiring stepKind = iota
	denying
	asking
	withholding // the deny_if of a result
)

var stepWords = [...]struct{ outcome, opening string }{
	requiring:   {Denied, "A call is allowed only if "},
	denying:     {Denied, "A call is not allowed if "},
	asking:      {Unapproved, "A call needs approval if "},
	withholding: {Denied, "A result is not shown if "},
}

func appendSteps(steps []step, kind stepKind, entries ...policyfile.Entry) []step {
	for _, e := range entries {
		steps = append(steps, step{e, kind})
	}
	return steps
}

// passes reports whether a step lets a call pass. An unknown answer never does.
func (s *step) passes(in *args.Input) bool {
	return cond.All(s.Conditions, in, s.kind == requiring) == jsonval.Is(s.kind == requiring)
}

// mayPass reports whether some call by the input's caller could pass the step.
func (s *step) mayPass(in *args.Input) bool {
	answer, permits := jsonval.True, s.kind == requiring
	for i := range s.Conditions {
		answer = min(answer, s.Conditions[i].AtBest(in, permits))
	}
	return answer == jsonval.Is(permits)
}

// refusal words a step's refusal: the author's text or else what the entry expects, and then what could not be judged.
func (s *step) refusal(in *args.Input) *Verdict {
	v, permits := &Verdict{stepWords[s.kind].outcome, s.Rule, s.Reason, true}, s.kind == requiring
	var tests []string
	var advice string
	recalls := false
	for i := range s.Conditions {
		c := &s.Conditions[i]
		tests, recalls = append(tests, c.Describe(permits)), recalls || c.Reads(args.FromMemory)
		v.Lasting = v.Lasting && !c.Reads(args.FromMemory, args.FromHour, args.FromWeekday)
		advice = cmp.Or(advice, c.Advice(in, permits))
	}
	and := " and "
	if recalls { // these clauses are long
		and = ", and "
	}
	switch text := strings.Join(tests, and) + "."; {
	case v.Reason != "":
	case len(tests) == 0:
		v.Reason = "The rule applies to every call."
	case recalls && !permits && advice == "" && strings.HasPrefix(text, "this "):
		// What memory holds is news to the reader, so state it as a fact.
		v.Reason = "T" + text[1:]
	default:
		v.Reason = stepWords[s.kind].opening + text
	}
	if advice != "" {
		v.Reason = Sentence(v.Reason) + advice
	}
	return v
}

// Sentence returns text ready for another sentence to follow it.
func Sentence(text string) string {
	switch text = strings.TrimSpace(text); {
	case text == "":
		return ""
	case strings.ContainsAny(text[len(text)-1:], ".!?"):
		return text + " "
	}
	return text + ". "
}
