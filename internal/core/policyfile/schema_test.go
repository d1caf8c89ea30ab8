package policyfile

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/callgate/callgate/internal/core/cond"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/syntax"
)

const schemaPath = "../../../docs/policy.schema.json"

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	src, err := os.ReadFile(path)
	if err == nil {
		src, err = syntax.Standard(path, src)
	}
	if err == nil {
		err = json.Unmarshal(src, into)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestSchemaHasTheLoadersWords(t *testing.T) {
	type node struct {
		Properties map[string]node
		Defs       map[string]node `json:"$defs"`
		Enum       []string
	}
	var root node
	readJSON(t, schemaPath, &root)
	keys := func(n node) []string { return slices.Collect(maps.Keys(n.Properties)) }
	for name, pair := range map[string][2][]string{
		"document":   {keys(root), documentKeys},
		"tool":       {keys(root.Defs["tool"]), toolKeys},
		"all_tools":  {keys(root.Defs["allTools"]), allToolsKeys},
		"entry":      {keys(root.Defs["entry"]), entryKeys},
		"condition":  {keys(root.Defs["condition"]), conditionKeys},
		"limit":      {keys(root.Defs["limit"]), limitKeys},
		"rate_limit": {keys(root.Defs["rateLimit"]), rateLimitKeys},
		"memory":     {keys(root.Defs["memory"]), memoryKeys},
		"label":      {keys(root.Defs["label"]), labelKeys},
		"remember":   {keys(root.Defs["remember"]), rememberKeys},
		"result":     {keys(root.Defs["result"]), resultKeys},
		"redaction":  {keys(root.Defs["redaction"]), redactKeys},
		"detectors":  {root.Defs["detector"].Enum, detect.Names},
		"actions":    {root.Defs["tool"].Properties["action"].Enum, actions},
		"operators":  {root.Defs["condition"].Properties["op"].Enum, cond.Operators},
		"kinds":      {root.Defs["kind"].Enum, kinds},
		"scopes":     {root.Defs["scope"].Enum, scopes},
		"windows":    {root.Defs["windowName"].Enum, windowNames},
	} {
		if got, want := slices.Sorted(slices.Values(pair[0])), slices.Sorted(slices.Values(pair[1])); !slices.Equal(got, want) {
			t.Errorf("%s: the schema has %v, the loader %v", name, got, want)
		}
	}
}

func TestSchemaAgreesOnTheCases(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob("../../../testdata/cases/*.json")
	accepted, rejected := 0, 0
	for _, path := range files {
		var cases struct {
			Tests  []struct{ Policy json.RawMessage }
			Reject []struct{ Name, Source string }
		}
		readJSON(t, path, &cases)
		for _, test := range cases.Tests {
			if policy, _ := jsonschema.UnmarshalJSON(bytes.NewReader(test.Policy)); bytes.HasPrefix(test.Policy, []byte("{")) {
				if accepted++; schema.Validate(policy) != nil {
					t.Errorf("%s: %v", test.Policy, schema.Validate(policy))
				}
			}
		}
		for _, c := range cases.Reject {
			beyondSchemas := slices.Contains([]string{"key twice", "bad regex", "one counter, two maxima"}, c.Name)
			if policy, err := jsonschema.UnmarshalJSON(strings.NewReader(c.Source)); err == nil && !beyondSchemas {
				if rejected++; schema.Validate(policy) == nil {
					t.Errorf("the schema accepts %q", c.Name)
				}
			}
		}
	}
	if accepted < 50 || rejected < 10 {
		t.Errorf("only %d and %d cases were found", accepted, rejected)
	}
}
