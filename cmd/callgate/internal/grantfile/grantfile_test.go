package grantfile

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

var v1 = map[string]Grant{
	"alice":   {Hash: Hash("foo"), Claims: map[string]any{"admin": true, "team": "support"}, Policy: "policies/support.json"},
	"nightly": {Hash: Hash("bar")},
}

func TestVersion1OpensAndSurvivesEditsHoweverItWasSaved(t *testing.T) {
	src, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(string(src))) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"plain": string(src), "UTF-16": string(wide), "a last comment": string(src) + "// the end",
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(string(src), "\n", "\r\n"),
	} {
		path := filepath.Join(t.TempDir(), "grants.json")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, grant := range []*Grant{{Hash: Hash("baz")}, nil} {
			if err := Edit(path, `a/~"é`, func(*Grant) (*Grant, error) { return grant, nil }); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
		}
		edited, _ := os.ReadFile(path)
		for _, text := range [][]byte{[]byte(text), edited} {
			if got, err := Parse(path, text); err != nil || !reflect.DeepEqual(got, v1) {
				t.Errorf("%s: got %v, %v", name, got, err)
			}
		}
	}
}

func TestFaultsAreNamed(t *testing.T) {
	entry := `{"token_sha256": "` + Hash("foo") + `"`
	for grants, want := range map[string]string{
		`{"a": ` + entry + `}, "b": ` + entry + `}}`: `the grant "a" has the same token`,
		`{"a": ` + entry + `, "polcy": "p.json"}}`:   `unknown key "polcy"`,
		`{"a": ` + entry + `, "policy": ""}}`:        "path is empty",
		`{"a": ` + entry + `, "policy": null}}`:      "must be a string",
		`{"a": ` + entry + `, "claims": []}}`:        "must be an object",
		`{"a": ` + entry + `, "expires": "soon"}}`:   "expires must be a time",
		`{"": ` + entry + `}}`:                       "a grant's name",
		`{"a": {}}`:                                  `missing key "token_sha256"`,
		`{}, "version": "2"`:                         "repeated",
	} {
		if _, err := Parse("grants.json", []byte(`{"version": "1", "grants": `+grants+`}`)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", grants, err, want)
		}
	}
	if _, err := Parse("grants.json", []byte(`{"version": "2", "grants": {}}`)); err == nil {
		t.Error("a later version was read")
	}
}
