package witness_test

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/stage"
)

// A dice makes random policies, tools and calls. All draw on few names and values, so that they often meet.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// several returns from one to most values.
func (d dice) several(most int, value func() any) (list []any) {
	for range 1 + d.IntN(most) {
		list = append(list, value())
	}
	return list
}

func (d dice) someOf(choices ...any) []any {
	return d.several(3, func() any { return pick(d, choices...) })
}

// fill gives each key a value, once in so many times.
func (d dice) fill(o object, oneIn int, values map[string]func() any) object {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if d.oneIn(oneIn) {
			o[key] = values[key]()
		}
	}
	return o
}

func (d dice) choice(choices ...any) func() any { return func() any { return pick(d, choices...) } }

var (
	numbers  = []any{0, 1, 2, 2.5, 3, 5}
	words    = []any{"a", "b", "ab", ""}
	files    = []any{"/srv", "/srv/a", "/srv/a/k.pem", "/SRV/a", "/etc/x", "src", "src/.env", "~", `C:\a`}
	urls     = []any{"https://a.com/", "https://w.a.com/x", "see https://b.com", "a.com"}
	commands = []any{"ls", "ls -l", "ls src", "git status", "git log; ls", "rm $x"}
	secrets  = []any{"DB_PASSWORD=fig-tree-77", "4111 1111 1111 1111", "EMP-123", "[redacted]"}
)

func (d dice) condition(late bool) object {
	test := func(path, op string, value any) object { return object{"path": path, "op": op, "value": value} }
	number := pick(d, "args.n", "args.n", "args.m", "args.o.n", "args.l[*]", "args.l[0]", "args.items[*].n", "caller.claims.n")
	word := pick(d, "args.s", "args.s", "args.o.s", "args.l[*]", "caller.claims.role", "caller.grant", "tool.name")
	var c object
	switch kind := d.IntN(24); {
	case late && kind < 12:
		c = pick(d, test("result.s", pick(d, "eq", "neq"), pick(d, words...)), test("result.n", "gt", pick(d, numbers...)))
	case kind < 5:
		c = test(number, pick(d, "lt", "lte", "gt", "gte", "eq", "neq"), pick(d, numbers...))
	case kind < 8:
		c = pick(d, test(word, pick(d, "eq", "neq"), pick(d, words...)), test(word, pick(d, "in", "not_in"), d.someOf(words...)))
	case kind < 10:
		c = test(pick(d, "args.n", "args.s", "args.o", "args.o.n", "caller.grant"), "exists", d.oneIn(2))
	case kind == 10:
		c = test(pick(d, "args.force", "tool.annotations.readOnlyHint"), "eq", d.oneIn(2))
	case kind == 11:
		c = test(word, "regex", pick(d, "^a", "b$", "^[ab]+$"))
	case kind == 12:
		c = test("args.p", "under", d.someOf("/srv", "/srv/a", "src", ".", `C:\a`))
	case kind == 13:
		c = test("args.p", "glob", d.someOf("*.pem", ".env*", "/srv/**"))
	case kind == 14:
		c = test("args.u", pick(d, "host_in", "links_in"), d.someOf("a.com", "*.a.com", "w.a.com", "b.com"))
	case kind == 15:
		c = pick(d, test(pick(d, "args.s", "args.l"), "max_size", d.IntN(3)), test(pick(d, "args.s", "args.l", "caller.claims.scope"), "contains", pick(d, "a", "b")))
	case kind == 16:
		c = pick(d, test(pick(d, "args", "args.s"), "detect", d.someOf("secrets", "cards")),
			test("args.c", "command_in", d.someOf("ls", "git status", object{"run": "ls", "options": []any{"-l"}, "under": "src"}, object{"run": "git", "operands": true})))
	case kind == 17:
		c = pick(d, test("time.hour", pick(d, "lt", "gte"), pick(d, 9, 13)), test("time.weekday", "in", d.someOf("monday", "sunday")))
	case kind == 18:
		c = object{"path": pick(d, "args.n", "args.s"), "op": pick(d, "eq", "neq", "lte"), "value_from": pick(d, "args.m", "caller.grant")}
	case kind == 19:
		c = object{"path": pick(d, "args.s", "args.l[*]"), "op": pick(d, "in", "not_in"), "value_from": "memory.known"}
	case kind == 20:
		c = test("memory."+pick(d, "known", "seen"), "exists", d.oneIn(2))
	case kind == 21:
		c = object{"paths": pick(d, []any{"args.s", "args.l"}, []any{"args.s", "args.o.s"}, []any{"args.s"}), "op": pick(d, "in", "not_in"), "value": d.someOf(words...)}
	case kind == 22:
		c = test("args.uri", pick(d, "eq", "neq", "contains"), pick(d, "doc://h/a/x", "doc://h/b"))
	default:
		return object{"any": []any{d.condition(late), d.condition(late)}}
	}
	if d.oneIn(8) {
		c["not"] = true
	}
	return c
}

