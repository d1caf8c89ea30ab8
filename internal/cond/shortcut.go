package cond

import (
	"slices"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonval"
)

// shortcut returns a fast test for the commonest conditions, or nil. It gets a
// top-level argument as it was sent, and answers only for strings and small
// integers. Maybe leaves the answer to the general way, which a test holds it to.
func (c *Condition) shortcut() func(any) jsonval.Truth {
	if c.From != nil {
		return nil
	}
	switch c.Op {
	case "lt", "lte", "gt", "gte":
		bound := c.want.Float
		below, above := jsonval.Is(c.Op[0] == 'l'), jsonval.Is(c.Op[0] == 'g')
		return func(sent any) jsonval.Truth {
			switch n, ok := args.Whole(sent); {
			case ok && n < bound:
				return below
			case ok && n > bound:
				return above
			}
			return jsonval.Maybe
		}
	case "eq", "neq", "in", "not_in":
		listed, isList := texts(c.want), c.want.Kind == jsonval.List
		if len(listed) == 0 || len(listed) > 8 || isList != (c.Op == "in" || c.Op == "not_in") {
			return nil
		}
		wanted := c.Op == "eq" || c.Op == "in"
		return func(sent any) jsonval.Truth {
			if text, ok := sent.(string); ok {
				return jsonval.Is(slices.Contains(listed, text) == wanted)
			}
			return jsonval.Maybe
		}
	case "exists":
		present := c.missing.Not()
		return func(sent any) jsonval.Truth {
			if _, ok := sent.(string); ok {
				return present
			}
			return jsonval.Maybe
		}
	}
	return nil
}
