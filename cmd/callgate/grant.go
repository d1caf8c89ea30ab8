package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/callgate/callgate/cmd/callgate/internal/grantfile"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/vet/termtext"
)

type grantFlags struct {
	file, policy, expires string
	claims                []string
	revoke, list          bool
}

// likeSubcommands are names that a user would type in the hope of something other than a new token.
var likeSubcommands = strings.Fields("add create del delete get help info issue list ls new remove renew revoke rm rotate set show status update")

func newGrant() *cobra.Command {
	var f grantFlags
	cmd := &cobra.Command{
		Use:   "grant (NAME | --list) --grants FILE",
		Short: "Make, list or revoke tokens for the gateway",
		Long: `Make a random token for a caller of "callgate proxy --listen", and print it.
FILE gets only the token's hash, so the token cannot be shown again. A running
gateway notices the change.

If NAME has a token, the new one replaces it. The grant keeps its policy, claims
and expiry, except for those that are given again.`,
		Example: `  callgate grant alice --grants grants.json --policy support.json --claim team=support --expires 90d
  callgate grant --list --grants grants.json
  callgate grant alice --grants grants.json --revoke`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case f.file == "":
				return usageError(cmd, "missing --grants")
			case (f.revoke || f.list) && f.policy+f.expires != "", (f.revoke || f.list) && f.claims != nil, f.revoke && f.list:
				return usageError(cmd, "--list and --revoke take no other flag than --grants")
			case f.list:
				return wantArgs()(cmd, args)
			case len(args) > 0 && !f.revoke && slices.Contains(likeSubcommands, strings.ToLower(args[0])):
				return usageError(cmd, "%q reads like a subcommand, so it cannot name a grant; use --list, --revoke or another NAME", args[0])
			}
			return cmp.Or(refuseEmpty(cmd, "policy", "expires"), wantArgs("NAME")(cmd, args))
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if f.list {
				return f.printList(cmd)
			}
			if err := grantfile.CheckName(args[0]); err != nil {
				return err
			}
			if f.revoke {
				return f.remove(args[0])
			}
			return f.issue(cmd, args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.file, "grants", "", "keep the grant in `FILE`, which is made if it is missing")
	flags.StringVar(&f.policy, "policy", "", "enforce `POLICY` for this grant, on top of the gateway's own")
	flags.StringArrayVar(&f.claims, "claim", nil, "set caller.claims.KEY to a string with `KEY=VALUE`, or to any JSON with KEY:=VALUE; may be repeated")
	flags.StringVar(&f.expires, "expires", "", "end the token at `WHEN`: after 12h or 90d, at 2031-01-31 (00:00 UTC) or an RFC 3339 time, or never (the default)")
	flags.BoolVar(&f.revoke, "revoke", false, "remove the grant")
	flags.BoolVar(&f.list, "list", false, "show the grants")
	addRegoFlags(cmd)
	return cmd
}

func (f *grantFlags) printList(cmd *cobra.Command) error {
	grants, err := grantfile.Read(f.file)
	if err != nil {
		return err
	}
	rows := []termtext.Row{{Style: termtext.Bold, Cells: []string{"GRANT", "EXPIRES", "POLICY", "CLAIMS"}}}
	for _, name := range slices.Sorted(maps.Keys(grants)) {
		g, expires, claims := grants[name], "never", []byte("-")
		if !g.Expires.IsZero() {
			expires = g.Expires.Format(time.RFC3339)
		}
		if g.Expired(time.Now()) {
			expires += " (expired)"
		}
		if len(g.Claims) > 0 {
			claims, _ = json.Marshal(g.Claims) // they were read from JSON
		}
		rows = append(rows, termtext.Row{Cells: []string{name, expires, cmp.Or(g.Policy, "-"), string(claims)}})
	}
	return printText(cmd, painter(cmd).Table(rows))
}

func (f *grantFlags) remove(name string) error {
	return grantfile.Edit(f.file, name, func(old *grantfile.Grant) (*grantfile.Grant, error) {
		if old == nil {
			return nil, fmt.Errorf("%s has no grant %q", f.file, name)
		}
		return nil, nil
	})
}

func (f *grantFlags) issue(cmd *cobra.Command, name string) error {
	claims, err := parseClaims(f.claims)
	if err != nil {
		return usageError(cmd, "%v", err)
	}
	now := time.Now()
	expires, err := parseExpiry(f.expires, now)
	if err != nil {
		return usageError(cmd, "%v", err)
	}
	policy, err := f.policyEntry()
	if err != nil {
		return err
	}
	token, replaced := grantfile.NewToken(), false
	err = grantfile.Edit(f.file, name, func(old *grantfile.Grant) (*grantfile.Grant, error) {
		grant := &grantfile.Grant{Hash: grantfile.Hash(token), Claims: map[string]any{}, Policy: policy, Expires: expires}
		if old != nil {
			grant.Policy, replaced = cmp.Or(policy, old.Policy), true
			maps.Copy(grant.Claims, old.Claims)
			if f.expires == "" {
				grant.Expires = old.Expires
			}
		}
		if grant.Expired(now) {
			return nil, fmt.Errorf("the token would have expired at %s; give a later --expires", grant.Expires.Format(time.RFC3339))
		}
		maps.Copy(grant.Claims, claims)
		return grant, nil
	})
	if err != nil {
		return err
	}
	if replaced {
		notef(cmd, "the earlier token of %s no longer works", name)
	}
	return printText(cmd, token+"\n")
}

// policyEntry checks the policy, and returns its path as the file holds it. That
// is relative if the policy lies below the file's directory, so that both can be moved together.
func (f *grantFlags) policyEntry() (string, error) {
	if f.policy == "" {
		return "", nil
	}
	if _, err := loadPolicy(f.policy); err != nil {
		return "", err
	}
	if relative, _ := filepath.Rel(absolute(filepath.Dir(f.file)), absolute(f.policy)); filepath.IsLocal(relative) {
		return filepath.ToSlash(relative), nil
	}
	return absolute(f.policy), nil
}

// parseExpiry returns the zero time for a token that does not expire.
func parseExpiry(text string, now time.Time) (time.Time, error) {
	if text == "" || text == "never" {
		return time.Time{}, nil
	}
	now = now.UTC().Truncate(time.Second)
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return now.AddDate(0, 0, int(days)), nil
	}
	if life, err := time.ParseDuration(text); err == nil {
		return now.Add(life), nil
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("--expires %q must be like 12h, 90d, 2031-01-31, 2031-01-31T18:00:00Z or never", text)
}

func parseClaims(pairs []string) (map[string]any, error) {
	claims := map[string]any{}
	for _, pair := range pairs {
		key, text, ok := strings.Cut(pair, "=")
		key, isJSON := strings.CutSuffix(key, ":")
		if !ok || key == "" {
			return nil, fmt.Errorf("--claim %q must be KEY=VALUE", pair)
		}
		if _, repeated := claims[key]; repeated {
			return nil, fmt.Errorf("--claim %q is given more than once", key)
		}
		claims[key] = text
		if isJSON {
			var err error
			if claims[key], err = jsonval.Decode([]byte(text)); err != nil {
				return nil, fmt.Errorf("--claim %q: %w", pair, err)
			}
		}
	}
	return claims, nil
}
