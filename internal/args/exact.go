package args

import (
	"errors"

	"github.com/callgate/callgate/internal/jsonval"
)

// ErrNotObject is the one flaw that refuses a call even when no rule reads its arguments.
var ErrNotObject = errors.New("the arguments must be a JSON object")

// ErrTwoViews says that a handler could read either of two different sets of arguments.
var ErrTwoViews = errors.New("the server changed the decoded arguments but not the raw ones")

// Exact returns the arguments to judge, given them decoded, as text, or both.
// It restores the numbers that decoding rounded. The error is a flaw that
// leaves open what the handler would act on; the arguments come with it.
func Exact(decoded map[string]any, raw []byte) (map[string]any, error) {
	if len(raw) == 0 || decoded != nil && jsonval.Spells(raw, decoded) {
		return decoded, nil
	}
	value, err := jsonval.Decode(raw)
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
