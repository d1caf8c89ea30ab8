package detect

import "strings"

// These bound what is read around each sign, which keeps the search linear.
const longestName, longestLook = 96, 96

// findNamed finds the values that are given to a secret's name: NAME=value, name: value,
// "name": "value" and their like, --name value, <name>value</name>, and password value.
func findNamed(spans []Span, text string) []Span {
	for _, form := range []struct {
		sign  string
		value func(text string, sign int) Span
	}{{"=", assigned}, {":", assigned}, {"-", optionValue}, {"</", elementText}, {"word", nextWord}, {"WORD", nextWord}} {
		for i := index(text, 0, form.sign); i < len(text); i = index(text, i+1, form.sign) {
			if value := form.value(text, i); value.Start < value.End {
				spans = append(spans, value)
				// After a stray quote, the value may end with the next variable's sign.
				i = max(i, len(strings.TrimRight(text[:value.End], " \t"))-2)
			}
		}
	}
	return spans
}

// An assignment is a secret's name, and the sign after it.
type assignment struct {
	Name
	text string
	name Span
	sign int
}

// assigned returns the secret after the = or : at sign, or an empty span.
func assigned(text string, sign int) Span {
	a := assignment{text: text, name: nameBefore(text, sign), sign: sign}
	a.Name = a.fullName()
	if a.hint == none {
		return Span{}
	}
	start := sign + 1
	switch rest := text[sign:]; {
	case strings.HasPrefix(rest, "=="), strings.HasPrefix(rest, "::"), strings.HasPrefix(rest, "://"):
		return Span{}
	case rest[0] == ':' && alnum.at(rest, 1) && strings.HasSuffix(text[:a.name.Start], ":"): // a field of an ARN
		return Span{}
	case strings.HasSuffix(text[:sign], "/etc/passwd"), // as grep names that file
		rest[0] == ':' && strings.HasSuffix(text[:a.name.Start], "::"): // a type, such as AWS::ApiGateway::ApiKey
		return Span{}
	case strings.HasPrefix(rest, ":="), strings.HasPrefix(rest, "=>"):
		start++
	case strings.HasPrefix(rest, ":** "): // bold, in Markdown
		start += len("**")
	}
	start = skipBlanks(text, start)
	if end := word.end(text, start); text[sign] == ':' && end > start && strings.HasPrefix(text[end:], " = ") {
		start = end + len(" = ") // It declares a type first.
	}
	if quote, at := quoteAt(text, start); quote != "" && (quote != "`" || !strings.HasSuffix(text[:a.name.Start], "`")) {
		return a.quoted(at, quote)
	}
	if text[sign] == ':' && strings.EqualFold(text[max(0, a.name.End-len("cookie")):a.name.End], "cookie") {
		return cookies(text, start)
	}
	return a.unquoted(start)
}

// fullName judges the name, with the word before it where it says too little by itself.
func (a *assignment) fullName() Name {
	name, before := a.text[a.name.Start:a.name.End], a.text[max(0, a.name.Start-longestLook):a.name.Start]
	switch {
	case name == "value": // Kubernetes has "name: DB_PASSWORD" on the line before, and .NET has key="ApiKey".
		at := nameBefore(before, len(strings.TrimRight(before, " \t\r\n\"',+-")))
		if label := strings.TrimRight(before[:at.Start], ` "':=`); strings.HasSuffix(label, "name") || strings.HasSuffix(label, "key") {
			return nameOf(before[at.Start:at.End])
		}
	case (name == "key" || name == "Key") && a.text[a.sign] == ':' && strings.HasSuffix(before, " "): // as in "API key: …"
		if n := nameOf(a.text[a.name.Start-len(before)+letter.start(before, len(before)-1) : a.name.End]); n.hint == strong {
			n.hint = weak // It is prose.
			return n
		}
	}
	return nameOf(name)
}

// nameBefore returns the name that stands before a sign, perhaps in quotes or brackets.
func nameBefore(text string, sign int) Span {
	end := closer.start(text, sign)
	start := nameChar.start(text, end)
	if start > 0 && start < end && text[start-1] == '\\' {
		start++ // That letter belongs to an escape.
	}
	return Span{start, end}
}