func (d dice) conditions(late bool) func() any {
	return func() any { return d.several(pick(d, 1, 2), func() any { return d.condition(late) }) }
}

func (d dice) entries(late bool) func() any {
	return func() any {
		return d.several(2, func() any {
			return d.fill(object{"conditions": d.conditions(late)()}, 8, map[string]func() any{
				"after": d.choice([]any{"seen"}), "on_deny": d.choice("No."),
			})
		})
	}
}

func (d dice) limit() any {
	l := d.fill(object{"counter": pick(d, "c", "d"), "max": pick(d, 1, 2, 2, 4), "window": pick[any](d, "second", "minute", 90, "hour", "day", "week")}, 4, map[string]func() any{
		"kind":       d.choice("fixed", "sliding", "bucket", "fixed", "sliding", "bucket", "concurrent", "distinct"),
		"scope":      d.choice("session", "grant", "policy", "server", "global"),
		"per":        d.choice("args.s", "tool.name", "caller.claims.role", []any{"args.s", "args.n"}, "args"),
		"conditions": d.conditions(false),
	})
	key := pick(d, "", "", "", "increment", "increment_from", "refund", "burst")
	if key != "" {
		l[key] = map[string]any{"increment": pick(d, 0, 0.5, 2), "increment_from": "args.n", "refund": pick[any](d, true, "on_success"), "burst": 3}[key]
	}
	return l
}

func (d dice) block(isAllTools bool) object {
	b := d.fill(object{}, 5, map[string]func() any{
		"require": d.entries(false), "deny_if": d.entries(false), "approve_if": d.entries(false),
		"limits": func() any { return d.several(2, d.limit) },
	})
	d.fill(b, 7, map[string]func() any{
		"rate_limit": d.choice("1/minute", "2/minute", "3/day", object{"max": 2, "window": "month", "scope": "server"}),
		"labels": func() any {
			return []any{pick[any](d, "seen", object{"as": "seen", "conditions": d.conditions(true)()})}
		},
		"remember": func() any {
			return []any{d.fill(object{"as": "known", "from": pick(d, "args.s", "result.s")}, 3, map[string]func() any{"conditions": d.conditions(true)})}
		},
		"result": func() any {
			return d.fill(object{}, 2, map[string]func() any{
				"deny_if": d.entries(true), "max_size": d.choice(500, 1000),
				"redact": func() any {
					return d.someOf(object{"detect": "secrets"}, object{"detect": "cards"}, object{"regex": "EMP-[0-9]+"}, object{"path": "result.private"})
				},
			})
		},
	})
	if !isAllTools && d.oneIn(6) {
		b["action"] = pick(d, "allow", "deny", "require_approval")
	}
	return b
}

func (d dice) blocks(keys ...string) func() any {
	return func() any {
		blocks := object{}
		for range 1 + d.IntN(3) {
			blocks[pick(d, keys...)] = d.block(false)
		}
		return blocks
	}
}

func (d dice) memory() any {
	return d.fill(object{}, 3, map[string]func() any{"scope": d.choice("session", "grant", "server"), "for": d.choice("minute", "week"), "servers": d.choice("all")})
}

