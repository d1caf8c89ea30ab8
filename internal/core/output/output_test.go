package output

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

func regex(pattern string) Rule { return Rule{Name: "regex", Regex: regexp.MustCompile(pattern)} }
func maxSize(n int) Rule        { return Rule{Name: fmt.Sprint("max ", n), MaxSize: n} }

func path(steps string) Rule {
	p, err := args.ParsePath("args.root" + steps)
	if err != nil {
		panic(err)
	}
	return Rule{Name: "path" + steps, Path: &args.Path{Steps: p.Steps[1:]}}
}

var (
	staff   = regex(`EMP-[0-9]+`)
	secrets = Rule{Name: "secrets", Detect: detect.Secrets | detect.Cards}
)

func texts(blocks ...string) string {
	for i, text := range blocks {
		blocks[i] = `{"type":"text","text":` + string(jsonval.Encode(text)) + `}`
	}
	return `{"content":[` + strings.Join(blocks, ",") + `]}`
}

func data(v string) string       { return `{"structuredContent":` + v + `}` }
func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// In want, # stands for the mask, "" for no change, and "withheld by RULE" for that.
type example struct {
	name     string
	shape    Shape
	rules    Rules
	in, want string
}

func check(t *testing.T, schema map[string]any, examples []example) {
	t.Helper()
	for _, e := range examples {
		got, changes, withheld := Parse(e.shape, e.in, false).Apply(e.rules, nil, schema)
		count := changes.Redactions
		got = strings.ReplaceAll(got, detect.Mask, "#")
		if withheld != nil {
			got = "withheld by " + withheld.Rule
		}
		if got != e.want || count < strings.Count(got, "#") || got == "" && count > 0 {
			t.Errorf("%s: %d redactions\n got %.500s\nwant %.500s", e.name, count, got, e.want)
		}
	}
}

