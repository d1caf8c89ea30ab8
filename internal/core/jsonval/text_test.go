package jsonval

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// FuzzText checks the reading and editing of JSON text against encoding/json.
func FuzzText(f *testing.F) {
	f.Add([]byte(`{ "a" : [1, {"b":"\\"}, "]\"", -1e3 ] ,"\u0061":null,"":{},"c":true}`), "a")
	f.Add([]byte(`{"a":1.0,"b":"\ud800\n","c":null,"d":false,"a":true}`), "b")
	f.Add([]byte(`[[], 1 ,"x"]`), "new")
	f.Fuzz(func(t *testing.T, text []byte, key string) {
		if !json.Valid(text) || key != strings.ToValidUTF8(key, "") || !bytes.Equal(text, bytes.ToValidUTF8(text, nil)) {
			return
		}
		decode := func(v Text) any {
			decoded, _ := Decode(v)
			return decoded
		}
		same := func(got Text, want any) {
			if !reflect.DeepEqual(decode(got), want) {
				t.Fatalf("from %q and %q: got %q, want %v", text, key, got, want)
			}
		}
		v := Text(bytes.TrimSpace(text))
		switch want := decode(v).(type) {
		case []any:
			same(ListOf(slices.Collect(v.Elements())), want)
		case map[string]any:
			same(v.Get(key), want[key])
			want[key] = true
			same(v.With(Text("true"), key), want)
			delete(want, key)
			same(v.With(nil, key), want)
		}
	})
}
