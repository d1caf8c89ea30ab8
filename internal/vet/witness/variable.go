package witness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A variable is a value of a call, and the atoms of both policies that judge it.
// The proof takes variables to be independent, which can only let more calls pass.
type variable struct {
	*scope
	subject string
	atoms   []*atom

	reads     args.Reads
	constants map[string]bool // of the exact atoms
	actual    []row           // of calls that can be made
	possible  []row           // for the proof: any call's answers are those of one of these
}

// A row has the answers that a variable's atoms can give. An atom can give both
// if it asks memory, or if the row stands for values of which it tells nothing.
type row struct {
	draft        draft
	holds, fails []bool
}

func (r row) key() string {
	var key []byte
	for _, answer := range slices.Concat(r.holds, r.fails) {
		key = strconv.AppendBool(key, answer)
	}
	return string(key)
}

func (s *scope) variableFor(subject string) *variable {
	i := slices.IndexFunc(s.variables, func(v *variable) bool { return v.subject == subject })
	if i < 0 {
		i, s.variables = len(s.variables), append(s.variables, &variable{scope: s, subject: subject, constants: map[string]bool{}})
	}
	return s.variables[i]
}

func (v *variable) add(a *atom) {
	a.variable, a.index, v.atoms = v, len(v.atoms), append(v.atoms, a)
	if a.NoteReads(&v.reads); a.grasp == exact {
		for _, constant := range elements(a.Value) {
			identity, _ := jsonval.Of(constant).Identity()
			v.constants[identity] = true
		}
	}
}

// isList reports whether the variable has several values, of which each atom judges all.
func (v *variable) isList() bool { return v.atoms[0].Paths != nil || v.atoms[0].Path.HasStar() }

// neighbours returns the other variables that lie in the same argument, claim or member of the result.
func (v *variable) neighbours() []*variable {
	return slices.DeleteFunc(slices.Clone(v.variables), func(other *variable) bool {
		return other == v || len(other.atoms) == 0 || !slices.ContainsFunc(other.atoms[0].Places(), func(p *args.Path) bool {
			return slices.ContainsFunc(v.atoms[0].Places(), func(q *args.Path) bool {
				return p.Root == q.Root && p.Steps != nil && q.Steps != nil && p.Steps[0] == q.Steps[0]
			})
		})
	})
}

// prepare finds the variable's rows, unless it has them.
func (v *variable) prepare() {
	if v.possible != nil {
		return
	}
	atoms, neighbours := slices.Clone(v.atoms), v.neighbours()
	for _, other := range neighbours {
		atoms = append(atoms, other.atoms...)
	}
	values := v.samples(atoms)
	seen := map[string]bool{}
	try := func(d draft, tool *stage.Tool, note string) (isNew bool) {
		actual, possible, ok := v.judge(d, tool)
		for _, other := range neighbours { // A call must please them too.
			r, _, _ := other.judge(d, tool)
			note += r.key()
		}
		if key := "actual" + actual.key() + note; ok && !seen[key] && (v.tool == nil || tool == v.tool) {
			seen[key], isNew, v.actual = true, true, append(v.actual, actual)
		}
		for _, r := range possible {
			if !seen[r.key()] {
				seen[r.key()], isNew, v.possible = true, true, append(v.possible, r)
			}
		}
		return isNew
	}
	if v.tool != nil {
		v.sample(values, func(d draft, note string) bool { return try(d, v.tool, note) }, false)
	}
	if v.tool == nil || slices.ContainsFunc(v.atoms[0].Places(), v.isIrregular) {
		v.sample(values, func(d draft, note string) bool { return try(d, v.toolFor(d), note) || v.tool != nil }, true)
	}
}

// isIrregular reports whether the tool's schema lets other arguments change how one is read.
// Samples of that argument alone then show too little, and the proof must allow for any schema.
func (v *variable) isIrregular(path *args.Path) bool {
	if v.atoms[0].Paths != nil || path.Root != args.FromArgs {
		return v.atoms[0].Paths != nil
	}
	s := v.tool.Compiled()
	for _, step := range path.Steps {
		if len(s) > 1 || s.TupleLength() > 0 {
			return true
		}
		if step.Index == args.ByKey {
			s = s.Property(step.Key)
		} else {
			s = s.Items()
		}
	}
	return len(s.Names()) > 0
}

