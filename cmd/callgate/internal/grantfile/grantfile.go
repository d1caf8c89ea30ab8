// Package grantfile reads and edits the file that says which tokens a gateway accepts.
//
// The file is JSON, with comments allowed. It has "version": "1", and "grants",
// which maps each name to a [Grant].
package grantfile

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/callgate/callgate/internal/core/syntax"
)

// A Grant is one entry of the file.
type Grant struct {
	Hash   string         `json:"token_sha256"`
	Claims map[string]any `json:"claims,omitempty"`
	Policy string         `json:"policy,omitempty"` // as written: absolute, or relative to the file

	Expires time.Time `json:"expires,omitzero"` // zero for never
}

// Expired reports whether the token has stopped working.
func (g Grant) Expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// NewToken returns a token with 260 random bits. That is why a plain hash is enough to store it.
func NewToken() string { return "callgate_" + rand.Text() + rand.Text() }

// Hash returns what the file holds in place of a token.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// PolicyPath returns where the grant's policy is, given where the grants file is. It is empty if there is none.
func (g Grant) PolicyPath(file string) string {
	if g.Policy == "" || filepath.IsAbs(g.Policy) {
		return g.Policy
	}
	return filepath.Join(filepath.Dir(file), filepath.FromSlash(g.Policy))
}

// CheckName says why a text cannot name a grant. The empty name is the anonymous caller's.
func CheckName(name string) error {
	if name == "" || len(name) > 200 || !utf8.ValidString(name) || strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
		return errors.New("a grant's name must have 1 to 200 bytes of text, with no control character and no space at either end")
	}
	return nil
}

// Read returns the grants in a file, by name.
func Read(path string) (map[string]Grant, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, src)
}

// Parse returns the grants in a file's text, by name. The path is for errors.
func Parse(path string, src []byte) (map[string]Grant, error) {
	root, err := syntax.Parse(path, src)
	if err != nil {
		return nil, err
	}
	doc := root.Object("version", "grants")
	doc.Need("version").Keyword("version", "1")
	grants, owners := map[string]Grant{}, map[string]string{}
	for _, member := range doc.Need("grants").Members() {
		if err := CheckName(member.Name); err != nil {
			member.Key.Errorf("%v", err)
		}
		entry := member.Value.Object("token_sha256", "claims", "policy", "expires")
		hash, policy := entry.Need("token_sha256"), entry.Get("policy")
		g := Grant{Hash: strings.ToLower(hash.Text()), Policy: policy.Text()}
		if claims := entry.Get("claims"); claims.Is(syntax.Map) {
			g.Claims, _ = claims.Any().(map[string]any)
		}
		sum, err := hex.DecodeString(g.Hash)
		switch owner, taken := owners[g.Hash]; {
		case hash.Kind() != syntax.String:
		case err != nil || len(sum) != sha256.Size:
			hash.Errorf("token_sha256 must be the token's SHA-256 in 64 hexadecimal digits, and not the token")
		case taken:
			hash.Errorf("the grant %s has the same token", syntax.Quote(owner))
		}
		if policy.Kind() == syntax.String && g.Policy == "" {
			policy.Errorf("the policy's path is empty")
		}
		if expires := entry.Get("expires"); expires.Is(syntax.String) {
			if g.Expires, err = time.Parse(time.RFC3339, expires.Text()); err != nil || g.Expires.IsZero() {
				expires.Errorf("expires must be a time such as 2031-01-31T18:00:00Z")
			}
		}
		grants[member.Name], owners[g.Hash] = g, member.Name
	}
	return grants, root.Err()
}
