package main

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/policytest"
)

type step = policytest.Step

// check plays steps against the policies in dir, with the server's own tool
// definitions. A step's grant defaults to the name of the role.
func check(t *testing.T, dir, role string, steps ...step) {
	t.Helper()
	policies, err := loadPolicies(dir)
	must(t, err)
	var opts policytest.Options
	for _, tool := range new(ledger).tools() {
		opts.Tools = append(opts.Tools, tool.Tool)
	}
	for i := range steps {
		steps[i].Grant, steps[i].Claims = cmp.Or(steps[i].Grant, role), map[string]any{"role": role}
	}
	policytest.Run(t, policies, &opts, steps...)
}

func TestViewer(t *testing.T) {
	check(t, "policies", "viewer",
		step{Tool: "create_charge", RawArgs: `{"amount": 1}`, Want: callgate.Hidden},
		step{Tool: "refund_charge", RawArgs: `{"amount": 1}`, Want: callgate.Hidden},
		step{Tool: "list_charges", Times: 120, Want: callgate.Allowed},
		step{Tool: "list_charges", Want: callgate.Limited, RetryAfter: time.Minute},
	)
}

func TestSupport(t *testing.T) {
	check(t, "policies", "support",
		step{Tool: "create_charge", RawArgs: `{"amount": 1}`, Want: callgate.Hidden},
		step{Tool: "refund_charge", RawArgs: `{"charge": "a", "amount": 5001}`, Want: callgate.Denied, Reason: "at most 5000"},
		step{Tool: "refund_charge", RawArgs: `{"charge": "a", "amount": 5000}`, Times: 2, Want: callgate.Allowed},
		step{Tool: "refund_charge", RawArgs: `{"charge": "a", "amount": 1}`, Want: callgate.Limited, Reason: "two refunds"},
		step{Tool: "refund_charge", RawArgs: `{"charge": "b", "amount": 1}`, Want: callgate.Allowed},
	)
}

func TestBilling(t *testing.T) {
	check(t, "policies", "billing",
		step{Tool: "create_charge", RawArgs: `{"amount": 50000}`, Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: `{"amount": 50001}`, Want: callgate.Denied, Rule: "data.callgate.deny", Reason: "50000 cents"},
		step{Tool: "create_charge", RawArgs: `{"amount": 1, "currency": "eur"}`, Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: `{"amount": 1, "currency": "gbp"}`, Want: callgate.Denied, Rule: "/tools/create_charge/require/0"},
	)
}

func TestARoleWithoutAPolicyHasNoTools(t *testing.T) {
	check(t, "policies", "intern", step{Tool: "list_charges", Want: callgate.Hidden})
}

func TestDailyCap(t *testing.T) {
	const most = `{"amount": 50000}`
	check(t, "policies", "billing",
		step{Tool: "create_charge", RawArgs: most, Fail: true, Times: 5, Want: callgate.Allowed}, // failures are free
		step{Tool: "create_charge", RawArgs: most, Want: callgate.Allowed},
		step{Tool: "refund_charge", RawArgs: `{"charge": "a", "amount": 50000}`, Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: `{"amount": 1}`, Want: callgate.Limited, Reason: "100000 cents a day", RetryAfter: 12 * time.Hour},
		step{Tool: "list_charges", Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: most, Grant: "invoicing", Times: 10, Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: most, Grant: "invoicing", Want: callgate.Limited},
		step{Tool: "create_charge", RawArgs: most, After: 12 * time.Hour, Want: callgate.Allowed},
	)
}

func TestAnAmountInDisguiseIsDenied(t *testing.T) {
	for _, args := range []string{
		`{}`, `{"amount": -1}`, `{"amount": "9"}`, `{"amount": true}`, `{"amount": 0.5}`,
		`{"amount": 1, "Amount": 99999}`, `{"amount": 99999, "amount": 1}`,
	} {
		check(t, "policies", "billing", step{Tool: "create_charge", RawArgs: args, Unlisted: strings.Contains(args, "Amount"), Want: callgate.Denied})
	}
}

func TestARoleCannotLoosenTheCompanysRules(t *testing.T) {
	dir := copyPolicies(t)
	write(t, filepath.Join(dir, "roles", "greedy.json"), `{"version": "1", "default": "allow",
		"all_tools": {"limits": [{"counter": "spend", "window": "day", "max": 9000000000, "increment": 0}]}}`)
	check(t, dir, "greedy",
		step{Tool: "create_charge", RawArgs: `{"amount": 50001}`, Want: callgate.Denied},
		step{Tool: "create_charge", RawArgs: `{"amount": 50000}`, Times: 2, Want: callgate.Allowed},
		step{Tool: "create_charge", RawArgs: `{"amount": 1}`, Want: callgate.Limited},
	)
}

func TestNothingIsAllowedWithoutTheData(t *testing.T) {
	dir := copyPolicies(t)
	must(t, os.Remove(filepath.Join(dir, "company", "data.json")))
	check(t, dir, "billing", step{Tool: "create_charge", RawArgs: `{"amount": 1}`, Want: callgate.Denied, Rule: "data.callgate.allow"})
}

func copyPolicies(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("policies")))
	return dir
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
