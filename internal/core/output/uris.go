package output

import "github.com/callgate/callgate/internal/core/jsonval"

// URIs returns the distinct URIs of the contents that a read returned.
func (o Output) URIs() (uris []string) {
	seen := map[string]bool{}
	o.Without(func(uri string) bool {
		if !seen[uri] {
			seen[uri], uris = true, append(uris, uri)
		}
		return false
	})
	return uris
}

// Without returns the result of a read without the contents whose URI is denied.
// If it dropped any, [Output.Apply] returns the new text, even with no rules.
func (o Output) Without(denied func(uri string) bool) Output {
	allowed := func(content jsonval.Text) bool {
		// Clients differ on which of two such keys counts, so each is judged.
		for key, uri := range content.Members() {
			if foldKey(key) == "uri" && (uri.IsString() && denied(uri.Unquote()) || !uri.IsString() && denied(string(uri))) {
				o.edited = true
				return false
			}
		}
		return true
	}
	text := o.edit(func(e *editor) {
		e.filter(func(key jsonval.Text) bool {
			if foldKey(key) != "contents" {
				return true
			}
			if !e.Peek().IsList() {
				return allowed(e.Next())
			}
			e.filter(func(jsonval.Text) bool { return allowed(e.Next()) })
			return true
		})
	})
	o.text = text
	return o
}
