// Package prompt words the question that asks a person to approve a call.
//
// An agent writes the arguments, and may try to make them read as part of the
// question. So each is one line of JSON, with everything invisible escaped.
package prompt

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// Bounds on what is shown, in bytes.
const (
	// MaxArguments bounds the JSON of the arguments. They are never cut, since a yes covers them all.
	MaxArguments = 256 << 10
	maxReason    = 600
)

// A Call is what a person is asked about.
type Call struct {
	Target, Name string         // Target is empty for a tool
	Sent         map[string]any // the arguments that the agent wrote
	Defaults     map[string]any // those that the guard adds, by JSON Pointer
}

var wishes = map[string]string{"": "call the tool", "resource": "read the resource", "prompt": "get the prompt", "method": "use the method"}

// Text returns the question, unless the call is too large to show.
func Text(call Call, reason string) (text string, fits bool) {
	if len(call.Name)+len(jsonval.Encode(call.Sent))+len(jsonval.Encode(call.Defaults)) > MaxArguments {
		return "", false
	}
	var b strings.Builder
	fmt.Fprintf(&b, "An agent wants to %s %s. Do you approve?\n", wishes[call.Target], quote(call.Name))
	if reason != "" {
		// A reason from Rego may hold the agent's text too.
		fmt.Fprintf(&b, "Reason for asking: %s\n", cut(quote(reason), maxReason))
	}
	if len(call.Sent) == 0 {
		b.WriteString("The call has no arguments.")
	} else {
		list(&b, "Arguments, as the agent wrote them:", call.Sent)
	}
	if len(call.Defaults) > 0 {
		byName := map[string]any{}
		for pointer, value := range call.Defaults {
			byName[strings.Join(jsonval.SplitPointer(pointer), ".")] = value
		}
		b.WriteString("\n")
		list(&b, "Defaults from the tool's schema, which the agent did not write:", byName)
	}
	return b.String(), true
}

func list(b *strings.Builder, heading string, args map[string]any) {
	b.WriteString(heading)
	for _, name := range slices.Sorted(maps.Keys(args)) {
		b.WriteString("\n  " + quote(name) + ": " + quote(args[name]))
	}
}

func cut(text string, width int) string {
	if len(text) <= width {
		return text
	}
	shown := strings.ToValidUTF8(text[:width], "")
	return fmt.Sprintf("%s [cut: %d more bytes not shown]", shown, len(text)-len(shown))
}

func quote(v any) string {
	var b strings.Builder
	for _, r := range string(jsonval.Encode(v)) {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}
