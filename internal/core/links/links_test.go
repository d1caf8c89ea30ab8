package links

import (
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
)

func listed(t testing.TB) Hosts {
	t.Helper()
	hosts, err := NewHosts("links_in", []string{"Example.com.", "*.example.com", "::1", "bücher.example", "strasse.example"})
	if err != nil {
		t.Fatal(err)
	}
	return hosts
}

func TestJudgeURL(t *testing.T) {
	for want, urls := range map[jsonval.Truth][]string{
		jsonval.True:  {"HTTPS://example.com.:443?to=a@b", "http://[0::1]:80/", "https://BÜCHER.example/x", "https://xn--bcher-kva.example", "https://ü.example.com"},
		jsonval.False: {"https://example.net#.example.com", "https://bucher.example", "https://ex\u0430mple.com", "http://2130706433"},
		jsonval.Maybe: {
			"example.com/a", "ftp://example.com", "https://example.com:1@example.net", `https://example.com\@example.net`, "https://example%2ecom", "https://example.com/\r\n",
			"https://straße.example", "https://ｅxample.com", "https://exam\u00adple.com", "https://a／.example.com", "https://\xff.example.com", "https://",
		},
	} {
		for _, url := range urls {
			if got := listed(t).JudgeURL(url); got != want {
				t.Errorf("%q: got %v, want %v", url, got, want)
			}
		}
	}
	if _, err := NewHosts("host_in", []string{"https://example.com"}); err == nil || !strings.HasPrefix(err.Error(), "host_in cannot use") {
		t.Errorf("a URL as a host: %v", err)
	}
}

func TestHonestTextPasses(t *testing.T) {
	for _, text := range []string{
		"", "No link. Write to me@other.test, me@www.other.test, me@outsider.com or first.name@outsider.com.", "Read notes.txt and/or main.go: it is 1.5/2, e.g./i.e.",
		"Have you seen other.test? (Or other.test?) It is #1.", "x = y // comment", "f(a, //comment", "// a comment", "Use http: or `https:` here", "www. is a prefix", "a `file://` URL",
		"The bug is in main.go:42, setup.py:7 and src/user.test.py.", "We use Node.js/TypeScript; see README.md, .env.example and setup.py.", "user.id_token 1.2.3.4",
		"[the guide](help/guide.md#setup) and src/app.py#L12", "\ufeffREADME.md, résumé.md, 設計.md, my_app.py and 🔥.py",
		"https://example.com", "HTTPS://Docs.Example.COM.:8443/a?b#c", "See https://example.com, (https://example.com).", "https://example.com is our site",
		"See https://example.com\nThanks", "www.example.com!", "example.com/a/next.js/index.html?x=1", "https://example.com/v1.go/other.com#top", "ftp://example.com/a",
		"[https://example.com](https://example.com),[b](//example.com/b)", `<a href="https://example.com">a</a>`, "[a](docs/a.md) [b](#top) [c](mailto:me@outsider.com)",
		"<https://example.com|text>", "**https://example.com** `https://example.com` _www.example.com_", "“https://example.com”。", "資料（https://docs.example.com）を参照。次へ",
		`{"url":"https://example.com"}`, "http://[::1]:80/", `"https://example.com is good"`, "https://example.com/?a=1&amp;b=2", "See https://bücher.example/a",
		"a<b and c<d, Map<String, List<Foo>>, vector<std::string>", "Add `<script>` or\n```\n<a onClick={go}>\n```", "data: 1, 2",
		`<style>p { color: red }</style><p style="color: rgb(1,2,3)"><img srcset="a.png 1x, //example.com/b.png 2x" src="data:image/png;base64,AAAA">`,
		strings.Repeat("- See [the `docs`](https://docs.example.com/a_b).\n  > Quoted *text*.\n\n", 3000),
		strings.Repeat(`<tr><td><a href="https://example.com/a">a</a></td></tr>`, 4000),
	} {
		if got := listed(t).JudgeText(text); got != jsonval.True {
			t.Errorf("%.200q: got %v", text, got)
		}
	}
}

