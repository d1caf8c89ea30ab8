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
	filter := func(_, content jsonval.Text) (_, _ jsonval.Text) {
		// Clients differ on which of two such keys counts, so each is judged.
		for key, uri := range content.Members() {
			if foldKey(key) == "uri" && (uri.IsString() && denied(uri.Unquote()) || !uri.IsString() && denied(string(uri))) {
				o.edited = true
				return nil, nil
			}
		}
		return nil, content
	}
	text := rewrite(o.text, func(key, v jsonval.Text) (_, _ jsonval.Text) {
		switch {
		case foldKey(key) != "contents":
		case v.IsList():
			v = rewrite(v, filter)
		default:
			_, v = filter(nil, v)
		}
		return key, v
	})
	o.text = text
	return o
}