// sample calls try with a draft for each region. Try reports whether a draft showed anything new,
// and keeps drafts apart that differ in their note.
func (v *variable) sample(values []any, try func(d draft, note string) bool, anySchema bool) {
	switch v.subject {
	case "time":
		for hour := range 7 * 24 {
			try(draft{"at": stage.Start.Add(time.Duration(hour) * time.Hour)}, "")
		}
		for hour := range 7 * 24 { // Two zones may differ only in summer.
			try(draft{"at": stage.Start.AddDate(0, 6, 0).Add(time.Duration(hour) * time.Hour)}, "")
		}
		return
	case "tool.name":
		for _, value := range slices.Concat([]any{v.example}, values, []any{v.keys[0] + v.fresh}) {
			if name, ok := value.(string); ok && (name == v.example || !v.isExact && v.mayBeNamed(name)) {
				try(draft{"name": name}, "")
			}
		}
		return
	}
	for _, path := range v.atoms[0].Places() {
		v.samplePlace(path, values, func(d draft, note string) bool { return try(d, path.Text+note) }, anySchema)
	}
}

// samplePlace is sample for one of the variable's paths.
func (v *variable) samplePlace(path *args.Path, values []any, try func(d draft, note string) bool, anySchema bool) {
	if slices.ContainsFunc(v.atoms, func(a *atom) bool { return a.From.From(args.FromMemory) }) {
		// Memory may hold the value at one place and not that at another.
		values = slices.Concat([]any{v.fresh + "-" + strings.TrimPrefix(strings.TrimSuffix(path.Text, "[*]"), "args.")}, values)
	}
	var telling []any
	for _, value := range values {
		if try(putAt(path, value), "") {
			telling = append(telling, value)
		}
		if v.atoms[0].Paths != nil {
			try(putAt(path, []any{value}), "")
		}
	}
	v.samplePairs(path, try)
	if v.atoms[0].Paths != nil {
		try(draft{}, "missing") // Unlike a wrong value, this lets a value at another place decide.
	}
	try(draft{}, "")
	for steps := 1; steps <= len(path.Steps); steps++ {
		for _, value := range []any{nil, null, true, []any{}} { // missing, or of the wrong shape
			try(put(path, steps, value), "")
		}
	}
	if anySchema && path.Root == args.FromArgs && path.Steps != nil {
		for _, d := range underSchemas(path, append(telling, v.fresh)) {
			try(d, "")
		}
	}
	try(putAt(path, json.Number("1e999")), "") // no condition can judge it
}

// samplePairs calls try with values for a path and for each "value_from" that it is compared with.
func (v *variable) samplePairs(path *args.Path, try func(d draft, note string) bool) {
	for _, a := range v.atoms {
		if a.From == nil || a.Memory != nil {
			continue
		}
		others := []any{v.fresh, 1}
		if i := slices.IndexFunc(v.variables, func(other *variable) bool { return other.subject == a.From.Text }); i >= 0 {
			others = v.samples(v.variables[i].atoms)
		}
		for _, other := range others[:min(len(others), 12)] {
			number := jsonval.Of(other).Float
			for _, value := range slices.Concat([]any{other, number + 1, number - 1, v.fresh + "2"}, v.samples(v.atoms)) {
				try(merge(putAt(path, value), putAt(a.From, other)), fmt.Sprint(other))
				try(merge(putAt(path, value), putAt(a.From, []any{other})), fmt.Sprint([]any{other}))
			}
		}
	}
}

