// Package mask takes secrets out of what a server lists, so that it can be saved and shown.
//
// Each secret becomes ***. A definition that was masked gains the key "masked_digest",
// a digest of its masked strings as they were. So a pin still notices that one changed.
package mask

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// Mark stands in the place of a secret.
const Mark = "***"

// Masking shorter values, such as "1" or "true", would only garble the text.
const minInError, minInDefinition = 4, 8

// Error masks the text of an error. Known are the values that the server was given.
func Error(text string, known []string) string {
	return ByForm(replacer(known, minInError).Replace(text))
}

// ByForm masks the secrets and the card numbers in a text.
func ByForm(text string) string { return Replace(text, Mark) }

// Replace is [ByForm] with another mark.
func Replace(text, mark string) string {
	spans, _ := (detect.Secrets | detect.Cards).Find(nil, text, nil) // only an added scanner can fail
	for _, span := range slices.Backward(detect.Merge(spans)) {
		text = text[:span.Start] + mark + text[span.End:]
	}
	return text
}

// IsSecretName reports whether a parameter or a flag of this name takes a secret.
var IsSecretName = regexp.MustCompile(`(?i)(secret|passw(or)?d|pass_?phrase|(\b|_)(pass|pwd)|token|credentials?|authorization|cookie|` +
	`(api|access|app|auth|private|secret|signing|license|encryption)[-_]?key)$`).MatchString

// A Masker knows the values that a server was given. The zero Masker knows none.
type Masker struct{ known *strings.Replacer }

// New returns a Masker that also masks these values, and their parts.
func New(known []string) Masker { return Masker{replacer(known, minInDefinition)} }

func (m Masker) replaceKnown(text string) string {
	if m.known == nil {
		return text
	}
	return m.known.Replace(text)
}

// Listing returns a masked copy.
func (m Masker) Listing(l toollist.Listing) toollist.Listing {
	l.Tools, l.Items = slices.Clone(l.Tools), slices.Clone(l.Items)
	for i, t := range l.Tools {
		l.Tools[i].Definition = m.Definition(t.Definition)
	}
	for i, item := range l.Items {
		l.Items[i].Definition = m.Definition(item.Definition)
		l.Items[i].Name, _ = l.Items[i].Definition[item.Kind.NameKey].(string)
	}
	return l
}

// Definition returns a masked copy, or the definition itself if it was masked before.
func (m Masker) Definition(definition map[string]any) map[string]any {
	if definition[toollist.DigestKey] != nil {
		return definition
	}
	given := map[string]bool{}
	findGiven(definition, false, false, given)
	repeats := replacer(slices.Collect(maps.Keys(given)), minInDefinition)
	isResource := definition["uri"] != nil || definition["uriTemplate"] != nil

	var originals []string
	changed := false
	masked := mapStrings("", definition, definition, func(key, text, _ string) string {
		// These give a definition its structure. A resource's name is only a label.
		structural := key == "name" && !isResource || key == "type" || key == "required" || key == "$ref"
		safe := Mark
		if !given[text] {
			safe = ByForm(repeats.Replace(m.replaceKnown(text)))
		}
		// A server must not hide an instruction from its reviewer by dressing it as a secret.
		if structural || safe != text && flagged(text) && !flagged(safe) {
			safe = text
		}
		if strings.Contains(safe, Mark) {
			originals, changed = append(originals, text), changed || safe != text
		}
		return safe
	}).(map[string]any)
	if changed {
		masked[toollist.DigestKey] = digest(originals)
	}
	return masked
}

// Like returns a definition from a server, masked in the places where a saved one is, so that the two
// are equal unless something changed. It needs no detector, so a release that finds other secrets breaks no pin.
func (m Masker) Like(saved, live map[string]any) map[string]any {
	if live[toollist.DigestKey] != nil { // it comes from a saved scan too
		return live
	}
	hasDigest := saved[toollist.DigestKey] != nil
	var originals []string
	like := mapStrings("", live, saved, func(_, text, savedText string) string {
		// A scan from before there were digests masked only values that the server was given.
		if !strings.Contains(savedText, Mark) || !hasDigest && m.replaceKnown(savedText) != m.replaceKnown(text) {
			return text
		}
		originals = append(originals, text)
		return savedText
	}).(map[string]any)
	if hasDigest {
		like[toollist.DigestKey] = digest(originals)
	}
	return like
}

func flagged(text string) bool { return len(grade.Flags(map[string]any{"": text})) > 0 }

// digest is slow on purpose, since a saved scan lets its reader try out guesses.
// Pins hold its result, so it must never change.
func digest(texts []string) string {
	sum, _ := pbkdf2.Key(sha256.New, toollist.Compact(texts), []byte("callgate masked_digest"), 20_000, sha256.Size) // the sizes are valid
	return hex.EncodeToString(sum)
}

// mapStrings copies decoded JSON in the order of its keys. It replaces each string by what f
// makes of its key, of itself, and of the string at the same place in other.
func mapStrings(key string, v, other any, f func(key, text, otherText string) string) any {
	switch v := v.(type) {
	case string:
		otherText, _ := other.(string)
		return f(key, v, otherText)
	case []any:
		others := make([]any, len(v))
		list, _ := other.([]any)
		copy(others, list)
		for i := range v {
			others[i] = mapStrings(key, v[i], others[i], f)
		}
		return others
	case map[string]any:
		others, _ := other.(map[string]any)
		copied := make(map[string]any, len(v))
		for _, key := range slices.Sorted(maps.Keys(v)) {
			copied[key] = mapStrings(key, v[key], others[key], f)
		}
		return copied
	}
	return v
}

var valueKeywords = []string{"default", "example", "examples", "const", "enum"}

// findGiven collects the values that a schema gives for a parameter that takes a secret.
func findGiven(v any, isSecret, isValue bool, given map[string]bool) {
	switch v := v.(type) {
	case string:
		if isSecret && isValue && len(v) >= minInError && !isProse(v) && !strings.HasPrefix(v, "${") {
			given[v] = true
		}
	case []any:
		for _, element := range v {
			findGiven(element, isSecret, isValue, given)
		}
	case map[string]any:
		isSecret = isSecret || v["format"] == "password"
		for key, member := range v {
			schema, _ := member.(map[string]any)
			for _, value := range []any{member, schema["default"], schema["const"]} {
				if text, ok := value.(string); ok && !isProse(text) && detect.IsSecret(key, text) { // it knows more names, and judges the value too
					given[text] = true
				}
			}
			findGiven(member, IsSecretName(key) || isSecret && key != "properties", isValue || slices.Contains(valueKeywords, key), given)
		}
	}
}

// isProse reports whether a text has more words than a passphrase. A reviewer must see it.
func isProse(text string) bool { return len(strings.Fields(text)) > 6 }

// replacer masks each of the values that has at least minLength bytes.
func replacer(values []string, minLength int) *strings.Replacer {
	// A server may print just a part: the token after "Bearer", the password in a URL.
	var secrets []string
	for _, value := range values {
		secrets = append(secrets, value)
		for _, part := range strings.FieldsFunc(value, isSeparator) {
			decoded, _ := url.PathUnescape(part)
			secrets = append(secrets, part, decoded)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= minLength {
			pairs = append(pairs, secret, Mark)
		}
	}
	return strings.NewReplacer(pairs...)
}

func isSeparator(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(`:/@?&=,;"'{}`, r) }
