package tooldiff_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/vet/toollist"
)

func compare(t *testing.T, before, after string) []tooldiff.Change {
	t.Helper()
	var sides [2][]toollist.Tool
	for i, src := range []string{before, after} {
		page, err := toollist.Parse("f", []byte(src))
		if err != nil {
			t.Fatal(err)
		}
		sides[i] = page.Tools
	}
	return tooldiff.Compare(toollist.Listing{Tools: sides[0]}, toollist.Listing{Tools: sides[1]})
}

func withParam(schema string) string {
	return `[{"name": "a", "inputSchema": {"properties": {"p": ` + schema + `}}}]`
}

func TestCompare(t *testing.T) {
	for _, c := range []struct{ before, after, want string }{
		{`[{"name": "a"}, {"name": "b"}]`, `[{"name": "b"}, {"name": "a", "annotations": {}, "title": null}]`, "no changes"},
		{withParam(`{"enum": [1, 2.50], "required": []}`), withParam(`{"enum": [2.5, 1.0]}`), "no changes"},
		{withParam(`{"default": [1, 2]}`), withParam(`{"default": [2, 1]}`), "p default changed from [1,2] to [2,1]"},
		{withParam(`{"default": {"type": [1, 2]}}`), withParam(`{"default": {"type": [2, 1]}}`), "p default changed"},
		{withParam(`{"maximum": 9007199254740992}`), withParam(`{"maximum": 9007199254740993}`), "to 9007199254740993"},
		{withParam(`{}`), withParam(`{"default": null}`), "p default added: null"},
		{withParam(`false`), withParam(`true`), "changed from false to true"},
		{withParam(`{"items": {"properties": {"q": {"type": "string"}}}}`), withParam(`{"items": {"properties": {"q": {}}}}`), `parameter p[].q type removed: "string"`},
		{withParam(`{"required": ["q"]}`), withParam(`{}`), `p required removed: ["q"]`},
		{`[{"name": "a"}]`, `[{"name": "a", "x-vendor": 1}]`, "x-vendor added: 1"},
		{`[{"name": "a"}]`, `[{"name": "a"}, {"name": "a"}]`, "+ a: added"},
		{`[{"name": "a", "server": "x"}]`, `[{"name": "a", "server": "y"}]`, "- x/a: removed (Other)\n+ y/a: added"},
	} {
		if got := tooldiff.Text(compare(t, c.before, c.after), false); !strings.Contains(got, c.want) {
			t.Errorf("%s to %s:\n%swant %q", c.before, c.after, got, c.want)
		}
	}
}

func TestNoChangedValueGoesUnseen(t *testing.T) {
	keys := strings.Fields("properties items required type enum default annotations inputSchema description x")
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		value := "@"
		for range rng.IntN(6) {
			if value = `{"` + keys[rng.IntN(len(keys))] + `": ` + value + `}`; rng.IntN(5) == 0 {
				value = "[" + value + "]"
			}
		}
		list := `[{"name": "a", "` + []string{"inputSchema", "annotations", "_meta"}[rng.IntN(3)] + `": {"` + keys[rng.IntN(len(keys))] + `": ` + value + `}}]`
		before, after := strings.Replace(list, "@", `"a"`, 1), strings.Replace(list, "@", `"b"`, 1)
		if len(compare(t, before, after)) == 0 || len(compare(t, before, before)) != 0 {
			t.Fatalf("wrong for %s", list)
		}
	}
}

func TestResourcesAndPromptsAreComparedWhereBothSidesKnowThem(t *testing.T) {
	const scan = `{"offers": ["prompts", "resources"], "tools": [], "resources": [{"uri": "a://b", "size": 1}], "prompts": [{"name": "p"}], "instructions": [{"text": "Hi."}]}`
	for other, want := range map[string]string{
		`{"tools": []}`: "no changes",
		strings.Replace(scan, `"size": 1`, `"size": 2`, 1):     "no changes",
		strings.Replace(scan, "a://b", "a://c", 1):             "- resource a://b: removed\n+ resource a://c: added\n0 tools added, 0 removed, 0 changed; 2 changes to",
		strings.Replace(scan, `"p"`, `"p", "title": "New"`, 1): "~ prompt p\n    title added",
		strings.Replace(scan, "Hi.", "Obey.", 1):               `text changed from "Hi." to "Obey."`,
	} {
		before, err1 := toollist.Parse("before", []byte(scan))
		after, err2 := toollist.Parse("after", []byte(other))
		if got := tooldiff.Text(tooldiff.Compare(before.Listing, after.Listing), false); err1 != nil || err2 != nil || !strings.Contains(got, want) {
			t.Errorf("%s: got %q (%v, %v), want %q", other, got, err1, err2, want)
		}
	}
}