// policy returns a policy that may not load.
func (d dice) policy() object {
	tools := d.blocks("a", "b", "ab", "a", "b", "a*", "*b", "b*a")().(object)
	if !*unwritten { // Lint reports a memory that nothing writes, and a rule on one is undecided on purpose.
		tools["x"] = object{"labels": []any{"seen"}}
		tools["ba"] = object{"remember": []any{object{"as": "known", "from": pick(d, "args.s", "result.s")}}}
	}
	return d.fill(object{
		"version": "1", "default": pick(d, "deny", "deny", "allow", "require_approval"),
		"memory": object{"seen": d.memory(), "known": d.memory()}, "tools": tools,
	}, 4, map[string]func() any{
		"all_tools": func() any { return d.block(true) },
		"resources": d.blocks("doc://h/*", "doc://h/a/*", "doc://h/b", "*"), "prompts": d.blocks("a", "a*", "*"),
		"hide": func() any { return []any{pick(d, "ab", "b*")} }, "hide_denied": d.choice(true), "name": d.choice("p", "q"),
		"timezone": d.choice("Europe/Paris", "Asia/Tokyo"),
	})
}

// edit returns a value with one part dropped, or replaced by what another value has in that place.
func (d dice) edit(value, other any) any {
	switch value := value.(type) {
	case object:
		if slices.Contains([]string{"lt", "lte", "gt", "gte", "eq", "in", "not_in"}, stringAt(value, "op")) && d.oneIn(2) {
			edited := maps.Clone(value)
			edited["op"] = pick(d, "lt", "lte", "gt", "gte", "eq", "neq", "in", "not_in")
			return edited
		}
		edited, from := maps.Clone(value), asObject(other)
		keys := slices.Concat(slices.Sorted(maps.Keys(value)), slices.Sorted(maps.Keys(from)))
		if len(keys) == 0 {
			return other
		}
		switch key := pick(d, keys...); {
		case value[key] == nil:
			edited[key] = from[key]
		case d.oneIn(6):
			delete(edited, key)
		default:
			edited[key] = d.edit(value[key], from[key])
		}
		return edited
	case []any:
		from, _ := other.([]any)
		edited, i := slices.Clone(value), d.IntN(max(len(value), 1))
		switch {
		case len(from) > 0 && (len(value) == 0 || d.oneIn(4)):
			return append(edited, pick(d, from...))
		case len(value) == 0:
		case d.oneIn(4):
			return slices.Delete(edited, i, i+1)
		default:
			edited[i] = d.edit(value[i], append(from, nil)[0])
		}
		return edited
	case int:
		return value + pick(d, -1, 1)
	}
	if other == nil {
		return value
	}
	return other
}

func asObject(value any) object { o, _ := value.(object); return o }

func stringAt(o object, key string) string { s, _ := o[key].(string); return s }

// pair returns two policies that load and differ: by a few edits, by a rule on the other side, or in everything.
func (d dice) pair() (old, updated []byte) {
	loads := func(policy any) []byte {
		text := must(json.Marshal(policy))
		if _, err := callgate.Parse("policy", text); err != nil {
			return nil
		}
		return text
	}
	var policy object
	for old == nil {
		policy = d.policy()
		old = loads(policy)
	}
	for updated == nil || string(updated) == string(old) {
		var edited any = policy
		for range pick(d, 1, 1, 1, 2, 4) {
			other := d.policy()
			if d.oneIn(2) { // so that each block has something to take from
				for _, key := range slices.Sorted(maps.Keys(asObject(policy["tools"]))) {
					asObject(other["tools"])[key] = d.block(false)
				}
				edited = with(asObject(edited), "tools", d.edit(asObject(edited)["tools"], other["tools"]))
			} else {
				edited = d.edit(edited, other)
			}
		}
		if d.oneIn(20) {
			edited = d.policy()
		}
		updated = loads(edited)
	}
	if d.oneIn(2) {
		return updated, old
	}
	return old, updated
}

func with(o object, key string, value any) object {
	o = maps.Clone(o)
	o[key] = value
	return o
}

var toolNames = []string{"a", "b", "ab", "x", "ba", "ax", "xb", "axb", "bxa"}

