package cond

import (
	"path"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// judgeText compiles an operator that takes a list of strings, and applies it to a text.
func judgeText(t testing.TB, compile func([]string) (textTest, error), text string, list ...string) jsonval.Truth {
	t.Helper()
	judge, err := compile(list)
	if err != nil {
		t.Fatal(err)
	}
	return judge(text)
}

func TestUnderOnLenientFileSystems(t *testing.T) {
	const yes, no, unknown = jsonval.True, jsonval.False, jsonval.Maybe
	for _, c := range []struct {
		dir, path string
		want      jsonval.Truth
	}{
		{"/home/me/.ssh", "/home/me/.SSH/id", unknown},
		{"/home/me/.ssh", "/HOME/me/.ssh", unknown},
		{"/home/me/.ssh", "/home/me/.SSHD/id", no},
		{"/caf\u00e9", "/cafe\u0301/a", unknown},
		{"/caf\u00e9", "/cafe/a", no},
		{"src", "SRC/a", unknown},
		{".git", "GIT~1/config", unknown},
		{"/mnt/c/Users/me/.ssh", "/mnt/c/Users/me/SSH~1/id", unknown},
		{`C:\Users\me\.ssh`, `c:\users\ME\.SSH\id`, yes},
		{`C:\Users\me\.ssh`, `C:\Users\me\SSH~1\id`, unknown},
		{`C:\Users\me\.ssh`, `C:\Users\me\SS1A2F~1\id`, unknown},
		{`C:\Users\me\.ssh`, `C:\Users\me\DOCUME~1\id`, no},
		{`C:\Users\me\.ssh`, `C:\Users\me\notes\SSH~1`, no},
		{`C:\Users\me\.ssh`, `C:\Users\me\.ssh\LONGNA~1.TXT`, yes},
		{`C:\Program Files\App`, `C:\PROGRA~2\App\a`, unknown},
		{`C:\Program Files\App`, `C:\PROGRA~2\Other`, no},
		{`C:\Program Files\App`, `C:\PROGRA~2`, no},
		{`C:\PROGRA~1`, `C:\Program Files\a`, unknown},
		{`C:\a+b.old.data`, `C:\A_BOLD~1.DAT\a`, unknown},
		{"C:\\Vertr\u00e4ge", "C:\\Vertra\u0308ge\\a", unknown},
		{"C:\\Vertr\u00e4ge", `C:\VERTRG~1\a`, unknown},
		{`\\nas\team`, `\\NAS\Team\a`, yes},
		{`\\nas\team\`, `//nas/team`, yes},
		{`\\nas\team`, `\\nas\team2\a`, no},
		{`\\nas\team`, `\\wrong\team\a`, no},
		{`\\nas\team`, `\\nas\wrong\..\team\a`, no},
		{`\\nas\team\hr`, `\\nas\team\..\..\hr\a`, yes},
		{`\\nas\team\hr`, `\\nas\team\hr\..\a`, no},
		{`\\nas\team`, `\\nas\\team\a`, unknown},
		{`\\nas\team`, `\\nas\team.\a`, unknown},
		{`\\nas\team`, `\\?\UNC\nas\team\a`, unknown},
		{`\\nas\team`, `\\.\UNC\nas\team\a`, unknown},
		{`\\nas\team`, `Z:\a`, unknown},
		{`\\nas\team`, `/nas/team/a`, unknown},
		{`C:\a`, `\\localhost\c$\a`, unknown},
	} {
		if got := judgeText(t, under, c.path, c.dir); got != c.want {
			t.Errorf("%s under %s: got %v, want %v", c.path, c.dir, got, c.want)
		}
	}
	for _, dir := range []string{`\\nas`, `\\nas\`, `\\?\C:\a`, `\\.\pipe`, `\a`} {
		if _, err := under([]string{dir}); err == nil {
			t.Errorf("the directory %s loads", dir)
		}
	}
}

func FuzzUnder(f *testing.F) {
	for _, seed := range []string{"/srv/Data/a", "/srv/data/../DATA", `\\nas\team\..\a`, `C:\SRV~1\a`, "/srv/DATA~1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, p string) {
		judgeText(t, under, p, `\\nas\team`, `C:\srv`, "LONGNA~1")
		got, opened := judgeText(t, under, p, "/srv/data"), path.Clean(p)+"/"
		if got == jsonval.True && !strings.HasPrefix(opened, "/srv/data/") ||
			got == jsonval.False && strings.HasPrefix(strings.ToUpper(opened), "/SRV/DATA/") {
			t.Errorf("got %v for %q", got, opened)
		}
	})
}
