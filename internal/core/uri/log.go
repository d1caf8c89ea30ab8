package uri

import (
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/detect"
)

// maxLogged is far more than a log shows of a URI, so that a secret which starts in the part shown is seen whole.
const maxLogged = 16 << 10

// unescapedPassword matches user:pass#word@host, and the same with ? or /. So does
// host:8080/a@b, which cannot be told from a password that starts with digits.
var unescapedPassword = regexp.MustCompile(`^([^:/?#]*://)[^:/?#@\[]*:[^/?#]*[/?#].*@`)

// ForLog returns a URI, valid or not, without the parts in which credentials travel:
// its user, query and fragment become "…". Secrets of a known form in the rest are redacted.
func ForLog(text string) string {
	if m := unescapedPassword.FindStringSubmatch(text); m != nil {
		text = m[1] + "…" // there is no telling where the password ends
	}
	if end := strings.IndexAny(text, "?#"); end >= 0 {
		text = text[:end+1] + "…"
	}
	if scheme, rest, ok := strings.Cut(text, "://"); ok {
		authority, _, _ := strings.Cut(rest, "/")
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			text = scheme + "://…" + rest[at:]
		}
	}
	text = text[:min(len(text), maxLogged)]
	secrets, _ := detect.Secrets.Find(nil, text, nil) // only an author's scanner can fail
	for _, s := range slices.Backward(detect.Merge(secrets)) {
		text = text[:s.Start] + detect.Mask + text[s.End:]
	}
	return text
}