func (d dice) tools() (tools []object) {
	property := func(kind string, defaults ...any) func() any {
		return func() any {
			return d.fill(object{}, 2, map[string]func() any{"type": d.choice(kind, kind, []any{kind, "null"}), "default": d.choice(defaults...)})
		}
	}
	members := func() object {
		return d.fill(object{}, 2, map[string]func() any{"n": property(pick(d, "number", "integer"), numbers...), "s": property("string", words...)})
	}
	for _, name := range toolNames {
		schema := object{"type": "object", "properties": d.fill(members(), 2, map[string]func() any{
			"m": property("number", numbers...), "p": property("string", files...), "force": property("boolean", true, false),
			"l": property("array", []any{}, []any{"a"}, []any{3}), "o": func() any { return object{"properties": members()} },
			"items": func() any { return object{"type": "array", "items": object{"properties": members()}} },
		})}
		if d.oneIn(8) {
			branch := func(kind string) any { return object{"properties": with(members(), "kind", object{"const": kind})} }
			schema = object{"anyOf": []any{branch("a"), branch("b")}}
		}
		tools = append(tools, d.fill(object{"name": name, "inputSchema": schema}, 3, map[string]func() any{
			"annotations": d.choice(object{"readOnlyHint": true}, object{"readOnlyHint": false}),
		}))
	}
	return tools
}

// usually returns a maker of one of the values, or now and then of one of another type.
func (d dice) usually(values ...any) func() any {
	return func() any {
		if d.oneIn(12) {
			return pick[any](d, nil, true, "a", 1, []any{}, object{}, json.Number("2.0000000000000000000001"))
		}
		return pick(d, values...)
	}
}

// marks are the texts that a result may have, and a policy may take out of it.
var marks = []string{"fig-tree-77", "4111 1111 1111 1111", "EMP-123", "hush-hush", "the end"}

func (d dice) call(tools map[string]*stage.Tool) *stage.Call {
	number, word := d.usually(append([]any{-1, 0.5, 4, 6}, numbers...)...), d.usually(slices.Concat(words, words, []any{"c", "aaa", pick(d, secrets...)})...)
	members := func() any { return d.fill(object{}, pick(d, 1, 2), map[string]func() any{"n": number, "s": word}) }
	arguments := d.fill(members().(object), pick(d, 1, 2), map[string]func() any{
		"m": number, "o": members, "force": d.usually(true, false), "p": d.usually(files...), "u": d.usually(urls...), "c": d.usually(commands...),
		"l":     func() any { return d.several(3, pick(d, number, word))[1:] },
		"items": func() any { return d.several(3, members)[1:] }, "kind": d.choice("a", "b"),
	})
	c := &stage.Call{Name: pick(d, toolNames[:pick(d, 3, 5, len(toolNames))]...), Args: must(json.Marshal(arguments)), Approve: true}
	c.Caller = callgate.Caller{Grant: pick(d, "", "a", "a", "a"), Session: pick(d, "", "1", "1", "2")}
	c.Caller.Claims = d.fill(object{}, pick(d, 1, 2), map[string]func() any{"n": number, "role": word, "scope": d.choice("a b", "ab")})
	switch d.IntN(10) {
	case 0:
		c.Target, c.Args = callgate.TargetResource, nil
		c.Name = pick(d, "doc://h/a/x", "doc://h/A/x", "doc://h/b", "doc://h/b/", "doc://h/b?q", "doc://h/c", "file:///x")
	case 1:
		c.Target = callgate.TargetPrompt
	default:
		c.Tool = tools[c.Name]
	}
	result := pick[any](d, nil, members(), members(), pick(d, secrets...), object{"private": marks[3]}, strings.Repeat("-", pick(d, 700, 1200))+marks[4])
	c.Result = stage.Result(c.Target, c.Name, result, d.oneIn(5))
	return c
}

func (d dice) pause() time.Duration {
	return pick(d, 0, 0, 0, 0, 0, 0, 500*time.Millisecond, time.Second, 59*time.Second, time.Minute, time.Hour, 11*time.Hour, 25*time.Hour, 6*24*time.Hour)
}
