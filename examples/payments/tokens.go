package main

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"strings"

	"github.com/callgate/callgate"
)

// A credential is one line of the tokens file: a token's SHA-256, its grant and
// its role. Tokens are long and random, so a slow hash would add nothing.
type credential struct {
	hash        []byte
	grant, role string
}

// authenticate tells the guard who is calling, or answers 401. It reads the file
// for each request, so deleting a line revokes a token at once.
func authenticate(path string, log *slog.Logger, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		credentials, err := readTokens(path)
		if err != nil {
			log.Error("cannot read the tokens", "error", err)
			http.Error(w, "Tokens cannot be checked now.", http.StatusServiceUnavailable)
			return
		}
		c := find(credentials, r.Header.Get("Authorization"))
		if c == nil {
			w.Header().Set("WWW-Authenticate", `Bearer realm="payments"`)
			http.Error(w, "A valid bearer token is required.", http.StatusUnauthorized)
			return
		}
		caller := callgate.Caller{Grant: c.grant, Claims: map[string]any{"role": c.role}}
		next.ServeHTTP(w, r.WithContext(callgate.WithCaller(r.Context(), caller)))
	})
}

// find compares the header's token with every credential, each in constant time.
func find(credentials []credential, header string) (found *credential) {
	words := strings.Fields(header)
	if len(words) != 2 || !strings.EqualFold(words[0], "Bearer") {
		return nil
	}
	hash := sha256.Sum256([]byte(words[1]))
	for i := range credentials {
		if subtle.ConstantTimeCompare(hash[:], credentials[i].hash) == 1 {
			found = &credentials[i]
		}
	}
	return found
}

func readTokens(path string) ([]credential, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseTokens(path, text)
}

func parseTokens(path string, text []byte) (credentials []credential, _ error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s: save the file as UTF-8", path)
	}
	seen := map[string]bool{}
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		hash, err := hex.DecodeString(fields[0])
		switch {
		case err != nil, len(hash) != sha256.Size, len(fields) != 3:
			return nil, fmt.Errorf("%s:%d: want a token's SHA-256 in hex, a grant and a role", path, i+1)
		case seen[string(hash)]:
			return nil, fmt.Errorf("%s:%d: an earlier line has the same token", path, i+1)
		}
		seen[string(hash)] = true
		credentials = append(credentials, credential{hash, fields[1], fields[2]})
	}
	return credentials, nil
}

var validName = regexp.MustCompile(`^[\pL\pN_.@:-]+$`)

// issueToken makes a token, and adds only its hash to the file.
func issueToken(path, grant, role string) (token string, err error) {
	if !validName.MatchString(grant) || !validName.MatchString(role) {
		return "", errors.New("a grant and a role are made of letters, digits and _ . @ : -")
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	text, err := io.ReadAll(file)
	if err != nil {
		return "", err
	}
	if _, err := parseTokens(path, text); err != nil {
		return "", err
	}
	token = "pay_" + rand.Text()
	line := fmt.Sprintf("%x %s %s\n", sha256.Sum256([]byte(token)), grant, role)
	if len(text) > 0 && text[len(text)-1] != '\n' {
		line = "\n" + line
	}
	_, err = file.WriteString(line)
	return token, err
}
