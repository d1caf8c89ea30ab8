package detect

import (
	"encoding/json"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/test/testenv"
	"github.com/callgate/callgate/internal/test/tokens"
)

// masked returns text with an X for each match.
func masked(t testing.TB, s Set, text string) string {
	t.Helper()
	spans, err := s.Find(nil, text, nil)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	done := 0
	for _, span := range Merge(spans) {
		if span.Start >= span.End {
			t.Fatalf("%q has the empty match %v", text, span)
		}
		out.WriteString(text[done:span.Start] + "X")
		done = span.End
	}
	return out.String() + text[done:]
}

func TestTokens(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		for _, token := range tokens.Generate(random) {
			for _, around := range [][2]string{{"", ""}, {"use ", " now"}, {`("`, `")`}, {`a\n`, "\n"}, {"?t%3D", "&a"}, {"\x1b[1;32m", "\x1b[0m"}, {"é", ". A"}} {
				got := masked(t, Secrets, around[0]+token.Text+around[1])
				if strings.Contains(got, token.Secret[len(token.Secret)-8:]) || strings.Contains(got, token.Secret[:8]) ||
					!strings.HasPrefix(got, around[0]) || !strings.HasSuffix(got, strings.TrimPrefix(around[1], ".")) {
					t.Errorf("%s between %q: got %q", token.Name, around, got)
				}
			}
		}
	}
}

func TestEveryFormat(t *testing.T) {
	for _, f := range formats {
		for prefix := range strings.FieldsSeq(f.prefixes) {
			whole := prefix + strings.Repeat("7", f.least)
			if got := masked(t, Secrets, "a "+whole+" b"); strings.Contains(got, "7") {
				t.Errorf("%s: got %q", prefix, got)
			}
			if short := prefix + strings.Repeat("7", min(f.least-1, 15)); masked(t, Secrets, short) != short {
				t.Errorf("%s matches with too short a body", prefix)
			}
		}
	}
	token := "ghp_" + strings.Repeat("a", 36)
	if got := masked(t, Secrets, token+token); got != "X" {
		t.Errorf("two tokens in a row: got %q", got)
	}
}

