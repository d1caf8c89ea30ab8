package links

import (
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// The parser is quadratic on some texts. Past these limits a text is unknown.
const (
	maxNesting      = 32 // open blocks, of which a list takes two
	maxLines        = 20_000
	maxMarkdownWork = 32 << 20 // see markdownWork
)

var (
	markdownParser   = newMarkdownParser()
	markdownRenderer = renderer.NewRenderer(renderer.WithNodeRenderers(util.Prioritized(html.NewRenderer(html.WithUnsafe()), 0)))
	tooDeep          = parser.NewContextKey()

	// CommonMark asks for these replacements, which the parser leaves out.
	asCommonMarkReads = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "\ufffd")
	quoteMarks        = regexp.MustCompile(`\n[ \t>]+`)
)

// newMarkdownParser leaves out emphasis, which makes no link and is slow on hostile text.
func newMarkdownParser() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(append(parser.DefaultBlockParsers(), util.Prioritized(depthGuard{parser.NewBlockquoteParser()}, 0))...),
		parser.WithParagraphTransformers(parser.DefaultParagraphTransformers()...),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 1),
			util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(parser.NewAutoLinkParser(), 3),
			util.Prioritized(parser.NewRawHTMLParser(), 4),
		),
	)
}

// depthGuard is asked first wherever a quote or a list may start. It opens no block,
// but skips a line that is nested too deeply.
type depthGuard struct{ parser.BlockParser }

func (depthGuard) Trigger() []byte { return []byte(">-+*" + digits) }

func (depthGuard) Open(parent ast.Node, source text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for ; parent != nil; parent = parent.Parent() {
		depth++
	}
	if depth <= maxNesting {
		return nil, parser.NoChildren
	}
	pc.Set(tooDeep, true)
	source.AdvanceToEOL()
	return ast.NewBlockquote(), parser.NoChildren
}

func (r *reader) markdown(source string) {
	if r.done() || !strings.Contains(source, "<") && !strings.Contains(source, "](") && !strings.Contains(source, "]:") {
		return
	}
	source = asCommonMarkReads.Replace(source)
	if markdownWork(source) > maxMarkdownWork || strings.Count(source, "\n") > maxLines {
		r.doubt()
	}
	if strings.Contains(source, "<") {
		// Renderers differ on what is a tag, so any may be one, also across the lines of a quote.
		if unquoted := quoteMarks.ReplaceAllString(source, "\n"); unquoted != source {
			r.html(unquoted, false)
		}
	}
	if r.destinations(source); r.done() {
		return
	}
	var page strings.Builder
	bytes, pc := []byte(source), parser.NewContext()
	document := markdownParser.Parse(text.NewReader(bytes), parser.WithContext(pc))
	if pc.Get(tooDeep) != nil || linkBytes(document) > 4*maxText || markdownRenderer.Render(&page, bytes, document) != nil {
		r.doubt()
	}
	r.html(page.String(), true)
}

// markdownWork estimates the most bytes that parsing could visit: each mark may
// start a search through its paragraph.
func markdownWork(source string) (work int64) {
	for paragraph := range strings.SplitSeq(source, "\n\n") {
		for _, mark := range []string{"[", "]", "`", "<!", "<?"} {
			work += int64(strings.Count(paragraph, mark)) * int64(len(paragraph))
		}
	}
	return work
}

// linkBytes measures the links in a node, which can repeat one long definition many times.
func linkBytes(node ast.Node) (n int) {
	switch link := node.(type) {
	case *ast.Link:
		n = len(link.Destination) + len(link.Title)
	case *ast.Image:
		n = len(link.Destination) + len(link.Title)
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		n += linkBytes(child)
	}
	return n
}

// destinations reads whatever follows "](" or "]:", wherever it stands. Renderers
// differ on what is a link: tables split code, and some read Markdown within HTML.
func (r *reader) destinations(source string) {
	for !r.done() {
		_, after, ok := strings.Cut(source, "]")
		if source = after; !ok {
			return
		}
		if !strings.HasPrefix(after, "(") && !strings.HasPrefix(after, ":") {
			continue
		}
		// The search ends with the next "]", which keeps it linear and spoils a host that it cuts.
		url := strings.TrimLeft(after[1:min(len(before(after, "]"))+1, len(after))], " \t\n>")
		switch {
		case strings.HasPrefix(url, "<"):
			url = before(url[1:], ">\n")
		case after[0] == '(':
			url = before(url, ") \t\n")
		default:
			url = before(url, " \t\n")
		}
		r.url(unescape(url))
	}
}
