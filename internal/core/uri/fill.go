package uri

import (
	"net/url"
	"strings"
)

// Fill expands those variables of a URI template that have a value, except the
// one that is being completed. So a completion is judged by what it is about:
// the files of one repository, and not those of any.
//
// An expression stays if it has several variables or a length, or is part of a query.
func Fill(template string, values map[string]string, completing string) string {
	return expressions.ReplaceAllStringFunc(template, func(braced string) string {
		expression := braced[1 : len(braced)-1]
		name := strings.TrimLeft(expression, "+/.")
		operator := expression[:len(expression)-len(name)]
		name = strings.TrimSuffix(name, "*")
		if values[name] == "" || name == completing {
			return braced
		}
		// Slashes stay, since a server that completes puts the value into a path as it is.
		return strings.TrimPrefix(operator, "+") + strings.ReplaceAll(url.PathEscape(values[name]), "%2F", "/")
	})
}

// Suggested returns the URI, or the narrower template, that a completion's suggestion leads to.
func Suggested(template, completing, suggestion string) string {
	return Fill(template, map[string]string{completing: suggestion}, "")
}
