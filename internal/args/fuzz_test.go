package args

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/jsonval"
)

func FuzzParsePath(f *testing.F) {
	for _, seed := range []string{`args.a[0]["b.\u0063"][*]`, "caller.grant", "caller.claims.x", "caller.", "args[", `args["a"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePath(text)
		if err != nil {
			return
		}
		if again, err := ParsePath(p.Text); err != nil || !reflect.DeepEqual(p, again) {
			t.Fatalf("%q reads as %+v, and that as %+v, %v", text, p, again, err)
		}
	})
}

// repeatsKey finds a repeated key the slow way, token by token.
func repeatsKey(d *json.Decoder) (found bool) {
	open, _ := d.Token()
	if _, nested := open.(json.Delim); !nested {
		return false
	}
	for seen := map[any]bool{}; d.More(); {
		if open == json.Delim('{') {
			key, _ := d.Token()
			found, seen[key] = found || seen[key], true
		}
		found = repeatsKey(d) || found
	}
	_, _ = d.Token()
	return found
}

func FuzzExact(f *testing.F) {
	for _, seed := range []string{
		`{"a": [1, 2.5e0, "x\n\u00e9\ud83d\ude00", null, {"b": true}], "n": 9007199254740993}`,
		`{"a":1,"a":1}`, `{"a":1,"\u0061":1}`, `{"a":{"b":1},"c":2,"a":{"b":1}}`, "{\"\xff\":1,\"\xfe\":1}", `null`, `{}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		var decoded map[string]any
		if json.Unmarshal([]byte(raw), &decoded) != nil {
			_, _ = Exact(map[string]any{"a": "b"}, []byte(raw)) // must not panic
			return
		}
		exact, flaw := Exact(decoded, []byte(raw))
		decoder := json.NewDecoder(strings.NewReader(raw))
		decoder.UseNumber()
		if repeated := repeatsKey(decoder); repeated != errors.Is(flaw, jsonval.ErrRepeatedKey) || !repeated && flaw != nil {
			t.Fatalf("repeated is %v, and the flaw %v", repeated, flaw)
		}
		slow, _ := jsonval.Decode([]byte(raw))
		if flaw == nil && !reflect.DeepEqual(jsonval.Clone(slow), jsonval.Clone(exact)) {
			t.Fatalf("judged %v, sent %v", exact, slow)
		}

		// Both views must get the same defaults.
		defaults := map[string]any{"/a/b": 1, "/a/0/c": "x", "/d~1": []any{true}}
		filled, err := FillRaw([]byte(raw), defaults)
		fromRaw, _ := jsonval.Decode(filled)
		if flaw == nil && utf8.ValidString(raw) && (err != nil || !reflect.DeepEqual(jsonval.Clone(fromRaw), jsonval.Clone(Fill(exact, defaults)))) {
			t.Fatalf("filled in as %s (%v), and as %v", filled, err, Fill(exact, defaults))
		}
	})
}