func TestSearching(t *testing.T) {
	long := strings.Repeat(`é\n€`, 200_000)
	const frame = `{"resultType":"complete","isError":false,"requestState":"abc","ttlMs":5,"content":[{"type":"image","mimeType":"image/png","data":"/wAA",` +
		`"annotations":{"audience":["user"],"priority":1,"lastModified":"2030-01-01T00:00:00Z"}}],"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"t1"}}}`
	check(t, nil, []example{
		{"clean", Tool, Rules{staff, secrets}, texts("nothing <here>"), ""},
		{"text", Tool, Rules{staff}, texts("a EMP-1 b EMP-2"), texts("a # b #")},
		{"overlap", Tool, Rules{regex("abc"), regex("bcd")}, texts("abcde"), texts("#e")},
		{"empty matches", Tool, Rules{regex("x*")}, texts("axb"), texts("a#b")},
		{"escapes", Tool, Rules{staff}, data(`["\u0045MP-1","\u0045"]`), data(`["#","\u0045"]`)},
		{"JSON in text", Tool, Rules{staff}, texts("\ufeff{\n \"a\": \"\\u0045MP-1\",\n \"n\": 1.0\n}\n"), texts("\ufeff{\n \"a\": \"#\",\n \"n\": 1.0\n}\n")},
		{"JSON in JSON", Tool, Rules{staff}, texts(`["[\"\\u0045MP-1\"]"]`), texts(`["[\"#\"]"]`)},
		{"a greedy match stays in its string", Tool, Rules{regex(`t=\S+`)}, texts(`{"a":"t=1","b":2}`), texts(`{"a":"#","b":2}`)},
		{"repeated keys", Tool, Rules{staff}, data(`{"a":"EMP-1","a":"b"}`), data(`{"a":"#","a":"b"}`)},
		{"keys", Tool, Rules{staff}, data(`{"EMP-1":1,"EMP-2":2}`), data(`{"#":1,"# 2":2}`)},
		{"numbers", Tool, Rules{secrets}, data(`[4242424242424242,12345678901234567890123,1e999]`), data(`["#",12345678901234567890123,1e999]`)},
		{"named members", Tool, Rules{secrets}, data(`{"API_KEY":"p","passwords":["plum",1234],"secret":null,"key":"r"}`), data(`{"API_KEY":"#","passwords":["#","#"],"secret":null,"key":"r"}`)},
		{"a name beside its value", Tool, Rules{secrets}, data(`[{"name":"DB_PASSWORD","value":"p"},{"name":"PORT","value":"p"}]`), data(`[{"name":"DB_PASSWORD","value":"#"},{"name":"PORT","value":"p"}]`)},
		{"a long string", Tool, Rules{staff}, texts(`["` + long + ` EMP-1"]`), texts(`["` + long + ` #"]`)},
		{"protocol names within data", Tool, Rules{staff}, data(`{"type":"EMP-1","data":"EMP-2"}`), data(`{"type":"#","data":"#"}`)},
		{"the protocol's fields", Tool, Rules{regex(`.`)}, frame, ""},
		{"meta and unknown members", Tool, Rules{staff}, `{"_meta":{"type":"EMP-1"},"x":{"code":"EMP-2"},"EMP-3":1}`, `{"_meta":{"type":"#"},"x":{"code":"#"},"#":1}`},
		{"text in the protocol's fields", Tool, Rules{staff}, `{"code":"EMP-1","content":[{"type":"EMP-2","mimeType":"a/EMP-3","size":{"a":"EMP-4"}}]}`, `{"code":"#","content":[{"type":"#","mimeType":"a/#","size":{"a":"#"}}]}`},
		{"another case", Tool, Rules{staff}, `{"Content":[{"TEXT":"EMP-1","Blob":"` + encoded("EMP-2") + `"}]}`, `{"Content":[{"TEXT":"#","Blob":"` + encoded(detect.Mask) + `"}]}`},
		{
			"links and embedded resources", Tool, Rules{staff},
			`{"content":[{"type":"resource_link","uri":"db://EMP-1","name":"EMP-1"},{"resource":{"text":"EMP-2","mimeType":"text/plain; a=EMP-3"}}]}`,
			`{"content":[{"type":"resource_link","uri":"db://#","name":"#"},{"resource":{"text":"#","mimeType":"text/plain; a=#"}}]}`,
		},
		{"a textual blob", Resource, Rules{staff}, `{"contents":[{"blob":"` + encoded("\xe9 EMP-1") + `"}]}`, `{"contents":[{"blob":"` + encoded("\xe9 "+detect.Mask) + `"}]}`},
		{"a blob within data", Tool, Rules{staff}, data(`{"blob":"` + encoded("\xe9 is EMP-1") + `","content":"` + encoded("it is EMP-2") + `"}`), data(`{"blob":"` + encoded("\xe9 is "+detect.Mask) + `","content":"` + encoded("it is "+detect.Mask) + `"}`)},
		{"data that only looks like base64", Tool, Rules{secrets, regex("[^ -~]")}, data(`{"data":"4242424242424242","content":"Introduction"}`), data(`{"data":"#","content":"Introduction"}`)},
		{"a binary blob", Resource, Rules{staff}, `{"contents":[{"blob":"` + encoded("\xff\x00EMP-1") + `"}]}`, ""},
		{"a prompt", Prompt, Rules{staff}, `{"description":"EMP-1","messages":[{"role":"user","content":{"text":"EMP-2"}}]}`, `{"description":"#","messages":[{"role":"user","content":{"text":"#"}}]}`},
		{"a completion", Completion, Rules{regex(`[0-9]`), path(".a")}, `{"completion":{"values":["a1"],"total":1}}`, `{"completion":{"values":["a#"],"total":1}}`},
		{"an error", Error, Rules{regex(`[0-9]+`)}, `{"code":-32000,"message":"a1","data":"abc1"}`, `{"code":-32000,"message":"a#","data":"abc#"}`},
		{
			"a request for input", Tool, Rules{regex(`[0-9]|form|object`), path(".a"), maxSize(1)},
			`{"resultType":"input_required","requestState":"1","inputRequests":{"q1":{"params":{"mode":"form","message":"a1","requestedSchema":{"type":"object","properties":{"type":{"maximum":5,"title":"b1"}}}}}}}`,
			`{"resultType":"input_required","requestState":"1","inputRequests":{"q1":{"params":{"mode":"form","message":"a#","requestedSchema":{"type":"object","properties":{"type":{"maximum":5,"title":"b#"}}}}}}}`,
		},
		{
			"data with a type, in a request for sampling", Tool, Rules{secrets},
			`{"inputRequests":{"q":{"params":{"messages":[{"content":{"structuredContent":{"type":"db","password":"plum-41","card":4242424242424242}}}]}}}}`,
			`{"inputRequests":{"q":{"params":{"messages":[{"content":{"structuredContent":{"type":"db","password":"#","card":"#"}}}]}}}}`,
		},
		{
			"a form's field with the name of data", Tool, Rules{regex(`[0-9]|number`)},
			`{"inputRequests":{"q":{"params":{"requestedSchema":{"properties":{"input":{"type":"number","maximum":5,"title":"b1"}}}}}}}`,
			`{"inputRequests":{"q":{"params":{"requestedSchema":{"properties":{"input":{"type":"number","maximum":5,"title":"b#"}}}}}}}`,
		},
		{"progress", Notice, Rules{regex(`[0-9]`), path(".a")}, `{"progressToken":"p1","progress":1,"total":2,"message":"a1"}`, `{"progressToken":"p1","progress":1,"total":2,"message":"a#"}`},
		{"a log line", Notice, Rules{regex(`info|AAAA`)}, `{"level":"info","logger":"info","data":"AAAA"}`, `{"level":"info","logger":"#","data":"#"}`},
		{"a task's status", Notice, Rules{regex(`1|work`)}, `{"taskId":"1","status":"working","statusMessage":"1","ttl":1}`, `{"taskId":"1","status":"working","statusMessage":"#","ttl":1}`},
		{"too deep", Tool, Rules{staff}, texts(strings.Repeat("[", 500) + strings.Repeat("]", 500)), "withheld by regex"},
		{"no JSON", Tool, Rules{staff}, `{"content":`, "withheld by regex"},
	})
}

