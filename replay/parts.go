package replay

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
	"github.com/callgate/callgate/internal/vet/recording"
)

// Bounds in bytes. Together they keep a line below what a reader accepts.
const (
	maxPart       = 128 << 10 // the arguments, the claims, or the result
	maxString     = 2 << 10   // a name, or a string in a part that is too large
	maxDefinition = 512 << 10
)

// A keeper fills in a record with what may be kept of a call.
type keeper struct {
	*recording.Record
	scanner detect.Scanner
}

// keep returns a part as it is recorded: without secrets and card numbers, and within the bound.
// It notes in the record what that took, and returns nil for a part that cannot be kept.
func (k keeper) keep(part string, raw []byte) jsonval.Text {
	text, found := redact(raw, part == recording.PartResult, k.scanner)
	if slices.Contains(found, secrets) {
		k.Redacted = append(k.Redacted, part)
	}
	if slices.Contains(found, cards) {
		k.Cards = append(k.Cards, part)
	}
	if text != nil && len(text) <= maxPart {
		return text
	}
	k.Cut = append(k.Cut, part)
	return shortenStrings(text)
}

const secrets, cards = "secrets", "cards"

var private = output.Rules{{Name: secrets, Detect: detect.Secrets}, {Name: cards, Detect: detect.Cards}}

// redact also returns the names of the detectors that found something.
// It returns nil if the text is not JSON, or could not be searched.
func redact(raw []byte, isResult bool, scanner detect.Scanner) (_ jsonval.Text, found []string) {
	var compact bytes.Buffer
	if json.Compact(&compact, raw) != nil {
		return nil, nil
	}
	// The redactor takes results, so any other part is wrapped as the structured content of one.
	before, after := `{"structuredContent":`, `}`
	if isResult {
		before, after = "", ""
	}
	changed, changes, fault := output.Parse(output.Tool, before+compact.String()+after, false).Apply(private, scanner, nil)
	switch {
	case fault != nil:
		return nil, nil
	case changed == "":
		return compact.Bytes(), nil
	}
	return jsonval.Text(changed[len(before) : len(changed)-len(after)]), changes.Rules
}

// These have the form of a secret and of a card's number, so that a rule which looks for one finds one where one was.
var secretStandIn, cardStandIn = "ghp_" + strings.Repeat("aB3dE6gH9", 4), "4242 4242 4242 4242"

// restore returns a recorded part with a stand-in for each thing that the recorder took out.
func restore(r *recording.Record, part string, text []byte) []byte {
	var standIns []string
	if slices.Contains(r.Redacted, part) {
		standIns = append(standIns, secretStandIn)
	}
	if slices.Contains(r.Cards, part) {
		standIns = append(standIns, cardStandIn)
	}
	if standIns == nil {
		return text
	}
	return bytes.ReplaceAll(text, []byte(detect.Mask), []byte(strings.Join(standIns, " ")))
}

// resultRules says what a call's redactions and size bounds do, in words that hold under any
// policy, and which of them changed its result. A pattern may hold a secret, so it is hashed.
func resultRules(e *callgate.Event) (all, changedBy []string) {
	for _, rule := range eval.OutputRules(e.Effects) {
		var does []string
		switch {
		case rule.Regex != nil:
			does = append(does, "regex "+hash([]byte(rule.Regex.String())))
		case rule.Path != nil:
			does = append(does, "path "+hash([]byte(rule.Path.Text)))
		case rule.MaxSize > 0:
			does = append(does, "max_size "+strconv.Itoa(rule.MaxSize))
		}
		for _, detector := range private {
			if rule.Detect&detector.Detect != 0 {
				does = append(does, detector.Name)
			}
		}
		if all = append(all, does...); slices.Contains(e.ChangedBy, rule.Name) {
			changedBy = append(changedBy, does...)
		}
	}
	return all, changedBy
}

// shortenStrings keeps the shape of a value, so that rules on its other members can
// still be tried. It returns nil if the value is too large even so.
func shortenStrings(text jsonval.Text) (short jsonval.Text) {
	for len(text) > 0 {
		token := text[:1]
		if text.IsString() {
			token = text[:stringEnd(text)]
		}
		text = text[len(token):]
		if len(token) > maxString {
			token = jsonval.Encode(shortName(token.Unquote()))
		}
		short = append(short, token...)
		if len(short) > maxPart {
			return nil
		}
	}
	return short
}

// stringEnd returns the length of the JSON string with which text starts.
func stringEnd(text []byte) int {
	end := 1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return end + 1
}

// shortName bounds a text. A hash of the whole keeps different texts different.
func shortName(text string) string {
	if len(text) <= maxString {
		return text
	}
	return strings.ToValidUTF8(text[:maxString], "") + "…" + hash([]byte(text))
}

func hash(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}
