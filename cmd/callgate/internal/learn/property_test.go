package learn

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate/internal/vet/lint"
	"github.com/callgate/callgate/internal/vet/recording"
	"github.com/callgate/callgate/internal/vet/toollist"
)

var seeds = flag.Uint64("seeds", 60, "how many random recordings to learn from")

// A kind is an argument with its schema and its values, where # stands for a number. No policy may hold "hush".
// The odd values are those that a rule may be unable to admit.
type kind struct {
	names, schema string
	values, odd   []string
}

const aString = `{"type":"string"}`

var kinds = []kind{
	{"to channel_id", aString, []string{`"p#@shop.example"`, `"Ann Lee <a@far.example>"`, `"general#"`}, []string{`7`, `"[redacted]"`}},
	{"recipients", `{"type":"array","items":{"type":"string"}}`, []string{`[]`, `["p#@shop.example","q@far.example"]`}, []string{`"a@x.example"`, `["a",null]`}},
	{"url link", aString, []string{`"https://h#.example/hush?k=hush"`, `"www.shop.example/hush"`, `"http://[::1]:80"`, `"about:blank"`}, []string{`"https://u:hush@x.example"`}},
	{"path directory source", aString, []string{`"/work/shop/d#/a.go"`, `"src/f#.go"`, `"/"`, `"."`, `""`, `"/home/u/a b.txt"`, `"D:\\x\\f#.txt"`, `"/work/shop/.git/config"`,
		`"../up"`, `"~/x"`, `"/a/%2e%2e/b"`, `"C:\\"`}, []string{`"/a/[redacted]"`}},
	{"paths", `{"type":"array","items":{"type":"string"}}`, []string{`["/a/b#.c","d/e.f"]`, `["~/x"]`}, []string{`["/a/b.c","~/x"]`}},
	{"command", aString, []string{`"ls -la src/d#"`, `"git commit -m 'hush hush'"`, `"git log -# --since=hush"`, `"cd web && npm test"`, `"python3 x.py --n=1"`, `"cat src/*.go | wc -l"`,
		`"make > log"`, `"echo hush"`, `"rm -- -x"`, `"git -C x status"`, `"curl -s https://x.example/a"`, `"find . -name '*.go'"`, `"x --password hush"`, `"mysql -phush"`},
		[]string{`"echo hush hush > x"`, `"sh -c 'hush; hush'"`, `""`, `"curl -H 'Authorization: [redacted]' https://x.example"`, `"TOKEN=hush make"`}},
	{"argv", `{"type":"array","items":{"type":"string"}}`, []string{`["git","status"]`, `["ls","a b"]`, `["printenv","it's"]`}, []string{`[]`}},
	{"env", `{"type":"object"}`, []string{`{"CI":"1"}`, `{}`}, []string{`{"DB_PASSWORD":"hush"}`}},
	{"amount count", `{"type":"number"}`, []string{`#`, `-#.5`, `0`, `1e-7`, `99.99`}, []string{`"5"`, `1e300`, `12345678901234567890`}},
	{"price", `{}`, []string{`#`, `"#.50"`, `"free"`}, []string{`[1,"2"]`, `{"a":1}`}},
	{"id", `{"type":"integer"}`, []string{`#`, `7.0`}, []string{`1.5`}},
	{"mode action", `{"enum":["list","create","delete"],"default":"delete"}`, []string{`"list"`, `"create"`, `"delete"`}, nil},
	{"region", `{"anyOf":[{"type":"string"},{"type":"null"}],"default":"eu"}`, []string{`"us"`, `"r#"`}, []string{`null`}},
	{"force dry_run", `{"type":"boolean"}`, []string{`true`, `false`}, []string{`"yes"`}},
	{"verify", `{"type":"boolean","default":true}`, []string{`true`, `false`}, nil},
	{"body title", aString, []string{`"hush"`, `"hush, see https://l#.example/hush"`, `"[redacted] hush"`, `"<a href=//a@b>hush"`}, []string{`5`}},
	{"password api_key", aString, []string{`"hush"`, `"[redacted]"`}, nil},
	{"remarks", aString, []string{`"hush is what they said"`, `"ok"`, `"2030-01-07"`, `"/tmp/x"`, `"https://x.example"`}, nil},
	{"options", `{"type":"object","default":{"level":"high"},"properties":{"level":{"type":"string","default":"low"},"force":{"type":"boolean"},"odd key":{}}}`,
		[]string{`{}`, `{"level":"mid"}`, `{"force":true,"odd key":1}`}, []string{`{"Level":"mid"}`}},
	{"items", `{"type":"array","items":{"properties":{"path":{"type":"string"},"quantity":{"type":"integer","default":50},"note":{"type":"string"}}}}`,
		[]string{`[]`, `[{"path":"/a/b.c"},{"quantity":#,"note":"hush"}]`, `[{"quantity":1}]`}, []string{`[null]`}},
}

func pick[T any](r *rand.Rand, list []T) T { return list[r.IntN(len(list))] }