func TestPaths(t *testing.T) {
	ssn := Rules{path(".people[*].ssn")}
	check(t, nil, []example{
		{"strings and others", Tool, ssn, data(`{"people":[{"ssn":"a-1"},{"ssn":1, "b":2},{"b":2, "ssn":null},{"ssn":{}}]}`), data(`{"people":[{"ssn":"#"},{ "b":2},{"b":2},{}]}`)},
		{"absent", Tool, ssn, data(`{"people":[{"b":1},2,null]}`), ""},
		{"repeated, escaped and in another case", Tool, ssn, texts(`{"people":[{"ssn":"a-1","\u0073sn":"a-2","SSN":"a-3"}]}`), texts(`{"people":[{"ssn":"#","\u0073sn":"#","SSN":"#"}]}`)},
		{"an object for a list", Tool, ssn, data(`{"people":{"ssn":"a-1","ann":{"ssn":"a-2"}}}`), data(`{"people":{"ssn":"#","ann":{"ssn":"#"}}}`)},
		{"a list for an object", Tool, Rules{path(".ssn")}, texts(`[{"ssn":"a-1"}]`), texts(`[{"ssn":"#"}]`)},
		{"through JSON in a string", Tool, Rules{path(".a.b")}, data(`{"a":"{\"b\":\"c-1\"}"}`), data(`{"a":"{\"b\":\"#\"}"}`)},
		{"indexes do not shift", Tool, Rules{path("[0]"), path("[0]"), path("[1]")}, texts(`[1,2,3]`), texts(`[3]`)},
		{"the same string elsewhere", Tool, Rules{path(".a")}, texts("is O\"Neil, xO\\\"Neil", `{"a":"O\"Neil","b":{"O\"Neil":1}}`), texts("is #, x#", `{"a":"#","b":{"#":1}}`)},
		{"strings that start alike", Tool, Rules{path("[*]")}, texts(`["abcd","abcde","cdxy"]`, "abcdf abcde abcdxy"), texts(`["#","#","#"]`, "#f # #")},
		{"a removed value elsewhere", Tool, Rules{path(".a")}, texts(`{"a":{"n":123456,"s":"Elm St","m":1}}`, "1 at Elm St, 123456"), texts(`{}`, "1 at #, #")},
		{
			"a number in the blocks of a wrapped list", Tool, Rules{path(".result[*].pay")},
			`{"content":[{"text":"{\"pay\":52000,\"id\":152000}"}],"structuredContent":{"result":[{"pay":52000,"id":152000}]}}`,
			`{"content":[{"text":"{\"pay\":\"#\",\"id\":152000}"}],"structuredContent":{"result":[{"id":152000}]}}`,
		},
		{
			"a number in wrapped text", Tool, Rules{path(".pay")},
			`{"content":[{"text":"{\"pay\":52000}"}],"structuredContent":{"result":"{\"pay\":52000}"}}`,
			`{"content":[{"text":"{}"}],"structuredContent":{"result":"{\"pay\":\"#\"}"}}`,
		},
		{
			"another field with the same number", Tool, Rules{path(".pay")},
			`{"content":[{"text":"{\"pay\":52000,\"cap\":52000}"}],"structuredContent":{"pay":52000,"cap":52000}}`,
			`{"content":[{"text":"{\"cap\":52000}"}],"structuredContent":{"cap":52000}}`,
		},
		{"short and empty strings", Tool, Rules{path(".a"), path(".b")}, texts(`{"a":"m","b":"","name":"Sam (m)"}`), texts(`{"a":"#","b":"#","name":"Sam (#)"}`)},
		{"prose alone", Tool, ssn, texts("ssn a-1"), "withheld by path.people[*].ssn"},
		{
			"a name that the search needs", Tool, Rules{path("[*].name"), secrets},
			texts(`[{"name":"DB_PASSWORD","value":"plum-kettle-41"},{"name":"COLOUR","value":"plum"}]`), texts(`[{"name":"#","value":"#"},{"name":"#","value":"plum"}]`),
		},
		{"a name without a search", Tool, Rules{path(".name")}, texts(`{"name":"DB_PASSWORD","value":"plum"}`), texts(`{"name":"#","value":"plum"}`)},
		{"wrapped prose", Tool, ssn, `{"content":[{"text":"ssn a-1"}],"structuredContent":{"result":"ssn a-1"}}`, "withheld by path.people[*].ssn"},
		{"wrapped prose that the path names", Tool, Rules{path(".result")}, `{"structuredContent":{"result":"ssn a-1"}}`, `{"structuredContent":{"result":"#"}}`},
		{"an object with one string", Tool, ssn, `{"content":[{"text":"{\"result\":\"ok\"}"}],"structuredContent":{"result":"ok"}}`, ""},
		{"prose after a failure", Tool, ssn, `{"isError":true,"content":[{"text":"no"}]}`, ""},
		{"an error's data", Error, Rules{path(".a")}, `{"message":"bad b-12","data":{"a":"b-12"}}`, `{"message":"bad #","data":{"a":"#"}}`},
		{"a resource", Resource, Rules{path(".a")}, `{"contents":[{"blob":"` + encoded(`{"a":1}`) + `"}]}`, `{"contents":[{"blob":"` + encoded(`{}`) + `"}]}`},
		{"quadratic work", Tool, Rules{path("[0]")}, texts(`["`+strings.Repeat("a", 1<<16)+`b"]`, strings.Repeat("a", 1<<17)), "withheld by path[0]"},
	})
}

