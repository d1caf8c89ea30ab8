package proxy

import "github.com/mark3labs/mcp-go/mcp"

// rootPlaces are where a client's message can speak of its roots, and what the
// server gets instead. Answers are emptied too, as a client can send one unasked.
var rootPlaces = []struct {
	path []string
	with value
}{
	{[]string{"params", "capabilities", "roots"}, nil},
	{[]string{"params", "_meta", mcp.MetaKeyClientCapabilities, "roots"}, nil},
	{[]string{"params", "inputResponses", "*", "roots"}, value("[]")},
	{[]string{"result", "roots"}, value("[]")},
}

// withoutRoots returns a client's message as that of a client which has no roots.
func withoutRoots(m *message) *message {
	for _, place := range rootPlaces {
		if edited := replaced(m.raw, place.with, place.path...); edited != nil {
			m, _ = parse(edited)
		}
	}
	return m
}
