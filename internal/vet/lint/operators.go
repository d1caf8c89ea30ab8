package lint

import (
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/policyfile"
)

// checkOperators reports conditions that admit more than they seem to.
func (l *linter) checkOperators(b *policyfile.Block, tools []*tool) {
	for i, e := range entriesOf(b) {
		if l.faulty[e.Rule] {
			continue
		}
		for _, c := range single(e.Conditions) {
			admits := c.Not != (i < len(b.Require)) // its value says what passes, and not what is stopped
			switch {
			case c.Commands != nil && admits:
				l.checkCommands(e.Rule, c.Commands)
			case c.Commands != nil:
				l.checkForbiddenCommands(e.Rule, c, tools)
			// A resource's URI is normalised before any rule sees it.
			case !slices.Contains(l.Resources, b) && l.reportWrongOperator(e.Rule, c, tools):
			case c.Op == "regex" && admits && !isAnchored(c.Value.(string)):
				l.report(UnanchoredRegex, e.Rule, nil, `the regex %s admits any text around a match; start it with ^ and end it with $, around all of its alternatives`, brief(c.Value))
			}
		}
	}
}

// reportWrongOperator reports a test of plain text on a command, a path or a URL, each of which has many spellings.
func (l *linter) reportWrongOperator(rule string, c cond.Condition, tools []*tool) (reported bool) {
	for _, t := range tools {
		a := t.judgedBy(c)
		var advice string
		switch f := familyOf(nameOf(c.Path), a.schema); {
		case a.fault != nil:
		case f == commands && c.Op == "regex":
			advice = "is a command, and quotes or a second command get past a regex; use command_in"
		case f == files && c.Op == "regex":
			advice = `is a path, and ".." or a final slash gets past a regex; use under or glob`
		case f == urls && (c.Op == "links_in" || c.Op == "regex" || c.Op == "contains") && !t.listsWhatPasses(c, "host_in"):
			advice = "is a URL, whose host " + c.Op + " does not read as a client does; use host_in"
		}
		if advice != "" {
			reported = true
			l.report(WrongOperator, rule, []*tool{t}, "%s %s", c.Path.Text, advice)
		}
	}
	return reported
}

// listsWhatPasses reports whether one of the tool's rules admits a condition's argument only by an operator's list.
func (t *tool) listsWhatPasses(c cond.Condition, op string) bool {
	for i, e := range slices.Concat(t.require, t.denyIf, t.approveIf) {
		if slices.ContainsFunc(single(e.Conditions), func(other cond.Condition) bool {
			return other.Op == op && other.Path.Text == c.Path.Text && other.Not != (i < len(t.require))
		}) {
			return true
		}
	}
	return false
}

// isAnchored reports whether each match of a valid pattern is the whole text, or reaches
// from one end of it to a separator. So ^feature/ is anchored, and ^feature is not.
func isAnchored(pattern string) bool {
	re, _ := syntax.Parse(pattern, syntax.Perl)
	start, end := hasAnchor(re, syntax.OpBeginText), hasAnchor(re, syntax.OpEndText)
	first, last := func(int) int { return 0 }, func(n int) int { return n - 1 }
	return start && (end || hasSeparator(re, last)) || end && hasSeparator(re, first)
}

// hasSeparator reports whether each match has a separator at one end, which picks one of n parts.
func hasSeparator(re *syntax.Regexp, end func(n int) int) bool {
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture:
		return hasSeparator(re.Sub[end(len(re.Sub))], end)
	case syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !hasSeparator(sub, end) })
	}
	return re.Op == syntax.OpLiteral && strings.ContainsRune("@./:-_", re.Rune[end(len(re.Rune))])
}

func hasAnchor(re *syntax.Regexp, anchor syntax.Op) bool {
	has := func(sub *syntax.Regexp) bool { return hasAnchor(sub, anchor) }
	switch re.Op {
	case syntax.OpConcat, syntax.OpCapture, syntax.OpPlus:
		return slices.ContainsFunc(re.Sub, has)
	case syntax.OpAlternate:
		return !slices.ContainsFunc(re.Sub, func(sub *syntax.Regexp) bool { return !has(sub) })
	}
	return re.Op == anchor
}
