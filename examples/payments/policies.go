package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/rego"
)

// loadPolicies puts dir/company over dir/roles/ROLE.json. They load as one or not at all.
func loadPolicies(dir string) (callgate.Evaluator, error) {
	company, err := rego.Load(filepath.Join(dir, "company"), &rego.Options{Name: "company"})
	if err != nil {
		return nil, err
	}
	files, err := os.ReadDir(filepath.Join(dir, "roles"))
	if err != nil {
		return nil, err
	}
	roles := map[string]callgate.Evaluator{}
	for _, file := range files {
		role, isPolicy := strings.CutSuffix(file.Name(), ".json")
		if !isPolicy || strings.HasPrefix(file.Name(), ".") {
			continue
		}
		if roles[role], err = callgate.Load(filepath.Join(dir, "roles", file.Name())); err != nil {
			return nil, err
		}
	}
	// A role without a file gets nil, and so no tools.
	byRole := callgate.Select(func(caller callgate.Caller) callgate.Evaluator {
		role, _ := caller.Claims["role"].(string)
		return roles[role]
	})
	return callgate.All(company, byRole), nil
}