// randomTool returns a tool, and a maker of its calls.
func randomTool(r *rand.Rand, name string, odd bool) (definition string, call func() string) {
	var properties []string
	var members []func() string
	for _, i := range r.Perm(len(kinds))[:r.IntN(5)] {
		k, spread, omitted := kinds[i], pick(r, []int{1, 3, 50}), pick(r, []int{0, 0, 30, 100})
		key, values := pick(r, strings.Fields(k.names)), slices.Clone(k.values)
		if odd {
			values, spread = append(values, k.odd...), pick(r, []int{spread, 1000})
		}
		r.Shuffle(len(values), func(i, j int) { values[i], values[j] = values[j], values[i] })
		values = values[:1+r.IntN(len(values))]
		properties = append(properties, fmt.Sprintf("%q:%s", key, k.schema))
		members = append(members, func() string {
			if r.IntN(100) < omitted {
				return ""
			}
			return fmt.Sprintf("%q:%s", key, strings.ReplaceAll(pick(r, values), "#", fmt.Sprint(1+r.IntN(spread))))
		})
	}
	return fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object","properties":{%s}}}`, name, strings.Join(properties, ",")), func() string {
		var sent []string
		for _, member := range members {
			if text := member(); text != "" {
				sent = append(sent, text)
			}
		}
		return name + " {" + strings.Join(sent, ",") + "}"
	}
}

// A learnt policy passes lint, holds no secret and no free text, and admits its own recording
// unless it warns that it does not. Without odd values or a source it has no cause to.
func TestPolicyAdmitsItsRecording(t *testing.T) {
	for seed := range *seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		odd, hasSchemas, hasSource := seed%3 == 0, seed%4 != 0, seed%5 < 2
		var definitions []string
		var calls []func() string
		for _, name := range strings.Fields("read_file read_inbox write_file send_message run_command create_refund delete_branch frobnicate") {
			definition, call := randomTool(r, name, odd)
			definitions, calls = append(definitions, definition), append(calls, call)
		}
		listing := toollist.Listing{Tools: parseTools(t, "["+strings.Join(definitions, ",")+"]")}
		recorded, source := newTape(), &listing
		if hasSchemas {
			recorded = newTape(listing.Tools...)
		}
		if !hasSource {
			source = nil
		}
		pause := pick(r, []int{10, 500, 20_000})
		for range pick(r, []int{5, 40, 40, 150, 150, 1000}) {
			recorded.add(time.Duration(r.IntN(pause))*time.Millisecond, pick(r, calls)(), func(record *recording.Record) { record.Grant = fmt.Sprint(r.IntN(3)) })
		}

		policy, text, warnings := learnFrom(t, recorded, source)
		warned := func(tool, about string) bool {
			return slices.ContainsFunc(warnings, func(w string) bool { return strings.HasPrefix(w, `"`+tool) && strings.Contains(w, about) })
		}
		fail := func(format string, args ...any) {
			t.Helper()
			t.Fatalf("seed %d: %s\n%q\n%s", seed, fmt.Sprintf(format, args...), warnings, text)
		}
		for _, c := range changesUnder(t, policy, recorded) {
			if !warned(c.Tool, "still asks") {
				fail("%s %s is %s by %s", c.Tool, c.Args, c.Now, c.Rule)
			}
		}
		if !odd && warned("", "some recorded calls") || !hasSource && warned("", "since no rule can hold") {
			fail("it warns without cause")
		}
		if strings.Contains(text, "hush") || strings.Contains(text, "[redacted]") {
			fail("the policy holds a secret or free text")
		}
		linted, err := lint.Parse("learnt.json", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if findings := linted.Check(listing); len(findings) > 0 && !odd && (hasSchemas || hasSource) {
			fail("%v", findings)
		}
	}
}

// However many different values there are, the policy does not grow.
func TestPolicyIsBounded(t *testing.T) {
	size := func(calls int) int {
		_, text, _ := learnFrom(t, varied(calls), nil)
		var compact bytes.Buffer
		if err := json.Compact(&compact, []byte(text)); err != nil {
			t.Fatal(err)
		}
		return compact.Len()
	}
	if small, large := size(1000), size(5000); large > small+small/10 {
		t.Errorf("the policy grew from %d to %d bytes", small, large)
	}
}

// varied returns calls in which no value, key or grant repeats.
func varied(calls int) *tape {
	recorded := newTape()
	for i := range calls {
		recorded.add(time.Millisecond, fmt.Sprintf([]string{
			`read_file {"path":"/work/shop/d%d/a.go"}`, `send_email {"to":["p%d@shop.example"],"body":"See https://shop.example/%[1]d"}`,
			`run_command {"command":"tool%d --all src"}`, `create_refund {"amount":%d,"meta":{"k%[1]d":1}}`, `fetch {"url":"https://h%d.example"}`,
		}[i%5], i), func(r *recording.Record) { r.Grant = fmt.Sprint(i) })
	}
	return recorded
}

func BenchmarkLearn(b *testing.B) {
	recorded := varied(100_000)
	for b.Loop() {
		learnFrom(b, recorded, nil)
	}
}