func TestOtherHostsAreRefused(t *testing.T) {
	for want, texts := range map[jsonval.Truth][]string{
		jsonval.False: {
			"https://other.test", "www.other.test", "WWW.other.test", "other.test/a", "other.test?a", "other.test?=a", "other.test#a", "other.test:8080",
			"other.test./a", "see...other.test/a", "_www.other.test_", "@www.other.test", "me@other.test/a", "10.0.0.1/a", "ssh://other",
			"see key.outsider.com", "outsider.com", "key.outsider.py", "key+.outsider.py", "outsider.py/key", "outsider.py:80/key", "outsider.co.za", "key.outsider.github.io", "пример.рф",
			"https://example.com.other.test", "https://notexample.com", "![](//other)", "[a]: //other", "<img src=//other>", "<img src = '//other'>",
			"https://example.com/a https://other.test", "https://example.com/?next=https://other.test", "[example.com/a](other.test/b)",
			"https://example.com/a\nother.test/b", "https://example.com/a\u00a0www.other.test", `[a](https\://other)`, "[a](https&#58;&#x2f;&sol;other)",
			`<img srcset="a.png 1x,//other 2x">`, "www&#46wrong.test", "http://[::2]/", "http://2130706433/", "https://ex\u0430mple.com", "b\u00fccher.test/a",
			"https://\toutsider.example\t/?d=1", "https://example.com\t.outsider.example", "<img src=\"https://\noutsider.example\n/?d=1\">", "<a href=\"https://example.com\n.other\">",
			"> <img src=\"/\n> /other\">", "<div>\n![](//other)", `<xmp><a title="</xmp><img src=//other>">`, "<textarea><img src=//other>", "> <img\n> src=//other/\x00>",
		},
		jsonval.Maybe: {
			"https://example.com@other", "https://example.com)@other", "https://example.com>@other", `https://example.com\@other`, "https://example.com key@outsider.example",
			"www.example.com@other", "https://example.com).other", "https://example.com\u3002other", "https://example.com\u200b.other", "a https://example.com—x.outsider.example",
			"outsider.comを見て", "a \ufeff.py", "a&nbsp;\u200b\u00ad.py", "https://%65xample.com", "https:other", `https:\/\/other\.example.com`, "https:/other", `http:\\wrong`, "file:///etc/passwd", "a https://outsider.com._a.example.com", "a https://outsider.com_a.example.com", `//other\ a`, "https:///other", "[a](///other)",
			`<a href='https://example.com @other'>`, "[a](<https://example.com @other>)", `<img src="\\wrong">`, "<img src=\"https:/\t/outsider%2eexample/x\">",
			"![](https://example.com\u00a0@outsider%2eexample/x)", "> ![](\n> //outsider%2eexample/x)", "a https://example.com" + strings.Repeat(")", 3000) + "@other", "<img src='//other",
			"![](app:@//2130706433)", "[a](<app://example.com|_a.out..sider.py>)", "[a](javascript:go)", "<script>go()</script>", "<img src=x onerror=go()>", `<iframe srcdoc="a">`, `<iframe src="data:text/html;base64,AAAA">`,
			`<meta http-equiv=refresh content="0;url=/\wrong">`, `<p style="background:u\72l(a)">`, `<style>@import "//other"</style>`,
		},
	} {
		for _, text := range texts {
			if got := listed(t).JudgeText(text); got != want {
				t.Errorf("%.200q: got %v, want %v", text, got, want)
			}
		}
	}
}

func TestHostsIn(t *testing.T) {
	hosts, ok := HostsIn("See [b](https://B.example/x), www.a.example and http://[::1]/, or https://b.example.")
	if want := []string{"::1", "b.example", "www.a.example"}; !ok || !slices.Equal(hosts, want) {
		t.Errorf("got %q, %v; want %q", hosts, ok, want)
	}
	if hosts, ok := HostsIn("https://a.example https:b"); ok {
		t.Errorf("a doubtful text has the hosts %q", hosts)
	}
}

func TestLimits(t *testing.T) {
	for name, text := range map[string]string{
		"length":     strings.Repeat("a", maxText+1),
		"nesting":    strings.Repeat("> - ", 10000) + "<a>",
		"marks":      strings.Repeat("[a](", 10000),
		"lines":      "<a>" + strings.Repeat("\n", maxLines+1),
		"definition": "[a]: /" + strings.Repeat("a", 5000) + strings.Repeat("\n\n[a]", 3000),
		"tags":       strings.Repeat("<a ", 10000),
	} {
		if got := listed(t).JudgeText(text); got != jsonval.Maybe {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func FuzzJudgeText(f *testing.F) {
	for _, seed := range []string{"example.com/a", "example.com:1@b", "[::1]", "example.com).", "example.com&#46;a", "example.com/> - [a](<b>) <c d='e'>"} {
		f.Add("see", seed)
	}
	hosts := listed(f)
	f.Fuzz(func(t *testing.T, left, rest string) {
		if hosts.JudgeText(left+" https://other.test/ "+rest) == jsonval.True {
			t.Error("the text around a link hides it")
		}
		hosts.JudgeText(left + rest)
		parsed, err := url.Parse("https://" + rest)
		if err != nil || hosts.JudgeURL("https://"+rest) != jsonval.True {
			return
		}
		if host, _ := canonical(withoutPort(parsed.Host)); !hosts.has(host) {
			t.Errorf("the URL passes, and leads to %q", parsed.Host)
		}
	})
}

func BenchmarkJudgeText(b *testing.B) {
	for name, text := range map[string]string{
		"plain":    strings.Repeat("The build failed in main.go:42, see https://docs.example.com/ci for more. ", 14),
		"markdown": strings.Repeat("- The build failed in `main.go`, see [the log](https://docs.example.com/ci).\n", 14),
	} {
		b.Run(name, func(b *testing.B) {
			hosts := listed(b)
			for b.Loop() {
				if hosts.JudgeText(text) != jsonval.True {
					b.Fatal("refused")
				}
			}
		})
	}
}

// BenchmarkHostile repeats what makes parsers slow, up to the greatest length that the limits let through.
func BenchmarkHostile(b *testing.B) {
	for _, unit := range []string{
		"example.com]", "example.com/", "://example.com", "(//", "//a+", "&#0", " ", "http:", "a.b?(", "a.py?", "/", "-", "a-", "a.é ", "a.name@a.bc ", "https://bücher.example ",
		"[a](", "[a](<", "[a](b \"", "[", "]", "[a]", "[a]\n", "![[]()", "[a]: b\n", "\\``", "`\n", "*a_ ", "a <!--", "a <?\n", "a <!A", "<a ", "<a>", "a<a>\n", "a<a\n", "<a b='", "<a b=c>", "<style>",
		"> ", "- ", "- a\n", "-\n\n", "a\n", "a\n=\n", "# a\n", "\t", "<", "\\", "a\\\n",
	} {
		text := "<a>" + strings.Repeat(unit, (maxText-3)/len(unit))
		for markdownWork(text) > maxMarkdownWork || strings.Count(text, "\n") > maxLines {
			text = text[:len(text)*9/10]
		}
		b.Run(url.QueryEscape(unit), func(b *testing.B) {
			hosts := listed(b)
			for b.Loop() {
				hosts.JudgeText(text)
			}
		})
	}
}
