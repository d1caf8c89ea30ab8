package output

import (
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Value returns what a path's root "result" names: the structured content, or else
// the only text. JSON is not decoded: it comes as an [args.Walker]. Value fails if
// there is no such value, or if clients could disagree on it.
func (o Output) Value() (any, bool) {
	if !o.succeeded() {
		return nil, false
	}
	o = o.whole()
	var last [kinds]jsonval.Text
	var count [kinds]int
	o.eachPart(func(k kind, v jsonval.Text) { last[k], count[k] = v, count[k]+1 })
	var source jsonval.Text
	switch {
	case count[structured] == 1:
		source = last[structured]
	case count[structured] == 0 && count[plainText] == 1:
		text := o.memo.contents(last[plainText])
		if source = containerIn(text); source == nil {
			return text, true
		}
	}
	return undecoded{source}, jsonval.Unambiguous(source)
}

// undecoded is a result's JSON, in which no key is repeated.
type undecoded struct{ jsonval.Text }

var _ args.Walker = undecoded{}

// JSON lets the detectors search the whole result in place.
func (u undecoded) JSON() jsonval.Text { return u.Text }

// Walk finds the values that a path would find in the decoded result.
func (u undecoded) Walk(steps []args.Step, doubtNulls bool, f func(jsonval.Value)) {
	r := jsonval.NewReader(u.Text)
	defer r.Close()
	walk(r, steps, doubtNulls, f)
}

func walk(r *jsonval.Reader, steps []args.Step, doubtNulls bool, f func(jsonval.Value)) {
	next := r.Peek()
	if len(steps) == 0 || next.Missing() {
		v, _ := jsonval.DecodeReadOnly(r.Next())
		f(jsonval.Of(v))
		return
	}
	step := steps[0]
	if step.Index == args.ByKey && !next.IsObject() || step.Index != args.ByKey && (!next.IsList() || doubtNulls && holdsNull(next)) {
		f(jsonval.Value{})
		return
	}
	index, found := 0, step.Index == args.Each
	for key := range r.Items {
		if step.Index == args.Each || step.Index == index || key != nil && key.Is(step.Key) {
			found = true
			walk(r, steps[1:], doubtNulls, f)
		}
		index++
	}
	if !found {
		f(jsonval.Of(nil))
	}
}

func holdsNull(list jsonval.Text) bool {
	for element := range list.Elements() {
		if element.Missing() {
			return true
		}
	}
	return false
}
