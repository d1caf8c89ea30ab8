package jsonval

import (
	"encoding/json"
	"testing"
)

// BenchmarkArguments shows why Spells has a matcher of its own: it takes less time than jsontext needs only to read the tokens.
func BenchmarkArguments(b *testing.B) {
	raw := []byte(`{"amount":4200,"currency":"usd","customer":"cus_1042","note":"second half of the order","tags":["a","b"]}`)
	var decoded any
	if err := json.Unmarshal(raw, &decoded); err != nil {
		b.Fatal(err)
	}
	var read func(r *Reader)
	read = func(r *Reader) {
		for range r.Items {
			read(r)
		}
	}
	for name, run := range map[string]func(){
		"Spells": func() { Spells(raw, decoded) },
		"Reader": func() { r := NewReader(raw); read(r); r.Close() },
		"Decode": func() { _, _ = Decode(raw) },
		"Get":    func() { Text(raw).Get("note") },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