// quoteAt returns the quote that opens a string at i, with its backslash if it is escaped, and where the string's text starts.
func quoteAt(text string, i int) (quote string, start int) {
	if i < len(text) && strings.IndexByte("bru", text[i]) >= 0 { // Python's prefixes
		i++
	}
	for _, quote := range [...]string{`"`, `'`, `\"`, "`"} {
		if strings.HasPrefix(text[i:], quote) {
			return quote, i + len(quote)
		}
	}
	return "", 0
}

// isVariable reports whether a is written as in an environment: NAME=, and the value directly at start.
func (a *assignment) isVariable(start int) bool {
	return a.upper && a.text[a.sign] == '=' && a.name.End == a.sign && start == a.sign+1
}

// quoted returns the secret that runs to the closing quote, or without one to the end of the line.
func (a *assignment) quoted(start int, quote string) Span {
	text, variable := a.text, a.isVariable(start-len(quote))
	if strings.Count(lineBefore(text, a.sign), quote)%2 == 1 && !alnum.at(text, start) || strings.HasSuffix(text[:a.name.Start], "? "+quote) {
		return Span{} // The quote closes a string such as "password=", or the colon parts two choices.
	}
	end := start
	for ; end < len(text) && !strings.HasPrefix(text[end:], quote) && (variable || text[end] != '\n'); end++ {
		if text[end] == '\\' && quote != "'" {
			end++
		}
	}
	if end >= len(text) {
		end = index(text, start, "\n")
	}
	if value := text[start:end]; !a.hides(value) && (!variable || a.hint == weak || isPlaceholder(value)) {
		return Span{}
	}
	return Span{start + a.schemeEnd(text[start:end]), end}
}

// unquoted returns the word at start if it is a secret, and not code or prose.
func (a *assignment) unquoted(start int) Span {
	variable, scheme := a.isVariable(start), a.schemeEnd(a.text[start:])
	stops, at := a.place(start + scheme)
	start += scheme
	end := wordEnd(a.text[:min(len(a.text), start+longestLook)], start, stops)
	switch value := a.text[start:end]; {
	case isPlaceholder(value) || isExpression(value):
		return Span{}
	case variable && a.hint == strong:
		return Span{start, a.phraseEnd(wordEnd(a.text, end, stops))}
	case variable && len(value) >= 6 && digit.within(value) && letter.within(value) && !underscore.within(value):
	case scheme > 0 && a.hint == strong && base64.fills(value) && a.hides(value):
	case a.upper && a.hint == strong && at == inSetting && word.fills(value) && !upper.within(value): // as in a compose file
	case !a.hides(value) || !isLiteral(value, at):
		return Span{}
	}
	return Span{start, wordEnd(a.text, end, stops)}
}

// A place says how sure it is that an unquoted value is not part of some code.
type place uint8

const (
	inLine    place = iota // more follows it
	atLineEnd              // as in an INI file, but also in Python
	inSetting              // as in "password: abc", --password=abc and ;Password=abc;
)

// place returns the characters beside white space that end the value at start, and where it stands.
func (a *assignment) place(start int) (stops string, _ place) {
	near := a.text[:min(len(a.text), start+longestLook)]
	end, tight := wordEnd(near, start, ""), a.text[a.sign] == '=' && start == a.sign+1
	before := strings.TrimSuffix(a.text[:a.name.Start], " ")
	_, next, _ := strings.Cut(near[start:end], ";")
	switch rest := near[skipBlanks(near, end):]; {
	case tight && (strings.HasSuffix(before, "?") || strings.HasSuffix(before, "&")) && len(before) == a.name.Start:
		return "&", inSetting
	case a.isVariable(start) && !strings.HasSuffix(before, ";"), tight && hyphen.at(a.text, a.name.Start):
		return "", inSetting
	case tight && (strings.HasSuffix(before, ";") || strings.Contains(next, "=")):
		return ";", inSetting
	case !endsLine(rest, 0) && rest[0] != '#' || end == start || strings.IndexByte(",;:)}", near[end-1]) >= 0:
		return ",;&)}]<", inLine
	case tight && !strings.HasSuffix(before, " "), a.hint == strong && strings.HasPrefix(a.text[a.sign:], ": "):
		return "", inSetting
	}
	return "", atLineEnd
}

