package output

import (
	"slices"
	"strconv"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

const maskString = `"` + detect.Mask + `"`

// A redactor applies the redact rules to one result.
type redactor struct {
	paths    []pathRule
	searches []Rule // those with Detect or Regex
	secrets  *Rule  // the first rule that detects secrets, if any
	extra    detect.Scanner
	shape    Shape

	taken    literals      // what the paths took out, which must not stand elsewhere either
	reshaped bool          // the paths found nothing in some of the JSON, which may hold the same data in another shape
	spans    []detect.Span // a buffer
	pathsAt  [][]pathRule  // a buffer for each depth
	count    int
	rules    []string // those that redacted something
	withheld *Withheld
}

func (r *redactor) redact(o Output) Output {
	if i := slices.IndexFunc(r.searches, func(rule Rule) bool { return rule.Detect&detect.Secrets != 0 }); i >= 0 {
		r.secrets = &r.searches[i]
	}
	if len(r.paths) > 0 {
		o = o.whole()
		o.text = r.applyPaths(o)
		r.taken.prepare(len(o.text))
	}
	if r.withheld != nil || len(r.searches) == 0 && r.count == 0 {
		return o
	}
	o.texts = slices.Clone(o.texts)
	for i, text := range o.texts {
		e := &editor{text: jsonval.View(text)}
		r.text(e, 3) // as deep as in content[i].text
		o.texts[i] = jsonval.Frozen(e.finish())
	}
	o.text = o.edit(func(e *editor) { r.envelope(e, 0) })
	return o
}

// record notes that a rule redacted something, and counts the places.
func (r *redactor) record(rule string, places int) {
	if !slices.Contains(r.rules, rule) {
		r.rules = append(r.rules, rule)
	}
	r.count += places
}

// stopped reports whether the work is over, because of a fault or because depth is too great.
func (r *redactor) stopped(depth int) bool {
	if r.withheld == nil && depth > detect.MaxDepth {
		r.withheld = &Withheld{Why: "The result nests too deeply to be inspected."}
		if len(r.searches) > 0 {
			r.withheld.Rule = r.searches[0].Name
		} else {
			r.withheld.Rule = r.paths[0].name
		}
	}
	return r.withheld != nil
}

// data redacts the next value, of any type: its strings, keys and numbers. The name is that of the member that has it.
func (r *redactor) data(e *editor, name detect.Name, depth int) {
	switch next := e.Peek(); {
	case r.stopped(depth):
	case next.IsObject():
		o := object{text: next, names: name.Members()}
		for key := range e.Items {
			r.member(e, &o, key, depth)
		}
	case next.IsList():
		for range e.Items {
			r.data(e, name, depth+1)
		}
	default:
		r.scalar(e, e.Next(), name, depth)
	}
}

// scalar redacts v, which e has just read.
func (r *redactor) scalar(e *editor, v jsonval.Text, name detect.Name, depth int) {
	switch {
	case r.secrets != nil && name.Hides(v):
		r.record(r.secrets.Name, 1)
		e.set(v, maskString)
	case v.IsString():
		e.inString(v, func(e *editor) { r.text(e, depth) })
	case v.IsNumber():
		// Where the paths fit, a number that equals one they took out is another field's.
		number := editor{text: v}
		if r.mask(&number, r.reshaped && r.taken.has(jsonval.Frozen(v))); number.changed {
			e.set(v, `"`+string(number.finish())+`"`)
		}
	}
}

// member redacts a key that e has just read, and its value.
func (r *redactor) member(e *editor, o *object, key jsonval.Text, depth int) {
	name := contents(key)
	r.key(e, o, key, depth)
	if next := e.Peek(); next.IsObject() || next.IsList() {
		r.data(e, o.names.Next(name, nil), depth+1)
		return
	}
	v, before := e.Next(), r.count
	r.scalar(e, v, o.names.Next(name, v), depth+1)
	// Structured content often repeats an embedded resource, and APIs put files in base64 under these names.
	if r.count == before && v.IsString() && len(v) > len(`"AAAAAAAA"`) && (name == "blob" || name == "data" || name == "content") {
		editEncoded(e, v, name != "blob", func(e *editor) { r.text(e, depth+1) })
	}
}

func (r *redactor) key(e *editor, o *object, key jsonval.Text, depth int) {
	name := e.spare()
	name.text = key.UnquoteBytes()
	if r.text(name, depth); name.changed {
		e.set(key, string(jsonval.Encode(o.unused(string(name.finish())))))
	}
}

// text redacts all of an editor's text. If that is JSON it is searched decoded, and stays JSON.
func (r *redactor) text(e *editor, depth int) {
	if text := jsonval.Frozen(e.text); detect.JSONIn(text) == nil || r.taken.has(text) {
		r.mask(e, true)
		return
	}
	e.asJSON(func() { r.data(e, detect.Name{}, depth+1) })
}

// mask replaces each match in an editor's text, and if withTaken is set also what the paths took out.
// All rules see the same text, so that one's match cannot break up another's.
func (r *redactor) mask(e *editor, withTaken bool) {
	text := jsonval.Frozen(e.text)
	if text == detect.Mask || r.withheld != nil {
		return
	}
	spans, searched := r.spans[:0], detect.Set(0)
	for _, rule := range r.searches {
		var err error
		earlier := len(spans)
		if spans, err = (rule.Detect &^ searched).Find(spans, text, r.extra); err != nil {
			r.withheld = uninspectable(rule.Name, err)
		}
		searched |= rule.Detect
		if rule.Regex != nil {
			for _, match := range rule.Regex.FindAllStringIndex(text, -1) {
				if match[0] < match[1] {
					spans = append(spans, detect.Span{Start: match[0], End: match[1]})
				}
			}
		}
		if len(spans) > earlier {
			r.record(rule.Name, 0) // Matches may overlap, so they are counted once merged.
		}
	}
	if withTaken {
		var ok bool
		if spans, ok = r.taken.find(spans, text); !ok {
			r.withheld = &Withheld{Rule: r.paths[0].name, Why: "The result repeats itself too much to be inspected."}
		}
	}
	r.spans = detect.Merge(spans)
	r.count += len(r.spans)
	for _, span := range r.spans {
		e.replace(span.Start, span.End, detect.Mask)
	}
}

// An object is one whose members are being redacted.
type object struct {
	text   jsonval.Text
	names  detect.Members
	used   map[string]bool // its keys, once one has been redacted
	serial int
}

// unused keeps the redacted keys apart, so that no member is lost.
func (o *object) unused(key string) string {
	if o.used == nil {
		o.used, o.serial = map[string]bool{}, 1
		for key := range o.text.Members() {
			o.used[contents(key)] = true
		}
	}
	name := key
	for o.used[name] {
		o.serial++
		name = key + " " + strconv.Itoa(o.serial)
	}
	o.used[name] = true
	return name
}
