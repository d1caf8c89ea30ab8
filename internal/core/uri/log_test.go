package uri

import (
	"strings"
	"testing"
)

func TestForLog(t *testing.T) {
	token := "ghp_" + strings.Repeat("Zy8xW7vU6", 4)
	for text, want := range map[string]string{
		"file:///srv/a@b.txt":                   "file:///srv/a@b.txt",
		"postgres://me:p@ss@db/orders":          "postgres://…@db/orders",
		"postgres://me:pa#ss@db/orders":         "postgres://…",
		"postgres://me:1a/ss@db/orders":         "postgres://…",
		"postgres://me:p@s?s@db/orders":         "postgres://…",
		"postgres://me:/pass@db/orders":         "postgres://…",
		"https://h:8080/a@b.txt":                "https://…",
		"https://h:8080/a.txt":                  "https://h:8080/a.txt",
		"postgres://me:12/ss@db/orders":         "postgres://…",
		"https://[::1]/a@b.txt":                 "https://[::1]/a@b.txt",
		"https://h/p?sig=abc#x":                 "https://h/p?…",
		"https://h/p#access_token=abc":          "https://h/p#…",
		"https://h/" + token + "/" + token + "": "https://h/[redacted]/[redacted]",
		"":                                      "",
	} {
		if got := ForLog(text); got != want {
			t.Errorf("ForLog(%q) = %q, want %q", text, got, want)
		}
	}
}
