package proxy

import "github.com/mark3labs/mcp-go/mcp"

// rootPlaces are where the params of a client's message can speak of its roots, and what the
// server gets instead. Answers are emptied too, as a client can send one unasked.
var rootPlaces = []struct {
	path []string
	with value
}{
	{[]string{"capabilities", "roots"}, nil},
	{[]string{"_meta", mcp.MetaKeyClientCapabilities, "roots"}, nil},
	{[]string{"inputResponses", "*", "roots"}, value("[]")},
}

// withoutRoots returns a client's message as that of a client which has no roots.
func withoutRoots(m *message) *message {
	if m.result != nil {
		if edited := replaced(m.result, value("[]"), "roots"); edited != nil {
			m, _ = parse(m.raw.With(edited, "result"))
		}
	}
	for key, member := range m.params.Members() {
		for _, place := range rootPlaces {
			// Looking at the member first spares a pass over large arguments.
			if !resembles(key.UnquoteBytes(), place.path[0]) || replaced(member, nil, place.path[1:]...) == nil {
				continue
			}
			if edited := replaced(m.params, place.with, place.path...); edited != nil {
				m, _ = parse(m.withParams(edited))
			}
		}
	}
	return m
}
