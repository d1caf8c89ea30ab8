package policyfile

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/jsonfile"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"version": 1, "default": "Deny", "hide": ["a*"], /* c */ "all_tools": {"rate_limit": "1 / Minutes"}, "tools": {"t": {
		"action": "require_approval", "reason": "r", // c
		"require": [{"conditions": [{"path": "args[\"a.b\"][*].c[0]", "op": "under", "value": ["C:\\x", "."]}]}],
		"deny_if": [{"conditions": [{"path": "args.u", "op": "host_in", "value": "*.a.b"}, {"path": "args.n", "op": "in", "value_from": "caller.claims.n"}]}],
		"limits": [{"counter": "c", "window": 1.5, "max": 1e3, "kind": "bucket", "burst": 0.5, "per": "caller.grant", "increment_from": "args.n"},]}}}`)
	f.Add("\xff\xfe{\x00}\x00")
	f.Add("version: 1")
	f.Fuzz(func(t *testing.T, src string) {
		doc, err := Parse("p", []byte(src))
		if err != nil {
			if fault, ok := errors.AsType[*jsonfile.Error](err); !ok || fault.Line < 1 || fault.Column < 1 {
				t.Fatalf("an error without a place: %v", err)
			}
			if strings.ContainsAny(err.Error(), "\x1b\r\x00") || !utf8.ValidString(err.Error()) {
				t.Fatalf("an error that is not plain text: %q", err)
			}
			return
		}
		again, err := Parse("p", doc.Compact)
		if err != nil || !slices.Equal(slices.Sorted(maps.Keys(doc.Rules)), slices.Sorted(maps.Keys(again.Rules))) {
			t.Fatalf("the clean form of the file reads otherwise: %v", err)
		}
	})
}

func FuzzMatches(f *testing.F) {
	f.Add("a*b*b", "abb")
	f.Add("ab*ba", "aba")
	f.Add("*", "")
	f.Fuzz(func(t *testing.T, pattern, name string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`)
		if err == nil && utf8.ValidString(name) && re.MatchString(name) != Matches(pattern, name) {
			t.Fatalf("Matches(%q, %q) = %v", pattern, name, Matches(pattern, name))
		}
	})
}