func TestChangesNameEachRuleThatRedacted(t *testing.T) {
	for in, want := range map[string]string{
		`{"content":[{"text":"It is 1234."}],"structuredContent":{"pin":"1234"}}`:   "path.pin",
		`{"content":[{"text":"EMP-1 DB_PASSWORD=plum-41"}],"structuredContent":{}}`: "regex,secrets",
	} {
		_, changes, _ := Parse(Tool, in, false).Apply(Rules{path(".pin"), staff, secrets}, nil, nil)
		if got := strings.Join(changes.Rules, ","); got != want {
			t.Errorf("%s: changed by %q, want %q", in, got, want)
		}
	}
}

func TestMaxSize(t *testing.T) {
	const note = "[Cut: the result is larger than 8 bytes. Ask for less.]"
	bulk := strings.Repeat("0", 2*allowance)
	eight := Rules{maxSize(20), maxSize(8), maxSize(9)}
	check(t, nil, []example{
		{"it fits", Tool, eight, texts("1234", "\n\n\n\n"), ""},
		{"between characters", Tool, eight, texts("1234567é"), texts("1234567", note)},
		{"several blocks", Tool, eight, texts("12345", "6789", "0"), texts("12345", "678", note)},
		{"no empty block", Tool, eight, texts("12345678", "9"), texts("12345678", note)},
		{"JSON", Tool, eight, texts(`[1,2,3,4,5]`), "withheld by max 8"},
		{"structured", Tool, eight, data(`{"a":12345}`), "withheld by max 8"},
		{"the text twin counts once", Tool, eight, `{"content":[{"text":"{\"a\": 1}"}],"structuredContent":{"a":1}}`, ""},
		{"a twin in another spelling", Tool, Rules{maxSize(40)}, `{"content":[{"text":"{\"b\":[1e1,\"\\u0078\",-0],\"a\":null}"}],"structuredContent":{"a":null,"b":[10.0,"x",0]}}`, ""},
		{"a list in another order", Tool, eight, `{"content":[{"text":"[1,2,3]"}],"structuredContent":[3,2,1]}`, "withheld by max 8"},
		{"values under other keys", Tool, Rules{maxSize(20)}, `{"content":[{"text":"{\"a\":1,\"b\":2}"}],"structuredContent":{"a":2,"b":1}}`, "withheld by max 20"},
		{"values of other types", Tool, eight, `{"content":[{"text":"[true]"}],"structuredContent":["true"]}`, "withheld by max 8"},
		{"other JSON counts too", Tool, eight, `{"content":[{"text":"{\"a\":2}"}],"structuredContent":{"a":1}}`, "withheld by max 8"},
		{"an image", Tool, eight, `{"content":[{"type":"image","data":"AAAAAAAAAAAA"}]}`, "withheld by max 8"},
		{"an embedded resource", Tool, eight, `{"content":[{"resource":{"text":"123456789"}}]}`, "withheld by max 8"},
		{"a link", Tool, eight, `{"content":[{"type":"resource_link","uri":"db://123456789"}]}`, "withheld by max 8"},
		{"a resource", Resource, eight, `{"contents":[{"uri":"db://a","text":"123456789"},{"text":"0"}]}`, `{"contents":[{"uri":"db://a","text":"12345678\n` + note + `"}]}`},
		{"a prompt", Prompt, eight, `{"messages":[{"content":{"text":"123456789"}},{"content":{"text":"0"}}]}`, `{"messages":[{"content":{"text":"12345678\n` + note + `"}}]}`},
		{"an error", Error, eight, `{"code":1,"message":"123456789"}`, `{"code":1,"message":"12345678\n` + note + `"}`},
		{"a log line", Notice, eight, `{"level":"info","data":"123456789"}`, `{"level":"info","data":"12345678\n` + note + `"}`},
		{"wrapped text", Tool, eight, data(`{"result":"123456789"}`), data(`{"result":"12345678\n` + note + `"}`)},
		{"wrapped text counts once", Tool, eight, `{"content":[{"text":"12345678"}],"structuredContent":{"result":"12345678"}}`, ""},
		{
			"wrapped text and its twin", Tool, eight, `{"content":[{"text":"123456789"}],"structuredContent":{"result":"123456789"}}`,
			`{"content":[{"text":"12345678\n` + note + `"}],"structuredContent":{"result":"12345678\n` + note + `"}}`,
		},
		{
			"wrapped text and its twin in JSON", Tool, eight, `{"structuredContent":{"r":"123456789"},"content":[{"text":"{\"r\": \"123456789\"}"}]}`,
			`{"structuredContent":{"r":"12345678\n` + note + `"},"content":[{"text":"{\"r\":\"12345678\\n` + note + `\"}"}]}`,
		},
		{"wrapped JSON", Tool, eight, data(`{"result":"[1,2,3,4,5]"}`), "withheld by max 8"},
		{"a wrapper's key", Tool, eight, data(`{"` + bulk + `":"1"}`), "withheld by max 8"},
		{"a padded twin", Tool, eight, `{"content":[{"text":"[1]"}],"structuredContent":[1.` + bulk + `]}`, "withheld by max 8"},
		{"toolResult", Tool, eight, `{"content":[],"toolResult":"` + bulk + `"}`, "withheld by max 8"},
		{"annotations", Tool, eight, `{"content":[{"text":"1","annotations":{"a":"` + bulk + `"}}]}`, "withheld by max 8"},
		{"_meta", Tool, eight, `{"content":[{"text":"123456789"}],"_meta":{"a":"` + bulk + `"}}`, "withheld by max 8"},
		{"a little _meta", Tool, eight, `{"content":[{"text":"1"}],"_meta":{"a":"` + bulk[:16000] + `"}}`, ""},
		{"empty blocks", Tool, eight, texts(make([]string, 1000)...), "withheld by max 8"},
		{"blocks after the cut", Tool, eight, texts(append([]string{"123456789"}, make([]string, 1000)...)...), texts("12345678", note)},
		{"two texts in a block", Tool, eight, `{"content":[{"text":"123456789","text":"` + bulk + `"}]}`, "withheld by max 8"},
		{"requests for input", Tool, eight, `{"resultType":"input_required","inputRequests":{"q":{"params":{"message":"` + bulk + `"}}}}`, "withheld by max 8"},
		{"after redaction", Tool, Rules{maxSize(12), staff}, texts("a EMP-12345678901234567890"), texts("a #")},
	})
}

