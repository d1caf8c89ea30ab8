package detect

import (
	"regexp"
	"strings"
)

// This file finds the secrets that follow their name without = or :.

// flagValue returns the secret in --name value, or an empty span.
func flagValue(text string, dashes int) Span {
	if urlSafe.at(text, dashes-1) {
		return Span{}
	}
	nameEnd := urlSafe.end(text, dashes)
	n := nameOf(text[dashes:nameEnd])
	if n.hint == none || !strings.HasPrefix(text[nameEnd:], " ") {
		return Span{}
	}
	if quote, start := quoteAt(text, nameEnd+1); quote != "" {
		a := assignment{n, text, Span{dashes, nameEnd}, nameEnd}
		return a.quoted(start, quote)
	}
	end := wordEnd(text, nameEnd+1, "")
	if value := text[nameEnd+1 : end]; !n.hides(value) || value[0] == '-' || isExpression(value) || !isLiteral(value, atLineEnd) {
		return Span{}
	}
	return Span{nameEnd + 1, end}
}

// passwordOption matches a command up to the option that a password follows.
var passwordOption = regexp.MustCompile(`(^|[^/\w-]|bin/)((mysql|mariadb)[a-z-]* (.* )?-p|curl (.* )?-u [\w.@-]+:)$`)

// optionValue returns the secret in --name value, mysql -pvalue or curl -u user:value, or an empty span.
func optionValue(text string, dash int) Span {
	start := dash + len("-p")
	switch rest := text[dash:]; {
	case strings.HasPrefix(rest, "--"):
		return flagValue(text, dash)
	case strings.HasPrefix(rest, "-u "):
		start = index(text[:min(len(text), dash+longestLook)], dash, ":") + 1
	case !strings.HasPrefix(rest, "-p"):
		return Span{}
	}
	if !strings.HasSuffix(text[:dash], " ") || start > len(text) || !passwordOption.MatchString(lineBefore(text, start)) {
		return Span{}
	}
	if end := wordEnd(text, start, ""); nameOf("password").hides(text[start:end]) && !isPorts(text[start:end]) {
		return Span{start, end}
	}
	return Span{}
}

// isPorts knows the value of Docker's -p, as in 3306:3306.
func isPorts(value string) bool {
	host, container, ok := strings.Cut(value, ":")
	return ok && digit.fills(host+container)
}

// lineBefore returns the nearest part of the line that leads up to i.
func lineBefore(text string, i int) string {
	near := text[max(0, i-longestLook):i]
	return near[strings.LastIndexByte(near, '\n')+1:]
}

// elementText returns the secret in <name>value</name>, given the place of its closing tag, or an empty span.
func elementText(text string, closing int) Span {
	name := text[closing+len("</") : nameChar.end(text, closing+len("</"))]
	n := nameOf(name)
	if n.hint == none {
		return Span{}
	}
	open := strings.LastIndexByte(text[:closing], '<') + 1
	value, ok := strings.CutPrefix(text[open:closing], name+">")
	if !ok || !n.hides(strings.TrimSpace(value)) {
		return Span{}
	}
	return Span{closing - len(value), closing}
}

// nextWord returns the secret in "password value", given the place of "word", or an empty span.
func nextWord(text string, at int) Span {
	near := text[:min(len(text), at+longestLook)]
	start := gap.end(near, at+len("word"))
	if !followsName(text, Span{start, wordEnd(near, start, ",;)")}) {
		return Span{}
	}
	return Span{start, wordEnd(text, start, ",;)")}
}

// followsName reports whether a word looks random and stands after Bearer or a secret's name. That covers
// the forms that have no sign, such as ENV NAME value, Setenv("NAME", "value"), a table and a YAML block.
func followsName(text string, word Span) bool {
	near := text[max(0, word.Start-longestLook):word.Start]
	end := gap.start(near, len(near))
	name, between, value := near[nameChar.start(near, end):end], near[end:], text[word.Start:word.End]
	switch {
	case name != "Bearer" && nameOf(name).hint != strong, !strings.ContainsAny(between, " \t"):
		return false
	case strings.Contains(between, "\n") && (between[0] != ':' || !strings.HasSuffix(between, " ")):
		return false // Only an indented line after a colon goes on from the one before.
	}
	return looksRandom(value) && !isPlaceholder(value) && !isExpression(value) && !strings.HasSuffix(value, ":")
}
