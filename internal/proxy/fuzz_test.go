package proxy

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// FuzzFraming checks that, whatever the client sends, no server reads in what it
// gets a tools/call that the guard did not allow. The servers that it imagines
// share no code with the proxy.
func FuzzFraming(f *testing.F) {
	for _, c := range hostile {
		if len(c.line) < 1000 {
			f.Add(c.line)
		}
	}
	f.Add(toolCall(1, "pay", `"arguments":{"amount":100}`) + "\r\n[" + toolCall(1, "pay") + "," + toolCall(2, "once") + "," + toolCall(3, "once") + "]")
	f.Add(`{"method":"ping","params":` + "\r" + toolCall(1, "drop") + "\r}")
	f.Add(toolCall(1, "echo", "\"x\":\"\u2028{'method':'tools/call'}\u0085\"") + "\n" + cancelled(1))
	f.Fuzz(checkFraming)
}

// TestFramingOfRandomMessages joins parts that mutation of bytes would be slow to find.
func TestFramingOfRandomMessages(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	one := func(of ...string) string { return of[random.IntN(len(of))] }
	object := func(members ...string) string {
		members = slices.DeleteFunc(members, func(m string) bool { return m == "" })
		random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return "{" + strings.Join(members, one(",", ",", ",\r", ", ")) + "}"
	}
	key := func(name, member string) string { return `"` + name + `":` + member }
	twin := func(name, member string) string {
		if random.IntN(6) > 0 {
			return ""
		}
		return key(one(name, strings.ToUpper(name), name+`\u0000`, "_"+name, strings.Replace(name, "s", "ſ", 1)), member)
	}
	tool := func() string { return one(`"echo"`, `"pay"`, `"pay"`, `"once"`, `"drop"`, `"secret"`, `"ask"`) }
	args := func() string { return object(one("", key("amount", "5"), key("amount", "500"))) }
	params := func() string {
		return object(key("name", tool()), twin("name", tool()), one("", key("arguments", args())), twin("arguments", args()))
	}
	method := func() string { return one(`"tools/call"`, `"tools/call"`, `"ping"`, `"TOOLS/CALL"`, "null") }
	message := func() string {
		return object(one("", `"id":1`, `"id":1`, `"id":"2"`), one("", `"result":1`),
			key("method", method()), twin("method", method()), key("params", params()), twin("params", params()))
	}
	for range 300 {
		var input string
		for range 5 {
			input += one(message(), message(), "["+message()+","+message()+"]", `{"method":"ping","params":`+"\r"+message()+"\r}") + one("\n", "\n", "\r\n", "\r")
		}
		checkFraming(t, input)
	}
}

func checkFraming(t *testing.T, input string) {
	withRig(t, nil, func(r *rig) {
		r.client(input)
		r.elapse(10 * orderTimeout)
		r.endServer()
		checkReceived(t, input, r.received, r.events)
		for _, line := range r.toClient.take() {
			if !json.Valid([]byte(line)) {
				t.Fatalf("the client got %q after %q", line, input)
			}
		}
	})
}

// checkReceived fails if any decoder reads a call in the lines that the events do not allow.
func checkReceived(t *testing.T, input string, received []string, events []callgate.Event) {
	allowed := map[string]int{}
	for _, e := range events {
		if e.Outcome == callgate.Allowed {
			allowed[e.Tool]++
		}
	}
	stream := strings.Join(received, "\n")
	for _, d := range decoders() {
		seen := map[string]int{}
		for _, params := range d.calls(stream) {
			tool, _ := d.member(params, "name").(string)
			amount, _ := d.member(d.member(params, "arguments"), "amount").(json.Number)
			paid, _ := amount.Float64()
			// The guard has its own test for keys of arguments, and promises only to fold their case.
			overpaid := tool == "pay" && (paid > 100 || amount == "") && !d.loose
			seen[tool]++
			if seen[tool] > allowed[tool] || overpaid {
				t.Fatalf("%+v reads a forbidden call to %q in\n%q\nafter\n%q", d, tool, stream, input)
			}
		}
	}
}

// A decoder is one way in which a server might read its input.
type decoder struct {
	breaks    string // what it ends a line at; with none it reads a stream of values
	firstWins bool
	folds     bool // letter case
	loose     bool // also stops at a NUL, and ignores punctuation in names
}

func decoders() (all []decoder) {
	for _, breaks := range []string{"", "\n", "\n\r", "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029"} {
		for _, first := range []bool{false, true} {
			all = append(all, decoder{breaks, first, false, false}, decoder{breaks, first, true, false}, decoder{breaks, first, true, true})
		}
	}
	return all
}

// pairs is an object with its repeats.
type pairs [][2]any

// calls returns the params of each tools/call. A line counts up to its first fault.
func (d decoder) calls(stream string) (params []any) {
	var visit func(any)
	visit = func(message any) {
		if batch, ok := message.([]any); ok {
			for _, element := range batch {
				visit(element)
			}
		} else if method, _ := d.member(message, "method").(string); d.same(method, methodCall) {
			params = append(params, d.member(message, "params"))
		}
	}
	for line := range strings.FieldsFuncSeq(stream, func(r rune) bool { return strings.ContainsRune(d.breaks, r) }) {
		tokens := json.NewDecoder(strings.NewReader(line))
		tokens.UseNumber()
		for message, ok := decodePairs(tokens); ok; message, ok = decodePairs(tokens) {
			visit(message)
		}
	}
	return params
}

func decodePairs(tokens *json.Decoder) (_ any, ok bool) {
	opening, err := tokens.Token()
	if opening != json.Delim('{') && opening != json.Delim('[') {
		return opening, err == nil
	}
	var items []any
	for tokens.More() {
		item, ok := decodePairs(tokens)
		if !ok {
			return nil, false
		}
		items = append(items, item)
	}
	if _, err := tokens.Token(); err != nil || opening == json.Delim('[') {
		return items, err == nil
	}
	var object pairs
	for pair := range slices.Chunk(items, 2) {
		object = append(object, [2]any(pair))
	}
	return object, true
}

func (d decoder) member(object any, name string) (found any) {
	members, _ := object.(pairs)
	for _, pair := range members {
		if d.same(pair[0].(string), name) {
			found = pair[1]
			if d.firstWins {
				break
			}
		}
	}
	return found
}

func (d decoder) same(text, word string) bool {
	if d.loose {
		text, _, _ = strings.Cut(text, "\x00")
		text = strings.ToUpper(strings.Map(func(r rune) rune {
			if unicode.IsSpace(r) || strings.ContainsRune("_-\ufffd", r) {
				return -1
			}
			return r
		}, text))
	}
	return text == word || d.folds && strings.EqualFold(text, word)
}

// FuzzPost is FuzzFraming for a body that is posted to a gateway before a server on stdio.
func FuzzPost(f *testing.F) {
	for _, c := range hostile {
		if len(c.line) < 1000 {
			f.Add(c.line)
		}
	}
	f.Add("[" + toolCall(1, "once") + ",\n" + toolCall(2, "once") + `,{"method":"ping","params":` + "\n" + toolCall(1, "drop") + "\n}]")
	f.Fuzz(func(t *testing.T, body string) {
		withWeb(t, false, func(w *web) {
			alice := w.initialize("alice")
			alice.post(body, mcp.HeaderSessionID, alice.session)
			w.elapse(10 * orderTimeout)
			w.revoke["alice"]()
			w.elapse(orderTimeout)
			var received []string
			for _, a := range w.arrivals {
				received = append(received, string(a.value))
			}
			checkReceived(t, body, received, w.events)
		})
	})
}