func TestOutputSchema(t *testing.T) {
	local := filepath.Join(t.TempDir(), "any.json")
	if err := os.WriteFile(local, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for property, fits := range map[string]bool{
		`{"type":"string"}`:                                 true,
		`{"items":[{"type":"string"}]}`:                     true,
		`{"$ref":"#/properties/b/$defs/text"}`:              true,
		`{"enum":["EMP-1"]}`:                                false,
		`{"maxLength":5}`:                                   false,
		`{"pattern":"^EMP"}`:                                false,
		`{"pattern":"^(?!x)EMP"}`:                           false,
		`{"format":"uri-reference"}`:                        false,
		`{"$ref":"file://` + filepath.ToSlash(local) + `"}`: false,
	} {
		var schema map[string]any
		text := `{"properties":{"a":` + property + `,"b":{"format":"email","pattern":"^(?!x)","$defs":{"text":{"type":"string"}}}},"required":["n"]}`
		if err := json.Unmarshal([]byte(text), &schema); err != nil {
			t.Fatal(err)
		}
		want := "withheld by regex"
		if fits {
			want = data(`{"a":"#","b":"me@example.com","n":1}`)
		}
		check(t, schema, []example{
			{property, Tool, Rules{secrets, staff}, data(`{"a":"EMP-1","b":"me@example.com","n":1}`), want},
			{"a required member", Tool, Rules{path(".n")}, data(`{"n":1}`), "withheld by path.n"},
			{"only text changed", Tool, Rules{staff}, texts("EMP-1"), texts("#")},
		})
	}
}

func TestValue(t *testing.T) {
	for _, c := range []struct {
		shape    Shape
		in, want string
	}{
		{Tool, `{"content":[{"text":"a"}],"structuredContent":{"n":12345678901234567890}}`, `{"n":12345678901234567890}`},
		{Tool, `{"content":[{"data":"AA=="},{"text":" [1] "}],"structuredContent":null}`, `[1]`},
		{Tool, texts(`"a"`), `"\"a\""`},
		{Tool, texts(`{"a":`), `"{\"a\":"`},
		{Resource, `{"contents":[{"text":"{\"a\":1}"}]}`, `{"a":1}`},
		{Prompt, `{"messages":[{"content":{"text":"a"}}]}`, `"a"`},
		{Tool, texts(), ""},
		{Tool, texts("a", "b"), ""},
		{Tool, texts(`{"a":1,"a":2}`), ""},
		{Tool, `{"structuredContent":{},"StructuredContent":{"a":1}}`, ""},
		{Tool, `{"isError":true,"structuredContent":{}}`, ""},
		{Tool, `{"resultType":"input_required","structuredContent":{}}`, ""},
		{Error, `{"message":"a"}`, ""},
		{Tool, ``, ""},
	} {
		got := ""
		if v, ok := Parse(c.shape, c.in, false).Value(); ok {
			got = string(jsonval.Encode(v))
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.in, got, c.want)
		}
	}
}

