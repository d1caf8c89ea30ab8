package scaffold

import (
	"strings"

	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// Text returns the policy as a person would lay it out: whatever fits on a line stands on one.
func (p Policy) Text() ([]byte, error) {
	src, err := termtext.JSON(p)
	if err != nil {
		return nil, err
	}
	root, err := syntax.Parse("the policy", src)
	if err != nil {
		return nil, err
	}
	return []byte(layOut(root, 0, 0) + "\n"), nil
}

const lineWidth = 120

// layOut writes a value that is nested depth deep, after a key of keyWidth bytes.
func layOut(n syntax.Node, depth, keyWidth int) string {
	var parts []string
	opening, closing, padding := "[", "]", ""
	switch n.Kind() {
	case syntax.Map:
		opening, closing, padding = "{", "}", " "
		for _, m := range n.Members() {
			key := string(m.Key.JSON()) + ": "
			parts = append(parts, key+layOut(m.Value, depth+1, len(key)))
		}
	case syntax.List:
		for _, element := range n.Elements() {
			parts = append(parts, layOut(element, depth+1, 0))
		}
	default:
		return string(n.JSON())
	}
	if len(parts) == 0 {
		return opening + closing
	}
	indent := strings.Repeat("  ", depth)
	line := opening + padding + strings.Join(parts, ", ") + padding + closing
	// At the top, each tool gets a line of its own.
	ownLines := depth == 0 || depth == 1 && n.Kind() == syntax.Map && len(parts) > 1
	// A list of plain values, and a command with its options, are hard to read one word a line.
	fits := len(indent)+keyWidth+len(line) < lineWidth || depth > 1 && n.Kind() == syntax.List && !strings.Contains(line, "{") ||
		n.Kind() == syntax.Map && n.Members()[0].Name == "run" && depth > 2
	if !ownLines && fits && !strings.Contains(line, "\n") {
		return line
	}
	return opening + "\n  " + indent + strings.Join(parts, ",\n  "+indent) + "\n" + indent + closing
}
