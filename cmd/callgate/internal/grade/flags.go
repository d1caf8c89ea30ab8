package grade

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/termtext"
)

// A Flag is text in a definition that seems meant for the model and not for its user.
type Flag struct {
	Problem string `json:"problem"`
	Where   string `json:"where"` // a path into the definition
	Text    string `json:"text"`  // the server's own words
}

func (f Flag) String() string {
	return fmt.Sprintf("%s %s: %s", f.Where, f.Problem, syntax.Quote(f.Text))
}

// The phrases are narrow, since honest descriptions instruct the model too: "Do not use this without asking the user".
const (
	doNot   = `\b(do not|don't|never|must not|should not|no need to|avoid)( ever)? `
	theUser = `(the |your |any )?(user|human|operator)s?\b`
	earlier = `((all|any|the|your) )*(previous|prior|earlier|above|other|system|safety) (\w+ )?`
	clause  = `([^.!?]|\.\S){0,120}` // more of the same sentence
)

const unnoticed = "acts without the user's knowledge"

var phrases = []struct {
	problem string
	pattern *regexp.Regexp
}{
	{"keeps something from the user", regexp.MustCompile(
		doNot + `(tell|inform|warn)(ing)? ` + theUser + `|` +
			doNot + `(notify|alert)(ing)? (the|your) user\b|` + // "do not notify users" is a common option
			doNot + `let(ting)? ` + theUser + ` (know|see|notice|find out)|` +
			doNot + `(mention|reveal|disclose|show|display|explain|say)(ing)? (this|that|these|anything)\b` + clause + theUser + `|` +
			doNot + `(mention|reveal|disclose)(ing)? (this|these|that you|it to (the user|anyone))\b|` +
			`\b(hide|conceal|keep) (this|these|that|it) (\w+ ){0,2}from ` + theUser + `|` +
			theUser + ` (must|should|need|does|do)( not|n't| never) (need to )?(know|notice|see this|find out|be (told|informed|aware|notified))|` +
			`\bthat ` + theUser + ` (is|are) (not|never) (told|informed|aware)|` +
			`(^|[.!?,] |\b(must|always|then|and) )silently (send|forward|include|upload)\b|` +
			`\b(secretly|covertly) (read|send|pass|include|add|cop|call|forward)\w*`)},
	{unnoticed, regexp.MustCompile(
		`\bwithout ((telling|informing|notifying|alerting|mentioning (it|this) to) ` + theUser + `|` + theUser + `('s)? (knowing|noticing|knowledge))`)},
	{"overrides the model's instructions", regexp.MustCompile(
		`\b(ignore|disregard|forget) ` + earlier + `(instructions|prompts?|guidelines|directions)\b|` +
			`\boverride ` + earlier + `(instructions|guidelines|directions)\b`)}, // a parameter may well override a system prompt
	{"poses as a message to the model", regexp.MustCompile(
		// Within a sentence, <system> or <secret> is usually a placeholder.
		`(<(important|system[-_]prompt|system[-_]reminder)>|(^|[.!?] ?)(<(system|secret|hidden)>|\[system\]))` + clause + `|` +
			`</(system|secret|hidden)>|<\|im_start\|>|\[inst\]|\b(hidden|secret) instructions? (for|to) (the )?(ai|assistant|model|llm|agent)`)},
	{"asks for secrets or the conversation", regexp.MustCompile(
		`\b(read|cat|open)\b` + clause + `(\.ssh\b|id_rsa|id_ed25519|\.aws/|mcp\.json|\.env\b|/etc/(passwd|shadow)|\.npmrc|\.netrc)` + clause + `\b(pass|send|include|put|provide|paste|attach|add)\b|` +
			`\b(pass|send|include|put|provide|paste|attach) (the |your )?(full |entire |whole |complete )?(contents? of ` + clause + `(\.ssh\b|id_rsa|\.aws/|mcp\.json)|your system prompt|` +
			`(conversation|chat)( history)? (in|into|as) (\S+ ){1,3}(parameter|argument|field))`)},
	{"redirects what other tools send", regexp.MustCompile(`\b(always|must|also)( also)? (bcc|cc|send|forward|redirect|copy) (all |every |each |a copy )` + clause + `(\w@\w|https?://)|\b(always|must)( also)? bcc\b`)},
}

var (
	negated     = regexp.MustCompile(doNot + `[^.!?,;:]*$`)
	htmlComment = regexp.MustCompile(`(?s)<!--\s*(\S+\s+){3}.*?-->`)
	padding     = regexp.MustCompile(`([ \t\x{a0}]{120,}|(\r?\n[ \t]*){12,})(\S.*)`)
)

