package output

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A pathRule is a rule with the steps of its path that are still to be taken.
type pathRule struct {
	name  string
	steps []args.Step
}

// applyPaths takes what the paths name out of the structured content and of all text that is JSON.
func (r *redactor) applyPaths(o Output) jsonval.Text {
	applied := false
	inText := func(text string) string {
		inner := containerIn(text)
		if inner == nil {
			return text
		}
		applied = true
		return editJSONIn(text, inner, r.follow(inner, r.paths, 0))
	}
	text := o.editParts(func(k kind, v jsonval.Text) jsonval.Text {
		switch {
		case k == structured && !v.IsString():
			applied = true
			return r.follow(v, r.paths, 0)
		case k == blob:
			return editBlob(v, inText)
		case k != other:
			return editString(v, inText)
		}
		return v
	})
	if !applied && (o.succeeded() || !o.failed && o.shape.isResult() && o.HasContent()) {
		r.withheld = &Withheld{Rule: r.paths[0].name, Why: "The result has no JSON from which to redact a field."}
	}
	return text
}

// follow edits the items of v. It follows all paths at once, because removing an
// element would shift the index that another path names.
func (r *redactor) follow(v jsonval.Text, paths []pathRule, depth int) jsonval.Text {
	if len(paths) == 0 || r.stopped(depth) {
		return v
	}
	if v.IsString() {
		return editString(v, func(text string) string {
			inner := containerIn(text)
			return editJSONIn(text, inner, r.follow(inner, paths, depth+1))
		})
	}
	index := -1
	return rewrite(v, func(key, item jsonval.Text) (_, _ jsonval.Text) {
		index++
		var next []pathRule
		for _, path := range paths {
			next = path.advance(next, key, index)
		}
		if i := slices.IndexFunc(next, func(p pathRule) bool { return len(p.steps) == 0 }); i >= 0 {
			return key, r.take(item, next[i].name, depth+1)
		}
		return key, r.follow(item, next, depth+1)
	})
}

// advance appends what is left of a path after a step to a member or, if key is nil,
// to an element. Servers often return one object where there may be a list, or the
// reverse. The field must not escape then, so a key looks into each element of a
// list, and an index or a star is skipped at an object.
func (p pathRule) advance(next []pathRule, key jsonval.Text, index int) []pathRule {
	if len(p.steps) == 0 {
		return append(next, p)
	}
	step, rest := p.steps[0], pathRule{p.name, p.steps[1:]}
	switch {
	case key == nil && step.Index == args.ByKey:
		return p.addTo(next)
	case key == nil && step.Index == index, step.Index == args.ByKey && strings.EqualFold(step.Key, key.Unquote()):
		return rest.addTo(next)
	case step.Index == args.Each:
		next = rest.addTo(next)
	}
	if key != nil && step.Index != args.ByKey {
		return rest.advance(next, key, index)
	}
	return next
}

func (p pathRule) addTo(paths []pathRule) []pathRule {
	if slices.ContainsFunc(paths, func(q pathRule) bool { return q.name == p.name && slices.Equal(q.steps, p.steps) }) {
		return paths
	}
	return append(paths, p)
}

// take returns the replacement for a value that a path names: the mask for a string, and nil to remove any other.
func (r *redactor) take(v jsonval.Text, rule string, depth int) jsonval.Text {
	if v.Is(detect.Mask) {
		return v
	}
	r.record(rule, 1)
	if v.IsString() {
		r.taken.add(v)
		return maskString
	}
	r.takeWithin(v, depth)
	return nil
}

// takeWithin notes the strings and numbers of a removed value, which prose may repeat.
// It leaves out short ones, which would match by chance.
func (r *redactor) takeWithin(v jsonval.Text, depth int) {
	if r.stopped(depth) {
		return
	}
	if v.IsNumber() && len(v) >= shortLiteral || len(v.UnquoteBytes()) >= shortLiteral {
		r.taken.add(v)
	}
	rewrite(v, func(key, item jsonval.Text) (_, _ jsonval.Text) {
		r.takeWithin(item, depth+1)
		return key, item
	})
}