// isExpression reports whether an unquoted value is plainly code: a call, an index, or a field that holds a secret.
func isExpression(value string) bool {
	value = strings.TrimLeft(value, "&*!-+@$")
	end := (word | dot | dollar).end(value, 0)
	head, rest := value[:end], value[end:]
	if dot.within(head) && nameOf(head).hint != none || strings.HasPrefix(value, `f"`) || strings.HasPrefix(value, "f'") {
		return true
	}
	for _, operator := range [...]string{"(", "[", "{", "<", "->", "::", "?.", "||", "&&", "=>"} {
		if strings.HasPrefix(rest, operator) {
			closing := strings.IndexAny(rest, `)]"',`)
			runsOn := closing > 0 && rest[closing] == ')' && alnum.at(rest, closing+1) // no code has a letter after )
			if end == 0 && alnum.fills(strings.Trim(rest, "([{<>}])")) {
				return !looksRandom(rest)
			}
			return dot.within(head) || !runsOn && !looksRandom(head) && (!digit.within(head) || len(rest) == 1 || closing > 0)
		}
	}
	return false
}

// isLiteral tells an unquoted secret from a number, or the name of a variable or a type.
func isLiteral(value string, at place) bool {
	isName := (word | dot).fills(value) && !digit.at(value, 0)
	switch {
	case strings.HasPrefix(strings.TrimPrefix(value, "-"), "0x") && len(value) <= len("-0x")+16:
		return false
	case looksRandom(value) && (at != inLine || !strings.ContainsAny(value, "?:|")):
		return true
	case isName && at == inSetting:
		return digit.within(value) || lower.fills(value[1:])
	case isName && lower.fills(value):
		return len(value) >= 16
	case isName:
		return len(value) >= 6 && digit.within(value) && alnum.fills(value) && nameOf(value).hint == none && !strings.Contains(strings.ToLower(value), "int")
	case at == inSetting:
		return digit.within(value) || alnum.at(value, 0) && !strings.ContainsAny(value, "()[]{}|.,=")
	}
	return len(value) >= 6 && letter.within(value) && digit.within(value) && (at == atLineEnd || (nameChar | base64).fills(value))
}

// cookies returns what follows "Cookie:" at start, if any of it looks random.
func cookies(text string, start int) Span {
	end, random := start, false
	for more := true; more; more = strings.HasSuffix(text[:end], ";") && strings.HasPrefix(text[end:], " ") {
		first := skipBlanks(text, end)
		end = wordEnd(text, first, ":")
		_, value, _ := strings.Cut(text[first:end], "=")
		random = random || looksRandom(value)
	}
	if !random {
		return Span{}
	}
	return Span{start, end}
}

// phraseEnd returns the end of the line if a password goes on in plain words, since env does not quote it.
func (a *assignment) phraseEnd(end int) int {
	rest := end
	for a.password && strings.HasPrefix(a.text[rest:], " ") && alnum.at(a.text, rest+1) {
		rest = nameChar.end(a.text, rest+1)
	}
	if endsLine(a.text, rest) {
		return rest
	}
	return end
}

// wordEnd returns the offset of the next white space or one of stops, or of a quote that closes the text around the word.
func wordEnd(text string, i int, stops string) int {
	for (nameChar|base64).at(text, i) || i < len(text) && text[i] > ' ' && !isClosingQuote(text, i) && strings.IndexByte(stops, text[i]) < 0 {
		i++
	}
	return i
}

// isClosingQuote tells a quote that ends a string from one within a password, by what follows it.
func isClosingQuote(text string, i int) bool {
	return strings.IndexByte("\"'`", text[i]) >= 0 && (i+1 == len(text) || text[i+1] <= ' ' || strings.IndexByte(`,;:.)]}>\`, text[i+1]) >= 0)
}

func skipBlanks(text string, i int) int { return len(text) - len(strings.TrimLeft(text[i:], " \t")) }

func endsLine(text string, i int) bool {
	i = skipBlanks(text, i)
	return i == len(text) || text[i] < ' '
}