func TestWalkingAgreesWithDecoding(t *testing.T) {
	for _, text := range []string{`{"a":[{"b":1},{"b":[2]},{},3],"b":null}`, `{"a":[{"b":"x"},null]}`, `[[1,2],{"a":{"b":1e400}}]`, `{"\u0061":{"b":true}}`, `[]`, `"a"`} {
		lazy, _ := Parse(Tool, data(text), false).Value()
		decoded, _ := jsonval.Decode([]byte(text))
		for _, steps := range []string{"", ".a", ".b.c", ".a.b", ".a[*].b", ".a[1].b[0]", ".a[9]", "[*]", "[*][1]", "[1].a.b"} {
			p := &args.Path{Root: args.FromResult, Steps: path(steps).Path.Steps}
			var found [2][]jsonval.Value
			for i, result := range []any{lazy, decoded} {
				note := func(v jsonval.Value) { found[i] = append(found[i], v) }
				p.Visit(&args.Input{Result: result}, note)
				p.Collect(&args.Input{Result: result}, note)
			}
			if !reflect.DeepEqual(found[0], found[1]) {
				t.Errorf("%s in %s: got %v, want %v", steps, text, found[0], found[1])
			}
		}
	}
}

func TestLargeResultsWaitAndSmallOnesDoNot(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	done, err := Reserve(ended, 2*budget)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Reserve(ended, small+1); err == nil {
		t.Error("a large result passes a full budget")
	}
	if _, err := Reserve(ended, small); err != nil {
		t.Errorf("a small result waits: %v", err)
	}
	done()
	if done, err = Reserve(ended, budget); err != nil {
		t.Fatalf("the budget was not given back: %v", err)
	}
	done()
}

