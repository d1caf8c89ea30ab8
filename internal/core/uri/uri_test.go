package uri

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestSpellings(t *testing.T) {
	for text, want := range map[string]string{
		"FILE:///Srv/%68r%2d%c3%a9":   "file:///Srv/hr-%C3%A9",
		"file://LocalHost/a":          "file:///a",
		"file:/a":                     "file:///a",
		"HTTPS://Me@Example.COM:8/A":  "https://Me@example.com:8/A",
		"db://%53taff":                "db://staff",
		"db://a/b?Q=%41#F":            "db://a/b?Q=A#F db://a/b?Q=A db://a/b#F db://a/b",
		"db://a/b#F?x":                "db://a/b#F?x db://a/b",
		"URN:Isbn:1":                  "urn:Isbn:1",
		"git://r/a%2fb":               "git://r/a%2Fb git://r/a/b",
		"README":                      "README",
		"file:///100%":                "file:///100%25",
		"git://r/compare/a..b/.env/…": "git://r/compare/a..b/.env/…",
		"web://get?u=https://a/b":     "web://get?u=https://a/b web://get",
	} {
		if got := strings.Join(must(Parse(text)).Spellings(), " "); got != want {
			t.Errorf("%s is spelled %s, want %s", text, got, want)
		}
	}
}

func TestDenied(t *testing.T) {
	for why, texts := range map[string][]string{
		"dot segment": {
			"file:///a/../b", "file:///a/./b", "file:///a/..", "file:///a/%2e%2E/b", "file:///a/%252e%252e/b", "docs://../b",
			"file:///a?/../b", "file:///a#/../b", "https://h/a/..;/b", "docs://read?path=../b", "docs:../b", "file:///a/..%2Fb", "file:///a/..%20/b",
		},
		"doubled slash":     {"file:///a//b", "file:////a", "db://h//a"},
		"encoded twice":     {"file:///a%252Fb", "file:///a%%32%46b"},
		"backslash":         {`file:///a\b`, "file:///a%5cb"},
		"control character": {"file:///a\n", "file:///a\x00", "file:///a%00", "file:///h\tr", "file:///a%0a", "file:///a\x7f", "file:///a\u0085"},
		"space":             {" file:///a", "file:///a "},
		"no host":           {"https:example.com", "https:/example.com", "https:///example.com"},
		"UTF-8":             {"file:///\xff"},
		"empty":             {""},
	} {
		for _, text := range texts {
			for _, parse := range []func(string) (URI, error){Parse, ParseTemplate} {
				if _, err := parse(text); err == nil || !strings.Contains(err.Error(), why) {
					t.Errorf("%q: got %v, want %s", text, err, why)
				}
			}
			if _, err := ParsePattern(text); err == nil {
				t.Errorf("%q loads as a pattern", text)
			}
		}
	}
	if _, err := Parse("file:///srv/%2Fetc/passwd"); err == nil {
		t.Error("an encoded slash may start an absolute path")
	}
	if _, err := ParsePattern("users://{id}"); err == nil || !strings.Contains(err.Error(), "write *") {
		t.Errorf("a template as a pattern: %v", err)
	}
}

func TestMatching(t *testing.T) {
	const admits, restricts, neither = "admits", "only restricts", "does not match"
	for _, c := range [][3]string{
		{"file:///srv/*", "file:///srv/a?x#y", admits},
		{"FILE://localhost/%73rv/*", "file:/srv/a", admits},
		{"*", "anything:at/all", admits},
		{"file:*", "file:///a", admits},
		{"*://Host/*", "db://host/A", admits},
		{"https://*.Example.com/A", "https://b.example.com/A", admits},
		{"https://*.example.com/*", "https://a.b.example.com/x/y", admits},
		{"https://*.example.com/*", "https://evil.test/x.example.com/a", restricts},
		{"https://*.example.com/*", "https://evil.test/?x.example.com/a", restricts},
		{"*://*.example.com/*", "https://a.example.com@evil.test/x.example.com/", restricts},
		{"https://*.example.com/*", "https://evil.test%2fx.example.com/a", restricts},
		{"s3://*-public/*", "s3://private/x-public/key", restricts},
		{"s3://*-public/reports/*", "s3://a-public/keys/x-public/reports/y", restricts},
		{"https://*.example.com/status", "https://a.example.com/admin/x.example.com/status", restricts},
		{"https://*.example.com/status", "https://a.example.com/status", admits},
		{"users://*/profile", "users://a/b/profile", admits},
		{"db://*Report", "db://a/Report", admits},
		{"*Report:1", "db://a/Report:1", admits},
		{"file:///srv/*.md", "file:///srv/key?.md", restricts},
		{"file:///srv/*.md", "file:///srv/key#.md", restricts},
		{"file:///srv/.env", "file:///srv/.env?x", restricts},
		{"file:///srv/hr/*", "file:///srv/HR/a", restricts},
		{"file:///srv/hr/*", "file:///srv/%2568r/a", restricts},
		{"file:///srv/hr/*", "file:///srv/hr./a", restricts},
		{"file:///srv/hr/*", "file://other/srv/hr/a", restricts},
		{"file:///srv/hr/*", "file:srv/hr/a", restricts},
		{"file:///srv/.env", "file:///srv/.env/", restricts},
		{"file:///My Docs/*", "file:///My%20Docs/a", admits},
		{"file:///caf%C3%A9/*", "file:///caf\u00e9/a", admits},
		{"file:///R&D (old)/*", "file:///R%26D%20%28old%29/a", admits},
		{"db://a/b:c", "db://a/b%3Ac", restricts},
		{"file:///a b", "file:///a%2520b", restricts},
		{"file:///*0.md", "file:///a%20.md", neither},
		{"git://r/*", "git://r/a%2Fb", admits},
		{"git://r/a%2Fb", "git://r/a%2fb", admits},
		{"git://r/a%2Fb", "git://r/a/b", restricts},
		{"git://r/a/*", "git://r/a%2Fb", restricts},
		{"file:///srv/.env", "file://%2Fsrv/.env", restricts},
		{"file:///c:/*", "file:///C%3A/a", restricts},
		{"file:///caf\u00e9/*", "file:///cafe%CC%81/a", restricts},
		{"https://example.com/*", "https://me@example.com.:0443/a", restricts},
		{"https://example.com/*", "https://example.com", restricts},
		{"https://example.com/*", "https://example.com:8443/a", neither},
		{"file:///srv/hr/*", "file:///srv/hrs/a", neither},
		{"db://a", "db://ab", neither},
	} {
		p, u := must(ParsePattern(c[0])), must(Parse(c[1]))
		got := neither
		if p.Admits(u) {
			got = admits
		} else if p.Restricts(u) {
			got = restricts
		}
		if got != c[2] || u.Listed([]Pattern{p}) != (got == admits) || p.Touches(u) != (got != neither) {
			t.Errorf("%s %s %s, want %s; listed: %v", c[0], got, c[1], c[2], u.Listed([]Pattern{p}))
		}
	}
	both := []Pattern{must(ParsePattern("db://a")), must(ParsePattern("db://a?id=*"))}
	if !must(Parse("db://a?id=1")).Listed(both) {
		t.Error("two patterns that match one spelling each do not list the URI")
	}
}

