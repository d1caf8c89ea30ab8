package links

import (
	"regexp"
	"strings"

	"golang.org/x/net/html"
)

// maxRereading bounds the bytes that are tokenized again because tags overlap.
const maxRereading = 4 << 20

var (
	// CSS has escapes and URLs of its own. It is not read, so any that could load something is doubtful.
	cssLoads = regexp.MustCompile(`(?i)\\|url\([^#]|@import|image-set\(|src\(`)
	// A style sheet within SVG may also hold tags and character references.
	styleSheet = regexp.MustCompile(`(?i)^[^<&]*($|</style[>\s])`)

	activeURL = regexp.MustCompile(`(?i)^(javascript:|vbscript:|data:[^,]*,)`)
	imageURL  = regexp.MustCompile(`(?i)^data:image/(png|jpeg|gif|webp)[;,]`)
)

// html reads every tag in a text. Whether a tag counts within a comment, a <textarea>
// or another tag's quotes depends on the page around it and on sanitizers, so all do.
//
// A script could lead anywhere, but is doubtful only if the text is rendered Markdown,
// where one that is merely quoted as code is no longer a tag.
func (r *reader) html(text string, rendered bool) {
	if r.done() || !strings.Contains(text, "<") {
		return
	}
	text += `"'>` // The page around the text would close a tag that is left open.
	tokens, offset, reread := html.NewTokenizer(strings.NewReader(text)), 0, 0
	for !r.done() {
		kind := tokens.Next()
		start, end := offset, offset+len(tokens.Raw())
		if start == end {
			return
		}
		offset = end
		if kind == html.StartTagToken || kind == html.SelfClosingTagToken {
			r.tag(tokens.Token(), text[end:], rendered)
			tokens.NextIsNotRawText()
		}
		if inner := strings.Index(text[start+1:end], "<"); inner >= 0 && kind != html.TextToken {
			offset = start + 1 + inner
			tokens = html.NewTokenizer(strings.NewReader(text[offset:]))
			const setup = 1 << 10 // what a new tokenizer costs, as bytes read
			if reread += end - offset + setup; reread > maxRereading {
				r.doubt()
			}
		}
	}
}

func (r *reader) tag(tag html.Token, rest string, rendered bool) {
	if tag.Data == "script" && rendered {
		r.doubt()
	}
	if tag.Data == "style" {
		if css := styleSheet.FindString(rest); css == "" || cssLoads.MatchString(css) {
			r.doubt()
		}
	}
	for _, attr := range tag.Attr {
		switch name, value := attr.Key, attr.Val; {
		case value == "", name == "alt", name == "title":
		case name == "srcdoc",
			name == "http-equiv" && !isOneOf(value, "content-type", "x-ua-compatible"),
			strings.HasPrefix(name, "on") && rendered,
			(name == "style" || strings.Contains(value, "(")) && cssLoads.MatchString(value):
			r.doubt()
		case isOneOf(name, "srcset", "imagesrcset", "ping", "values"):
			for field := range strings.FieldsFuncSeq(value, func(c rune) bool { return strings.ContainsRune(" \t\n\f\r", c) }) {
				r.target(strings.Trim(field, ","))
				for part := range strings.FieldsFuncSeq(field, func(c rune) bool { return c == ',' || c == ';' }) {
					r.url(part)
				}
			}
		default:
			r.target(value)
		}
	}
}

// target reads a URL in markup, where it may also hold a script or a whole page.
func (r *reader) target(url string) {
	if url = asBrowsersRead(url); activeURL.MatchString(url) && !imageURL.MatchString(url) {
		r.doubt()
	}
	r.url(url)
}
