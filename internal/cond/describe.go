package cond

import (
	"strings"

	"github.com/callgate/callgate/internal/jsonval"
)

var phrases = map[string]string{
	"eq":       "is",
	"neq":      "is not",
	"lt":       "is less than",
	"lte":      "is at most",
	"gt":       "is greater than",
	"gte":      "is at least",
	"in":       "is one of",
	"not_in":   "is not one of",
	"regex":    "matches",
	"contains": "contains",
	"under":    "is a path under",
	"host_in":  "is an http(s) URL on",
	"max_size": "has a size of at most",
}

// String says what the condition tests. It is built from the policy alone, so
// it never repeats an argument's value.
func (c *Condition) String() string {
	switch {
	case c.Op == "exists" && c.want.Float != 0:
		return c.Path.Text + " is given"
	case c.Op == "exists":
		return c.Path.Text + " is not given"
	case c.From != nil:
		return c.Path.Text + " " + phrases[c.Op] + " " + c.From.Text
	}
	const most = 200
	value := string(jsonval.Encode(c.Value))
	if len(value) > most {
		value = strings.ToValidUTF8(value[:most], "") + "..."
	}
	return c.Path.Text + " " + phrases[c.Op] + " " + value
}