func TestTemplates(t *testing.T) {
	for _, c := range []struct {
		pattern, template string
		some, every       bool
	}{
		{"users://*", "users://{id}/profile", true, true},
		{"users://*/profile", "USERS://{id}/profile", true, true},
		{"users://me/*", "users://{id}/profile", true, false},
		{"users://me/profile", "users://{id}/profile", true, false},
		{"users://*/keys", "users://{id}/profile", false, false},
		{"file:///srv/hr/*", "file:///{+path}", true, false},
		{"file:///srv/*", "file://{+path}", true, false},
		{"file:///srv/*", "file:///etc/{name}", false, false},
		{"db://items", "db://items{?q,page}", true, true},
		{"db://items/*", "db://items{/id}", true, false},
		{"https://*.example.com/*", "https://{sub}.example.com/{page}", true, true},
		{"https://*.example.com/*", "{uri}", true, false},
		{"db://a", "db://{", false, false},
	} {
		p, u := must(ParsePattern(c.pattern)), must(ParseTemplate(c.template))
		if u.Listed([]Pattern{p}) != c.some || p.Touches(u) != c.some || p.Restricts(u) != c.every {
			t.Errorf("%+v: listed %v, touches %v, restricts %v", c, u.Listed([]Pattern{p}), p.Touches(u), p.Restricts(u))
		}
	}
}

func TestFill(t *testing.T) {
	values := map[string]string{"owner": "acme", "repo": "a {b}", "path": "x/y", "empty": "", "open": "typed so far", "q": "1"}
	for template, want := range map[string]string{
		"repo://{owner}/{repo}/{open}":   "repo://acme/a%20%7Bb%7D/{open}",
		"repo://{owner}{/path*}{.owner}": "repo://acme/x/y.acme",
		"repo://{+path}/{empty}/{other}": "repo://x/y/{empty}/{other}",
		"repo://{owner,repo}{?q}/{owner": "repo://{owner,repo}{?q}/{owner",
	} {
		if got := Fill(template, values, "open"); got != want {
			t.Errorf("%s: got %s, want %s", template, got, want)
		}
	}
}

// The oracle is a typical server, which parses a file URI with net/url and cleans its path.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"file:///srv/docs/a", "file:/srv/docs/%68r/a?b#c", "FILE://localhost/srv/docs/hr/a", "file:///srv/docs/../a", "db://{a}/%%34%31", "file://u@h:1/srv/docs/hr/a"} {
		f.Add(seed)
	}
	allow, deny := must(ParsePattern("file:///srv/docs/*")), must(ParsePattern("file:///srv/docs/hr/*"))
	f.Fuzz(func(t *testing.T, text string) {
		if template, err := ParseTemplate(text); err == nil && deny.Restricts(template) && !deny.Touches(template) {
			t.Error("every expansion matches, but none does")
		}
		u, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(u.Spellings()[0]); err != nil || !slices.Equal(again.Spellings(), u.Spellings()) {
			t.Errorf("%q is normalised again as %q, %v", u.Spellings(), again.Spellings(), err)
		}
		if own, err := ParsePattern(text); err == nil && !strings.Contains(text, "*") && !own.Restricts(u) {
			t.Error("it does not match itself")
		}
		parsed, err := url.Parse(text)
		if err != nil || parsed.Scheme != "file" {
			return
		}
		opened := path.Clean(parsed.Path)
		if allow.Admits(u) && !strings.HasPrefix(opened+"/", "/srv/docs/") {
			t.Errorf("it is admitted, and opens %q", opened)
		}
		if strings.HasPrefix(strings.ToLower(opened), "/srv/docs/hr/") && !deny.Restricts(u) {
			t.Errorf("it is not restricted, and opens %q", opened)
		}
	})
}