func TestALargeResultIsCheckedBySample(t *testing.T) {
	schema := map[string]any{"items": map[string]any{"properties": map[string]any{"id": map[string]any{"pattern": "^[A-Z]"}}}}
	rows := strings.Repeat(`{"id":"A","note":"nothing at all"},`, 40_000)
	check(t, schema, []example{
		{"it fits", Tool, Rules{staff}, data(`[` + rows + `{"note":"EMP-1"}]`), data(`[` + rows + `{"note":"#"}]`)},
		{"the last row does not", Tool, Rules{staff}, data(`[` + rows + `{"id":"EMP-1"}]`), "withheld by regex"},
	})
	check(t, map[string]any{"minItems": 40_000}, []example{
		{"only the sample is too short", Tool, Rules{staff}, data(`[` + rows + `"EMP-1"]`), data(`[` + rows + `"#"]`)},
	})
}

func TestTextsApart(t *testing.T) {
	const frame = `{"content":[{"type":"text","text":""},{"data":"AA=="},{"text":"","_meta":{"text":"c"}}],"structuredContent":{"text":"d"}}`
	whole := WithTexts([]byte(frame), []string{"a\n<", "", "b"})
	if want := strings.Replace(strings.Replace(frame, `""`, `"a\n<"`, 1), `""`, `"b"`, 1); whole != want {
		t.Errorf("got %s, want %s", whole, want)
	}
	if got := WithTexts([]byte(frame), nil); got != frame {
		t.Errorf("without texts: %s", got)
	}
	if rest, texts := cutTexts(whole); string(rest) != frame || strings.Join(texts, "|") != "a\n<||b" {
		t.Errorf("got %s and %q", rest, texts)
	}
}

