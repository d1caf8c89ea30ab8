package detect

import "strings"

// webhooks are URLs whose remaining path is a secret.
var webhooks = []string{
	"hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/",
	"discord.com/api/webhooks/", "discordapp.com/api/webhooks/",
}

// samples are how manuals show the place of a password.
var samples = set("user:pass user:password username:password REDACTED:REDACTED")

// findInURLs finds the password in scheme://user:password@host, and the paths of webhooks.
func findInURLs(spans []Span, text string) []Span {
	for next := index(text, 0, "://"); next < len(text); {
		start := next + len("://")
		next = index(text, start, "://")
		url := text[start:next]
		if end := strings.IndexFunc(url, func(r rune) bool { return r <= ' ' || r == '"' }); end >= 0 {
			url = url[:end]
		}
		if span := passwordIn(url); !isReference(url[span.Start:span.End]) {
			spans = append(spans, Span{start + span.Start, start + span.End})
		}
		if user := word.end(url, 0); user >= 20 && strings.HasPrefix(url[user:], "@") && looksRandom(url[:user]) {
			spans = append(spans, Span{start, start + user}) // Git takes a token for the user's name.
		}
		for _, hook := range webhooks {
			if !strings.HasPrefix(url, hook) {
				continue
			}
			if end := (urlSafe | plusOrSlash).end(url, len(hook)); end-len(hook) >= 24 {
				spans = append(spans, Span{start + len(hook), start + end})
			}
		}
	}
	return spans
}

// passwordIn returns the password of a URL that is given without its scheme, or an empty span.
func passwordIn(url string) Span {
	authority := url
	if end := strings.IndexAny(url, "/?#"); end >= 0 {
		authority = url[:end]
	}
	colon := strings.IndexByte(authority, ':')
	if colon < 0 || url[0] == '[' {
		return Span{}
	}
	at := strings.LastIndexByte(authority, '@')
	if port := authority[colon+1:]; at < 0 && digit.end(port, 0) < len(port) && !strings.ContainsAny(port, "${<%") {
		// What follows the colon is no port, so it is a password with a slash that nobody escaped.
		at = strings.IndexByte(url, '@')
	}
	if at < colon || samples[url[:at]] || strings.HasPrefix(url[at:], "@sha256:") { // The last is an image, with a tag and a digest.
		return Span{}
	}
	return Span{colon + 1, at}
}

// findPrivateKeys finds the lines of a private key that follow its BEGIN line or
// precede its END line, with that line. So either half of a key is found by itself,
// and code that only names the two lines is not.
func findPrivateKeys(spans []Span, text string) []Span {
	var previous Span
	for open := false; previous.End < len(text); {
		marker, begins := nextArmour(text, previous.End)
		ends := !begins && marker.Start < marker.End
		for from := previous.End; (open || ends) && from < marker.Start; {
			lines := keyLines(text[:marker.Start], from, open && from == previous.End, ends)
			from = lines.End
			follows, precedes := open && lines.Start-previous.End <= longestGap, ends && marker.Start-lines.End <= longestGap
			if lines.Start == lines.End || !follows && !precedes {
				continue
			}
			if follows {
				lines.Start = previous.Start
			}
			if precedes {
				lines.End = marker.End
			}
			spans = append(spans, lines)
		}
		previous, open = marker, begins
	}
	return spans
}

// nextArmour returns the next BEGIN or END line of a private key, or an empty span at the end of text.
func nextArmour(text string, from int) (_ Span, begins bool) {
	const label, dashes = "PRIVATE KEY", "-----"
	for i := index(text, from, label); i < len(text); i = index(text, i+1, label) {
		near := max(from, i-32)
		start := near + strings.LastIndex(text[near:i], dashes)
		after, closed := strings.CutPrefix(strings.TrimPrefix(text[i+len(label):], " BLOCK"), dashes)
		if start < near || !closed {
			continue
		}
		if begins = strings.HasPrefix(text[start:], dashes+"BEGIN "); begins || strings.HasPrefix(text[start:], dashes+"END ") {
			return Span{start, len(text) - len(after)}, begins
		}
	}
	return Span{len(text), len(text)}, false
}

// longestGap is how much may stand between two lines of a key: headers, quotes, or a file's name and a line number.
const longestGap = 200

// keyLines returns the next group of lines in base64, or an empty span at the end of text. A short line
// counts only directly after another or after a BEGIN line at from, or before an END line that follows text.
func keyLines(text string, from int, afterBegin, beforeEnd bool) Span {
	lines := Span{len(text), from}
	for i := from; i < len(text) && (lines.Start == len(text) || i-lines.End <= longestGap); i++ {
		end := base64.end(text, i)
		run := text[i:end]
		isLong := len(run) >= 40 && upper.within(run) && lower.within(run) || len(run) >= 16 && looksRandom(run)
		isNext := (afterBegin || lines.Start < len(text)) && i-lines.End <= len("\r\n") || beforeEnd && len(text)-end <= len("\r\n")
		if isLong || isNext && run != "" && i > 0 && text[i-1] == '\n' && endsLine(text, end) {
			lines = Span{min(lines.Start, i), end}
		}
		i = end
	}
	return Span{lines.Start, max(lines.Start, lines.End)}
}