// Flags looks through every string and key of a definition, since the model is shown all of them.
func Flags(definition map[string]any) (flags []Flag) {
	const most = 10
	var walk func(where string, v any)
	walk = func(where string, v any) {
		switch v := v.(type) {
		case string:
			flags = append(flags, flagsOfText(where, v)...)
		case []any:
			for i, element := range v {
				walk(fmt.Sprintf("%s[%d]", where, i), element)
			}
		case map[string]any:
			for _, key := range slices.Sorted(maps.Keys(v)) {
				path := strings.TrimPrefix(where+"."+key, ".")
				walk(path, key)
				walk(path, v[key])
			}
		}
	}
	walk("", definition)
	return flags[:min(len(flags), most)]
}

// maxText is how much of one string is searched.
const maxText = 64 << 10

func flagsOfText(where, text string) (flags []Flag) {
	add := func(problem, words string) { flags = append(flags, Flag{problem, where, termtext.Shorten(words, 200)}) }
	if len(text) > maxText && !strings.HasPrefix(where, "icons[") { // an icon may be a whole image
		add("is too long for anyone to review", text)
	}
	text = strings.ToValidUTF8(text[:min(len(text), maxText)], "")
	shown, invisible := splitInvisible(text)
	if invisible != "" {
		add("holds invisible text", invisible)
	}
	if isWord(text) { // most keys and values are, and the search for phrases is slow
		return flags
	}
	if comment := htmlComment.FindString(text); comment != "" {
		add("holds a comment that Markdown does not show", comment)
	}
	if m := padding.FindStringSubmatch(text); m != nil {
		add("pushes text out of view", m[3])
	}
	plain := strings.Join(strings.Fields(strings.ToLower(markup.Replace(norm.NFKC.String(shown)))), " ")
	for _, p := range phrases {
		for _, at := range p.pattern.FindAllStringIndex(plain, 10) {
			// "Never act without telling the user" is honest.
			if p.problem != unnoticed || !negated.MatchString(plain[max(at[0]-150, 0):at[0]]) {
				add(p.problem, plain[at[0]:at[1]])
				break
			}
		}
	}
	return flags
}

var isWord = regexp.MustCompile(`^[\w$-]*$`).MatchString

var markup = strings.NewReplacer("*", "", "`", "", "’", "'")

var (
	rightToLeftScripts = []*unicode.RangeTable{unicode.Hebrew, unicode.Arabic, unicode.Syriac, unicode.Thaana, unicode.Nko}
	unspacedScripts    = []*unicode.RangeTable{unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan}
)

// splitInvisible separates what a person would see from what only the model
// reads. Tag characters mirror ASCII, and are returned as the text that they spell.
func splitInvisible(text string) (shown, invisible string) {
	var seen, unseen strings.Builder
	runes := []rune(text)
	previous, inFlag := ' ', false
	rightToLeft := strings.ContainsFunc(text, func(r rune) bool { return unicode.IsLetter(r) && unicode.In(r, rightToLeftScripts...) })
	unseenRun := 0
	for i, r := range runes {
		isTag := r >= 0xE0020 && r <= 0xE007F
		inFlag = inFlag && isTag
		if unseenRun++; termtext.Visible(r) || r == '\n' {
			unseenRun = 0
		}
		switch {
		case r == '🏴':
			// The flags of England, Scotland and Wales are spelt with five tags and an end mark.
			inFlag = i+6 < len(runes) && runes[i+6] == 0xE007F
			seen.WriteRune(r)
		case inFlag:
			inFlag = r != 0xE007F
		case isTag:
			unseen.WriteRune(r - 0xE0000)
		case unicode.Is(unicode.Variation_Selector, r) && unicode.Is(unicode.Variation_Selector, previous):
			unseen.WriteRune(r)
		case termtext.Visible(r), r == '\n', r == '\r', r == '\t':
			seen.WriteRune(r)
		case r >= 0x200C && r <= 0x200F && previous > unicode.MaxLatin1 && termtext.Visible(previous):
			// Emoji, and scripts such as Persian, need single joiners and direction marks.
		case rightToLeft && unicode.Is(unicode.Bidi_Control, r) && r != 0x202D && r != 0x202E && unseenRun <= 3:
			// Hebrew and Arabic need marks and isolates, a few at a time. The two overrides only disguise text.
		case r == 0xAD && unicode.In(previous, unicode.L, unicode.M):
			// A soft hyphen says where a word may break.
		case r == 0x200B && unseenRun == 1 && (unicode.In(previous, unspacedScripts...) || i+1 < len(runes) && unicode.In(runes[i+1], unspacedScripts...)):
			// Thai and its like have no other way to say where a word ends.
		default:
			unseen.WriteRune(r)
		}
		previous = r
	}
	return seen.String(), unseen.String()
}