func TestSecretsByNameOrPlace(t *testing.T) {
	begin, end := "-----BEGIN RSA PRIVATE"+" KEY-----", "-----END RSA PRIVATE KEY-----"
	line := strings.Repeat("Ab+/", 16)
	for text, want := range map[string]string{
		"PORT=80\r\nDB_PASSWORD=plum-41\r\nA=b":         "PORT=80\r\nDB_PASSWORD=X\r\nA=b",
		"app/.env:3:export API_KEY=p # note":            "app/.env:3:export API_KEY=X # note",
		"docker run -e A_TOKEN=p -e B_SECRET_2=q image": "docker run -e A_TOKEN=X -e B_SECRET_2=X image",
		"PGPASSWORD=p psql -h db":                       "PGPASSWORD=X psql -h db",
		"PASSWORD=correct horse battery\nA=b":           "PASSWORD=X\nA=b",
		"AUTH_TOKEN=Bearer plum and":                    "AUTH_TOKEN=X and",
		`SECRET="a \" b" c`:                             `SECRET="X" c`,
		"SECRET='a\nb' c":                               "SECRET='X' c",
		"SECRET=\"open\nA=b":                            "SECRET=\"X\nA=b",
		`KEY=a"b=c`:                                     `KEY=X`,
		`["APIKEY=p", "KEY=", "A=b"]`:                   `["APIKEY=X", "KEY=", "A=b"]`,
		`echo "set KEY="; DB_PASS="p"`:                  `echo "set KEY="X"X"`,
		"A=b\x00TOKEN=p\x00C=d":                         "A=b\x00TOKEN=X\x00C=d",
		`a.json:2: "API_KEY" : "p",`:                    `a.json:2: "API_KEY" : "X",`,
		`log {\"API_KEY\":\"p\"}`:                       `log {\"API_KEY\":\"X\"}`,
		`environ({'API_KEY': 'p'})`:                     `environ({'API_KEY': 'X'})`,
		`os.environ["API_KEY"] = "p"`:                   `os.environ["API_KEY"] = "X"`,
		"env:\n  DB_PASSWORD: plum-41\n":                "env:\n  DB_PASSWORD: X\n",
		"[a]\naws_secret_access_key = plum-41\n":        "[a]\naws_secret_access_key = X\n",
		"//registry.example.com/:_authToken=p":          "//registry.example.com/:_authToken=X",
		"API_SECRETS=a'#b\"'c next":                     "API_SECRETS=X next",
		"A_KEY=`p q` and `B_KEY=p`.":                    "A_KEY=`X` and `B_KEY=X`.",
		"PASSWORDHASH=p API_TOKENS=p,q":                 "PASSWORDHASH=X API_TOKENS=X",
		"DB_PASSWORD = plum-41":                         "DB_PASSWORD = X",
		"redis://:p@db https://me:p@q@host/a@b":         "redis://:X@db https://me:X@host/a@b",
		"postgres://app:p/q#r@db/shop":                  "postgres://app:X@db/shop",
		"a " + begin + "\n" + line + "\n" + end + " b":  "a X b",
		begin + "\n2\t" + line + "\nAb==\nthe rest":     "X\nthe rest",
	} {
		if got := masked(t, Secrets, text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{
		"MAX_TOKENS=4096 MONKEY=a KEYBOARD=us TOKENIZER=b PWD=/a key=b", "TOKEN= A_KEY=${A_KEY} B_KEY=$B_KEY C_KEY=[redacted] D_KEY=''",
		"if KEY == 1", "TOKEN_QUERY = 0x0008", "API_KEY: the key to use", "http://host:80/a@b http://[::1]/a@b ssh://git@host:22/a https://a:${A_TOKEN}@b",
		"3f786850e387550fdab836ed7e6dc881de23001b 123e4567-e89b-12d3-a456-426614174000", "task-" + strings.Repeat("a", 40),
		"It starts with " + begin + " and goes on.", "-----BEGIN PUBLIC KEY-----\n" + line + "\n-----END PUBLIC KEY-----",
	} {
		if got := masked(t, Secrets|Cards, text); got != text {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestCards(t *testing.T) {
	// These are the issuers' published test numbers.
	for text, want := range map[string]string{
		"4242424242424242, 4242 4242 4242 4242 12 30": "X, X 12 30",
		"2030 5555-5555-5555-4444.":                   "2030 X.",
		"3782 822463 10005 and 3056 930902 5904":      "X and X",
		"6011111111111117 3566002020360505":           "X X",
		"2223003122003222;6200000000000005":           "X;X",
		"4242\u00a04242\u00a04242\u00a04242":          "X",
		"4242424242424241 1893456000000":              "",
		"0.4242424242424242 4242424242424242.5":       "",
		"a4242424242424242 4242424242424242f":         "",
		"42424242424242424242 9999999999999995":       "",
		"42424242-4242-4242-abcd-424242424242":        "",
	} {
		if want == "" {
			want = text
		}
		if got := masked(t, Cards, text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestWithin(t *testing.T) {
	for text, want := range map[string]bool{
		`{"a": [{"b": "API_KEY=p"}]}`:                   true,
		`{"API_KEY=p": 1}`:                              true,
		`{"env": {"API_KEY": "p"}}`:                     true,
		`{"API_KEYS": ["p"]}`:                           true,
		`{"DB_PASSWORD": 1234}`:                         true,
		`[4242424242424242]`:                            true,
		`"{\"a\":\"API_KEY\\u003dp\",\"a\":1}"`:         true,
		`{"API_KEY": "", "key": "p", "HAS_KEY": false}`: false,
		`null`: false,
	} {
		v, _ := jsonval.Decode([]byte(text))
		if got, err := (Secrets | Cards).Within(v, nil); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	if found, _ := Cards.Within(map[string]any{"API_KEY": "p"}, nil); found {
		t.Error("cards finds a secret")
	}
	deep := json.RawMessage(strings.Repeat("[", 200) + strings.Repeat("]", 200))
	if _, err := Secrets.Within(deep, nil); !errors.Is(err, ErrTooDeep) {
		t.Errorf("a deep value: %v", err)
	}
}

func TestHoldsMask(t *testing.T) {
	for text, want := range map[string]bool{`{"a":[1,{"b":"x=[redacted];"}]}`: true, `{"[redacted]":1}`: true, `["redacted",null]`: false} {
		if v, _ := jsonval.Decode([]byte(text)); HoldsMask(v) != want || HoldsMask(jsonval.Doubtful{Value: v}) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

func TestScanner(t *testing.T) {
	returning := func(pairs ...[]int) Scanner { return func(string) ([][]int, error) { return pairs, nil } }
	if spans, err := Secrets.Find(nil, "aéé", returning([]int{2, 4}, []int{0, 0})); err != nil || len(spans) != 1 || spans[0] != (Span{1, 5}) {
		t.Errorf("a match within characters: got %v, %v", spans, err)
	}
	for _, pair := range [][]int{nil, {1}, {-1, 1}, {2, 1}, {0, 4}} {
		if _, err := Secrets.Find(nil, "abc", returning(pair)); err == nil {
			t.Errorf("the offsets %v pass", pair)
		}
	}
	if spans, _ := Cards.Find(nil, "abc", returning([]int{0, 1})); len(spans) > 0 {
		t.Error("the scanner counts as cards")
	}
}

// A quadratic search would not finish these within the test's time limit.
func TestSearchIsLinear(t *testing.T) {
	for _, unit := range tokens.Awkward {
		if got := masked(t, Secrets|Cards, strings.Repeat(unit, 1<<20/len(unit))+"\n\n4242424242424242"); !strings.HasSuffix(got, "X") {
			t.Errorf("the card after many times %q was missed", unit)
		}
	}
}

func TestGoSourceIsRarelyChanged(t *testing.T) {
	if testing.Short() {
		t.Skip("it reads all of Go's source")
	}
	root, err := exec.CommandContext(t.Context(), testenv.Program(t, "go"), "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	files, changed := 0, 0
	err = filepath.WalkDir(filepath.Join(strings.TrimSpace(string(root)), "src")+"/", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		spans, _ := (Secrets | Cards).Find(nil, string(text), nil)
		files++
		if len(spans) > 0 {
			changed++
			t.Logf("%s: %.60q", path, text[max(0, spans[0].Start-20):spans[0].End])
		}
		return err
	})
	t.Logf("%d of %d files have a match", changed, files)
	if err != nil || files == 0 || changed*100 > files {
		t.Errorf("want at most 1%%; the error is %v", err)
	}
}

func FuzzFind(f *testing.F) {
	for _, unit := range tokens.Awkward {
		f.Add(strings.Repeat(unit, 3))
	}
	token := "npm_" + strings.Repeat("z", 36)
	f.Fuzz(func(t *testing.T, text string) {
		masked(t, Secrets|Cards, text)
		spans, _ := Secrets.Find(nil, text+" "+token+" "+text, nil)
		for _, span := range Merge(spans) {
			if span.Start <= len(text)+1 && span.End >= len(text)+1+len(token) {
				return
			}
		}
		t.Error("the text around a token hides it")
	})
}