// underSchemas returns a draft for each way in which a schema can change what is judged of an argument.
func underSchemas(path *args.Path, values []any) []draft {
	steps := len(path.Steps)
	for path.Steps[steps-1].Index != args.ByKey { // an element has no default of its own
		steps--
	}
	with := func(sent any, schema object) draft {
		return merge(put(path, steps, sent), draft{"schema": nestSchema(path.Steps[:steps], schema)})
	}
	inner := path.Steps[steps:]
	drafts := []draft{
		with(nil, nestSchema(inner, object{})),     // it is listed, and left to the handler
		{"schema": object{"properties": object{}}}, // the tool has no such argument
		with(nil, object{"$ref": "elsewhere.json"}),
		with(nil, object{"default": nest(inner, nil)}),
		with(true, object{"type": "string"}),
	}
	for _, value := range values {
		drafts = append(drafts, with(nil, object{"default": nest(inner, value)}))
	}
	// It is sent, but belongs to another branch of a union, so the server may drop it.
	branch := func(kind string) object { return object{"properties": object{"_kind": object{"const": kind}}} }
	union := object{"anyOf": []any{merge(nestSchema(path.Steps, object{}), branch("a")), branch("b")}}
	for _, value := range values {
		drafts = append(drafts, merge(putAt(path, value), draft{"args": object{"_kind": "b"}, "schema": union}))
	}
	return drafts
}

// judge returns the row of a call, and for each version of its arguments the row of that version's region.
func (v *variable) judge(d draft, tool *stage.Tool) (actual row, possible []row, ok bool) {
	in, ok := v.read(d, tool, &v.reads)
	actual = row{d, slices.Repeat([]bool{true}, len(v.atoms)), make([]bool, len(v.atoms))}
	for _, arguments := range append([]object{in.Args}, in.Others...) {
		version := *in.Version(arguments)
		r, kinds := row{d, make([]bool, len(v.atoms)), make([]bool, len(v.atoms))}, v.openKinds(&version)
		for i, a := range v.atoms {
			holds := ok && a.holds(version, false)
			holdsIfHeld := holds
			if ok && a.Memory != nil {
				holdsIfHeld = a.holds(version, true)
			}
			r.holds[i], r.fails[i] = holds || holdsIfHeld, !holds || !holdsIfHeld
			actual.holds[i], actual.fails[i] = actual.holds[i] && r.holds[i], actual.fails[i] || r.fails[i]
			// If the guard cannot read this sample, it may yet read others of the region.
			if !ok || a.grasp == remote || a.grasp == opaque && slices.ContainsFunc(kinds, a.looksInto) {
				r.holds[i], r.fails[i] = true, true
			}
			// Under "paths", a list may fail as one command although each of its elements passes.
			r.fails[i] = r.fails[i] || a.Commands != nil && a.Paths != nil
		}
		possible = append(possible, r)
	}
	return actual, possible, ok
}

// openKinds returns the kinds of those of the variable's values that stand for a region with others in it.
func (v *variable) openKinds(in *args.Input) (kinds []jsonval.Kind) {
	if v.subject == "time" || v.subject == "tool.name" && v.isExact {
		return nil
	}
	note := func(value jsonval.Value) {
		identity, isScalar := value.Identity()
		if value.Kind > jsonval.Bool && (!isScalar || !v.constants[identity] || value.Kind == jsonval.Number && value.Text != "") {
			kinds = append(kinds, value.Kind)
		}
	}
	for _, path := range v.atoms[0].Places() {
		if path.Root == args.FromAnnotations && v.tool != nil {
			continue
		}
		path.Visit(in, func(value jsonval.Value) {
			if v.atoms[0].Paths != nil && value.Kind == jsonval.List {
				args.VisitElements(value, note)
			} else {
				note(value)
			}
		})
	}
	return kinds
}

// looksInto reports whether the operator may tell two values of a kind apart.
func (a *atom) looksInto(kind jsonval.Kind) bool {
	switch a.Op {
	case "regex", "under", "glob", "host_in", "links_in":
		return kind == jsonval.String
	case "max_size", "contains", "command_in":
		return kind == jsonval.String || kind == jsonval.List
	}
	return true
}

// toolIn returns the definition that a call is judged with.
func (s *scope) toolIn(d draft) *stage.Tool {
	if s.tool != nil || s.target != "" {
		return s.tool
	}
	return s.toolFor(d)
}
