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
	apply := func(e *editor) {
		before := r.count
		r.follow(e, r.paths, 0)
		applied, r.reshaped = true, r.reshaped || r.count == before
	}
	inText := func(e *editor) { inContainer(e, apply) }
	text := o.editParts(func(p part) bool {
		switch e := p.editor; {
		case p.kind == structured && !p.value.IsString():
			wasApplied, before := applied, r.count
			e.again(p.value, func() { apply(e) })
			applied = wasApplied || r.count > before || !wrapsProse(p.value)
		case p.kind == other, p.kind == blob && editEncoded(e, p.value, false, inText):
		default:
			e.inString(p.value, inText)
		}
		return true
	})
	if !applied && (o.succeeded() || !o.failed && o.shape.isResult() && o.HasContent()) {
		r.withheld = &Withheld{Rule: r.paths[0].name, Why: "The result has no JSON from which to redact a field."}
	}
	return text
}

// wrapsProse reports whether structured content is only a text that is not JSON, as FastMCP wraps it.
func wrapsProse(value jsonval.Text) bool {
	only := onlyString(value)
	return only != nil && value.Get("result") != nil && containerIn(contents(only)) == nil
}

// inContainer lets read go through an editor's text, if that is a JSON object or list.
func inContainer(e *editor, read func(*editor)) {
	if containerIn(jsonval.Frozen(e.text)) != nil {
		e.asJSON(func() { read(e) })
	}
}

// follow edits the items of the next value. It follows all paths at once, because
// removing an element would shift the index that another path names.
func (r *redactor) follow(e *editor, paths []pathRule, depth int) {
	if len(paths) == 0 || r.stopped(depth) {
		return
	}
	if e.Peek().IsString() {
		e.inString(e.Next(), func(e *editor) {
			inContainer(e, func(e *editor) { r.follow(e, paths, depth+1) })
		})
		return
	}
	for depth >= len(r.pathsAt) {
		r.pathsAt = append(r.pathsAt, nil)
	}
	index := -1
	// Once a path has masked "name": "DB_PASSWORD", the later search cannot tell that
	// the value beside it is a secret. So that value is taken here.
	var taken detect.Members
	e.filter(func(key jsonval.Text) bool {
		index++
		next := r.pathsAt[depth][:0]
		for _, path := range paths {
			next = path.advance(next, key, index)
		}
		r.pathsAt[depth] = next
		if i := slices.IndexFunc(next, func(p pathRule) bool { return len(p.steps) == 0 }); i >= 0 {
			v, keep := r.take(e, next[i].name, depth+1)
			if r.secrets != nil && key != nil {
				taken.Next(contents(key), v)
			}
			return keep
		}
		if taken.Borrows(key) {
			_, keep := r.take(e, r.secrets.Name, depth+1)
			return keep
		}
		r.follow(e, next, depth+1)
		return true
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
	case key == nil && step.Index == index, step.Index == args.ByKey && strings.EqualFold(step.Key, contents(key)):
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

// take masks the next value, which a path names, if it is a string, and returns it. Any other is not to be kept.
func (r *redactor) take(e *editor, rule string, depth int) (v jsonval.Text, keep bool) {
	if !e.Peek().IsString() {
		r.record(rule, 1)
		r.takeWithin(e, depth)
		return nil, false
	}
	if v = e.Next(); !v.Is(detect.Mask) {
		r.record(rule, 1)
		r.taken.add(v)
		e.set(v, maskString)
	}
	return v, true
}

// takeWithin notes the strings and numbers of a removed value, which prose may repeat.
// It leaves out short ones, which would match by chance.
func (r *redactor) takeWithin(e *editor, depth int) {
	switch next := e.Peek(); {
	case r.stopped(depth):
	case next.IsObject() || next.IsList():
		for range e.Items {
			r.takeWithin(e, depth+1)
		}
	default:
		if v := e.Next(); v.IsNumber() && len(v) >= shortLiteral || len(v.UnquoteBytes()) >= shortLiteral {
			r.taken.add(v)
		}
	}
}
