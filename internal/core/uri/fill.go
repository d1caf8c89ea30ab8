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
	var filled strings.Builder
	for {
		literal, rest, _ := strings.Cut(template, "{")
		expression, rest, closed := strings.Cut(rest, "}")
		if !closed {
			return filled.String() + template
		}
		name := strings.TrimLeft(expression, "+/.")
		operator := expression[:len(expression)-len(name)]
		name = strings.TrimSuffix(name, "*")
		filled.WriteString(literal)
		if value := values[name]; value == "" || name == completing {
			filled.WriteString("{" + expression + "}")
		} else {
			// Slashes stay, since a server that completes puts the value into a path as it is.
			filled.WriteString(strings.TrimPrefix(operator, "+") + strings.ReplaceAll(url.PathEscape(value), "%2F", "/"))
		}
		template = rest
	}
}

// Suggested returns the URI, or the narrower template, that a completion's suggestion leads to.
func Suggested(template, completing, suggestion string) string {
	return Fill(template, map[string]string{completing: suggestion}, "")
}
