package detect

import "strings"

var (
	// nonSecrets are the types, keywords and states that stand where a secret could.
	nonSecrets = set("any array auto bearer basic bool boolean buffer bytes default disabled dummy empty enabled error example expired false function hidden include inherit int integer invalid " +
		"masked missing nil no none null number object off omit on optional placeholder redacted required same-origin self set str string text this timeout todo true " +
		"uint8array undefined unknown unset value var void yes")
	// schemes stand before the credentials in an Authorization header.
	schemes = set("apikey basic bearer bot key negotiate ntlm ssws token")
)

// hides reports whether a value that is surely a literal, such as a quoted one, is a secret under this name.
func (n Name) hides(value string) bool {
	value = value[n.schemeEnd(value):]
	switch {
	case n.hint == none || isPlaceholder(value):
		return false
	case looksRandom(value):
		return true
	case n.hint == weak:
		return looksGenerated(value)
	}
	return (n.upper || len(value) >= 4) && !n.describes(value)
}

// schemeEnd returns where the credentials start in a value such as "Bearer abc", or 0.
// A vendor's own scheme is known by the random word after it.
func (n Name) schemeEnd(value string) int {
	scheme, rest, ok := strings.Cut(value[:min(len(value), longestLook)], " ")
	if ok && (letter | hyphen).fills(scheme) && (schemes[strings.ToLower(scheme)] ||
		strings.HasSuffix(onlyLetters(n.text), "authorization") && looksRandom(rest[:wordEnd(rest, 0, "")])) {
		return len(scheme) + 1
	}
	return 0
}

// isReference reports whether a value is empty, masked, or stands for another, as ${DB_PASSWORD} and {{ token }} do.
func isReference(value string) bool {
	if len(value) < 2 || strings.HasPrefix(value, Mask) {
		return value == "" || !alnum.at(value, 0)
	}
	switch first, rest, last := value[0], value[1:], value[len(value)-1]; first {
	case '$':
		return rest[0] == '{' || rest[0] == '(' || word.fills(rest) && (!lower.within(rest) || !digit.within(rest))
	case '{', '<', '[':
		return last == first+2 && !looksRandom(rest) || rest[0] == first // the closing brackets follow the opening ones by two
	case '%':
		return len(rest) == 1 || last == '%' || rest[0] == '('
	}
	return strings.Trim(value, "*xX.•…") == ""
}

// isPlaceholder reports whether a value stands where a secret could, and is none.
func isPlaceholder(value string) bool {
	if isReference(value) || !alnum.within(value) && value[0] <= '~' {
		return true
	}
	start := strings.ToLower(strings.Trim(value[:min(len(value), 16)], "*"))
	return nonSecrets[start] || strings.HasPrefix(start, "arn:") || strings.HasPrefix(start, "urn:") ||
		strings.HasPrefix(start, "your") && !digit.within(value) || strings.HasSuffix(value, "...") || isPath(value) || isVersion(value)
}

// isVersion knows a package's version, as in "registry-auth-token": "^5.0.2".
func isVersion(value string) bool {
	return (digit | dot).fills(strings.TrimLeft(value, "^~>=v")) && strings.Count(value, ".") == 2 && len(value) < 10
}

func isPath(value string) bool {
	rest := strings.TrimLeft(value, "~.")
	if i := strings.Index(value[:min(len(value), 16)], "://"); i > 0 {
		return !looksRandom(value[strings.LastIndexByte(value, '/')+1:])
	}
	return strings.HasPrefix(rest, "/") && (nameChar | plusOrSlash).fills(rest) && !looksRandom(rest)
}

// describes reports whether a value is a sentence, or the name of a field, as in ACCESS_TOKEN = "access_token".
func (n Name) describes(value string) bool {
	spaces := strings.Count(value, " ")
	switch {
	case digit.within(value) && spaces < 3:
		return false
	case spaces > 0 && upper.at(value, 0):
		return mentionsSecret(value) || spaces > 1 && strings.HasSuffix(value, ".")
	case spaces > 2 && mentionsSecret(value):
		return true
	case (upper | underscore).fills(value) && underscore.within(value) && nameOf(value).hint != none: // a variable, such as DB_PASSWORD
		return true
	}
	letters := onlyLetters(value)
	return letters != "" && strings.HasSuffix(onlyLetters(n.text), letters) ||
		!n.password && nameOf(value).hint != none && (strings.HasSuffix(letters, "key") || strings.HasSuffix(letters, "token"))
}

// onlyLetters returns the ASCII letters of a name, in lower case.
func onlyLetters(name string) string {
	return strings.Map(func(r rune) rune {
		if r |= 0x20; 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, name)
}

// looksRandom reports whether a text without spaces changes between digits, small
// letters and capitals more often than names do, or is a long hexadecimal number.
func looksRandom(text string) bool {
	text = text[:min(len(text), 256)]
	if len(text) < 8 || strings.IndexByte(text, ' ') >= 0 || strings.Count(text, `\`) > 1 { // escapes, as in a pattern
		return false
	}
	changes := 0
	for i := 1; i < len(text); i++ {
		before, after := classes[text[i-1]]&alnum, classes[text[i]]&alnum
		startsWord := after == upper && lower.at(text, i+1) && lower.at(text, i+2)
		if before != after && before != 0 && after != 0 && !startsWord && (before != upper || after != lower) {
			changes++
		}
	}
	return changes >= 4 && changes*5 >= len(text) || len(text) >= 20 && (hex|hyphen).fills(text) && changes > 0
}

// looksGenerated reports whether a value is too long for a word, or mixes letters and digits as no name does.
func looksGenerated(value string) bool {
	digits := 0
	for i := range len(value) {
		if digit.at(value, i) {
			digits++
		}
	}
	return len(value) >= 24 && lower.fills(value) || len(value) >= 12 && digits >= 2 && letter.within(value) && (base64|hyphen).fills(value) && (digits >= 5 || (lower|digit).fills(value))
}