func TestTextsBesideGiveTheSameResult(t *testing.T) {
	in := texts("a EMP-1 bcdefgh", `{"a":"bcde","password":"plum"}`, "", "the end")
	frame, apart := cutTexts(in)
	for _, rules := range []Rules{{staff}, {secrets, maxSize(1000)}, {path(".a")}, {staff, maxSize(35)}, {maxSize(5)}, {maxSize(60)}, {regex("none")}} {
		want, _, wantWithheld := Parse(Tool, in, false).Apply(rules, nil, nil)
		got, changes, withheld := Parse(Tool, string(frame), false).Beside(apart).Apply(rules, nil, nil)
		if got != "" {
			got = WithTexts([]byte(got), changes.Texts)
		}
		if got != want || (withheld == nil) != (wantWithheld == nil) {
			t.Errorf("%v: got %s, want %s", rules, got, want)
		}
	}
	if v, _ := Parse(Tool, texts(""), false).Beside([]string{"a"}).Value(); v != "a" {
		t.Errorf("the value is %v", v)
	}
}

func TestDroppingContents(t *testing.T) {
	o := Parse(Resource, `{"contents":[{"uri":"a"},{"uri":"b"},{"URI":"b","uri":"a"},{"uri":["b"]}]}`, false)
	if got := strings.Join(o.URIs(), " "); got != `a b ["b"]` {
		t.Errorf("the URIs are %s", got)
	}
	if got, _, _ := o.Without(func(uri string) bool { return uri != "a" }).Apply(nil, nil, nil); got != `{"contents":[{"uri":"a"}]}` {
		t.Errorf("got %s", got)
	}
	if got, _, _ := o.Without(func(string) bool { return false }).Apply(Rules{staff}, nil, nil); got != "" {
		t.Errorf("dropping nothing gave %s", got)
	}
}

func TestABrokenScannerWithholds(t *testing.T) {
	for _, scanner := range []detect.Scanner{
		func(text string) ([][]int, error) { return nil, errors.New(text) },
		func(text string) ([][]int, error) { panic(text) },
		func(string) ([][]int, error) { return [][]int{{0, 99}}, nil },
	} {
		text, _, w := Parse(Tool, texts("plum"), false).Apply(Rules{secrets}, scanner, nil)
		if text != "" || w == nil || w.Rule != "secrets" || w.Cause == nil || strings.Contains(w.Why, "plum") {
			t.Errorf("got %q, %+v", text, w)
		}
	}
}

// holds reports whether a decoded value has a text, also within JSON in its strings.
func holds(v any, text string) bool {
	value := jsonval.Of(v)
	if inner, err := jsonval.Decode([]byte(value.Text)); err == nil && value.Kind == jsonval.String {
		return holds(inner, text)
	}
	found := strings.Contains(value.Text, text)
	for _, element := range value.List() {
		found = found || holds(element, text)
	}
	for key, member := range value.Object() {
		found = found || holds(key, text) || holds(member, text)
	}
	return found
}

func FuzzApply(f *testing.F) {
	for _, seed := range []string{`{"a":[1, "QQ",{"b":"\u0051Q"}],"QQ":"[\"QQ\"]"}`, `[{"a":{"b":2}} , 3]`, `{"content":[{"text":"abc"},{"resource":{"blob":"UVE="}}]}`, "QQ é"} {
		f.Add(seed, uint8(40))
	}
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		rules := Rules{regex("QQ"), secrets, path(".a[*].b"), path("[1]"), maxSize(int(size))}
		for i, in := range []string{texts(text), data(text), text} {
			for _, rules := range []Rules{rules, rules[:1], rules[4:]} {
				out, _, w := Parse(Shape(size%6), in, size%2 == 0).Apply(rules, nil, nil)
				if w != nil {
					if w.Cause != nil {
						t.Fatal(w.Cause)
					}
					continue
				}
				if out == "" {
					out = in
				}
				v, err := jsonval.Decode([]byte(out))
				if v == nil {
					t.Fatalf("%s became %s: %v", in, out, err)
				}
				// Only the first two inputs keep the text out of the protocol's own fields.
				if (i == 0 || i == 1 && json.Valid([]byte(text))) && rules[0].Regex != nil && holds(v, "QQ") {
					t.Fatalf("%s became %s", in, out)
				}
			}
		}
	})
}
