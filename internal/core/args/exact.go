package args

import (
	"bytes"
	"errors"
	"slices"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// ErrNotObject refuses a call even if no rule reads its arguments, unlike the other errors of [Exact].
var ErrNotObject = errors.New("the arguments must be a JSON object")

// ErrTwoViews says that a handler could read either of two different sets of arguments.
var ErrTwoViews = errors.New("the server changed the decoded arguments but not the raw ones")

// IsObject reports whether the arguments are an object, null or absent. It is the cheap part of [Exact].
func IsObject(decoded map[string]any, raw []byte) bool {
	text := bytes.TrimLeft(raw, " \t\r\n")
	return len(raw) == 0 || len(text) > 0 && (text[0] == '{' || text[0] == 'n') && (decoded != nil || jsonval.Valid(raw))
}

// Names returns the names of the arguments, sorted, without decoding their values.
func Names(decoded map[string]any, raw []byte) []string {
	var names []string
	if len(decoded) > 0 {
		names = make([]string, 0, len(decoded))
	}
	for key := range decoded {
		names = append(names, key)
	}
	if decoded == nil && jsonval.Valid(raw) {
		for key := range jsonval.Text(bytes.TrimSpace(raw)).Members() {
			names = append(names, key.Unquote())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Spell returns the arguments in one spelling, since a client may encode them anew for each round trip.
func Spell(decoded map[string]any, raw []byte) string {
	var sent any = decoded
	if len(raw) > 0 {
		var err error
		if sent, err = jsonval.Decode(raw); err != nil {
			return string(raw) // it is ambiguous, so only the same text is the same
		}
	}
	if text := string(jsonval.Encode(jsonval.Clone(sent))); text != "null" {
		return text
	}
	return "{}"
}

// Exact returns the arguments to judge, given them decoded, as text, or both.
// It restores the numbers that decoding rounded. An error says why the handler
// might act on other arguments than these, which are returned all the same.
func Exact(decoded map[string]any, raw []byte) (map[string]any, error) {
	if len(raw) == 0 || decoded != nil && jsonval.Spells(raw, decoded) {
		return decoded, nil
	}
	value, err := jsonval.DecodeReadOnly(raw)
	exact, isObject := value.(map[string]any)
	switch {
	case !isObject && (value != nil || err != nil):
		return nil, ErrNotObject
	case err != nil:
		return exact, err
	case len(decoded)+len(exact) > 0 && decoded != nil && !jsonval.Alike(jsonval.Of(decoded), jsonval.Of(exact)):
		return decoded, ErrTwoViews
	}
	return exact, nil
}
