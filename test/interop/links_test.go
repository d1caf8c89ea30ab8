package interop

import (
	"bytes"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/links"
	"github.com/callgate/callgate/internal/test/testenv"
)

var (
	linkSeed  = flag.Uint64("link-seed", 1, "seed of the texts that links_in is compared on")
	linkTexts = flag.Int("link-texts", 3000, "how many admitted texts links_in is compared on")
)

// linkText puts a URL into markup, and then disguises it with a few insertions.
func linkText(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	noise := func() string {
		return pick(" ", "\t", "\n", "\r", "\f", "\x00", "\x01", "\n\n", "\n> ", "\n  ", "\u00a0", "\u2003", "\u2028", "\u200b", "\u00ad", "\ufeff", "。", "．", "）", "—", "｜", "＠", "／", "を",
			"@", ":", "/", `\`, ".", "..", "-", "_", "*", "~~", "`", "|", "?", "#", "%", "%2e", "%7C", "=", "+", ",", ";", "!", "(", ")", "[", "]", "<", ">", `"`, "'", "a", "1",
			"&#9;", "&#10", "&Tab;", "&sol;", "&#47;", "&bsol;", "&period;", "&commat;", "&colon;", "&amp;", "&nbsp;", "&", "<b>", "<!--", "-->")
	}
	host := func() string {
		return pick("example.com", "example.com", "docs.example.com", "outsider.com", "key.outsider.py", "outsider%2ecom", "outsider", "2130706433", "outsider。com")
	}
	url := pick("https://", "https://", "//", "//", "", "www.", "http:", "ftp:", `/\`, "me@", "&#47;&#47;", `https\://`) + host()
	if random.IntN(2) == 0 {
		url += pick(noise(), noise(), ".") + pick("", "", ".", "@", "a.", "_a.") + host()
	}
	url += pick("", "", "/", "/a", ":80", "?a", "/"+noise()+host())
	text := strings.Replace(pick("U", "see U now", "(U)", "_U_", "![](U)", "[a](<U>)", "[a](\nU 'b')", "![a]\n\n[a]: U", "![a]\n\n[a]:\n<U>", "<U>",
		`<img src="U">`, "<img src='U'>", "<img\nsrc=U>", `<a href = "U">a</a>`), "U", url, 1)
	for range random.IntN(4) {
		runes := []rune(text)
		at := random.IntN(len(runes) + 1)
		text = string(runes[:at]) + noise() + string(runes[at:])
	}
	for range random.IntN(3) {
		if random.IntN(4) == 0 {
			text = "> " + strings.ReplaceAll(text, "\n", "\n> ")
		} else {
			text = strings.Replace(pick("- T", "# T", "`T`", "```\nT", "    T", "<div>\nT", "<svg><style>T", "<!--T", "<noscript>T", `<xmp><a title="</xmp>T">`,
				"a|b\n-|-\n`|T`", "[T](a)", "a T", "T\n\n<b title='a'>"), "T", text, 1)
		}
	}
	return text
}

// fileName matches the hosts that links_in takes for the name of a file, as the manual says.
var fileName = regexp.MustCompile(`^[^.]+\.(py|pl|ac|am)$`)

func TestAdmittedTextLeadsToNoOtherHost(t *testing.T) {
	testenv.NPMFile(t, ".", "markdown-it")
	listed, err := links.NewHosts("links_in", []string{"example.com", "*.example.com"})
	if err != nil {
		t.Fatal(err)
	}
	// The first texts show that each of the other parsers does find a host.
	controls := []string{"https://\toutsider.com", "a <img src=//outsider.com>", "![](//outsider%2ecom)", "see outsider.com"}
	texts := slices.Clone(controls)
	for random := rand.New(rand.NewPCG(*linkSeed, 0)); len(texts) < *linkTexts; {
		if text := linkText(random); listed.JudgeText(text) == jsonval.True {
			texts = append(texts, text)
		}
	}
	input, err := json.Marshal(texts)
	if err != nil {
		t.Fatal(err)
	}
	cmd := node(t, "--input-type=module", "--eval", testenv.Transpile(t, ".", "links.ts"))
	cmd.Stdin = bytes.NewReader(input)
	var found [][]string
	if err := json.Unmarshal(output(t, cmd), &found); err != nil || len(found) != len(texts) {
		t.Fatalf("%d answers for %d texts: %v", len(found), len(texts), err)
	}
	for i, hosts := range found {
		others := slices.DeleteFunc(hosts, func(host string) bool {
			return host == "example.com" || strings.HasSuffix(host, ".example.com") || fileName.MatchString(host)
		})
		if isControl := i < len(controls); isControl != (len(others) > 0) {
			t.Errorf("%+q leads to %q", texts[i], others)
		}
	}
}
