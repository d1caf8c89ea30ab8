package detect

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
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
		"AUTH_TOKEN=Bearer plum and":                    "AUTH_TOKEN=Bearer X and",
		`SECRET="a \" b" c`:                             `SECRET="X" c`,
		"SECRET='a\nb' c":                               "SECRET='X' c",
		"SECRET=\"open\nA=b":                            "SECRET=\"X\nA=b",
		`TOKEN=a"b=c`:                                   `TOKEN=X`,
		`["APIKEY=p", "KEY=", "A=b"]`:                   `["APIKEY=X", "KEY=", "A=b"]`,
		`echo "set KEY="; DB_PASS="p"`:                  `echo "set KEY="; DB_PASS="X"`,
		"A=b\x00TOKEN=p\x00C=d":                         "A=b\x00TOKEN=X\x00C=d",
		`a.json:2: "API_KEY" : "p",`:                    `a.json:2: "API_KEY" : "X",`,
		`log {\"API_KEY\":\"p\"}`:                       `log {\"API_KEY\":\"X\"}`,
		`environ({'API_KEY': 'p'})`:                     `environ({'API_KEY': 'X'})`,
		`os.environ["API_KEY"] = "p"`:                   `os.environ["API_KEY"] = "X"`,
		"env:\n  DB_PASSWORD: plum-41\n":                "env:\n  DB_PASSWORD: X\n",
		"[a]\naws_secret_access_key = plum-41\n":        "[a]\naws_secret_access_key = X\n",
		"//registry.example.com/:_authToken=plum-41":    "//registry.example.com/:_authToken=X",
		"API_SECRETS=a'#b\"'c next":                     "API_SECRETS=X next",
		"A_TOKEN=`p q` and `B_TOKEN=p`.":                "A_TOKEN=`X` and `B_TOKEN=X`.",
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

// In these texts, the secret stands between « and ».
var printed = []string{
	"db:\n  password: «Tq7vMz41Lk9x»\n", "password: «hunter»", "password: «supersecret»", `"secret": "«top-secret»"`, `PASSWORD = "«my_password»"`, "pg://user:«mysecret»@db", "password: «hunter2» # old", "password: «123456»", "password: «p@ss!word»", "password: «#Tq7(vMz»",
	"password = «hunter2»", "password: «my_pass_41»", "password: «correct-horse-battery»", "password='«correct horse battery staple»'",
	"     2\t  POSTGRES_PASSWORD: «plum-41»", "+  password: «plum-41»", "-DB_PASSWORD=«plum»", "conf/app.yml:12:  secret: «plum-41»", "3-api_key = «plum-41»",
	"spring.datasource.password=«plum»", "java -Ddb.password=«plum» -jar", "Server=db;User Id=app;Password=«plum»;Pooling=true", "Password=«plum-41»;Server=db", "Uid=a; Pwd=«plum»;",
	"host=db password=«hunter2» dbname=shop", "user=bob, password=«hunter2», ok", "password=«plum»\n", "/cb?client_secret=«plum»&a=b", "/a?b=c&access_token=«plum-41» HTTP/1.1",
	"> Authorization: Bearer «plum-41»\r\n", "authorization: Basic «dXNlcjpwYXNz»", `curl -H "Authorization: token «plum-41»" a`, `-H 'X-Api-Key: «plum-41»'`, "Proxy-Authorization: Basic «YTpi»",
	`set("Authorization", "Bearer «8iS2G8NPRVdD53X83RZJzzzz»")`, "Cookie: «a=b; session=8iS2G8NPRVdD53X83RZJ»\n", "Set-Cookie: «sid=8iS2G8NPRVdD53X83RZJ; Secure»",
	"  SecretAccessKey: «8iS2G8NPRVdD53X83/RZJ+zz»", `secretAccessKey: '«plum»',`, "aws.secret-key=«plum-41»", "AWSSecretKey=«plum-41»", "X-Amz-Security-Token: «plum-41»", "<SessionToken>«plum»</SessionToken>",
	`clientSecret := "«plum»"`, `'password' => '«plum»',`, `password: str = "«plum»"`, `SECRET_KEY = b"«plum»"`, `SECRET_KEY_BASE=«plum»`, "DB_PASSWORD_PROD=«plum»", "STRIPE_KEY=«plum-41»",
	`token = "«3f786850e387550fdab836ed7e6dc881»"`, "token: «Tq7vMz41Lk9x»", "login --password «hunter2» --user a", "login --password=«plum» a", `login --api-key "«plum»"`,
	"DB_PASSWORD=«Tq7(vMz41)Lk9x»", "DB_PASSWORD=«{Tq7vMz41}»", "password: «Sunshine»", "password: «john.doe.1980»", `password: "«Correct Horse Battery»"`, "JWT_SECRET: «my_jwt_secret»",
	"API key: «Tq7vMz41Lk9x»", "**Password:** «Tq7vMz41Lk9x»", "HOOK_SECRET=«https://a.example/Tq7vMz41Lk9x»", `<add key="ApiKey" value="«plum»"/>`, "secret: «supersecret»",
	"OPENAI_KEY=«abcdefghijklmnopqrstuvwxyz»", "Authorization: Bearer «abcdefghijkl»", "api_key = «abcdefghijklmnop»",
	"Authorization: Api-Key «8iS2G8NPRVdD53X8»", `"Authorization": "Splunk «8iS2G8NPRVdD53X8»"`, "https://«3f786850e387550fdab836ed7e6dc881»@a.example/b.git",
	"mysql -u root -p«Sup3rS3cret» shop", "curl -s -u app:«plum-41» https://a.example",
	"ENV DB_PASSWORD «Tq7vMz41Lk9x»", "machine a login b password «Tq7vMz41Lk9x»\n", "CREATE USER a PASSWORD '«Tq7vMz41Lk9x»';", "define('DB_PASSWORD', '«Tq7vMz41Lk9x»');",
	"password: |\n  «Tq7vMz41Lk9x»\n", "| password | «Tq7vMz41Lk9x» |", `Setenv("API_KEY", "«8iS2G8NPRVdD53X83RZJ»")`, "set aws_secret_access_key «8iS2G8NPRVdD53X83/RZJ+zz»",
	"- name: DB_PASSWORD\n  value: «plum-41»", `x {"name": "API_TOKEN", "value": "«plum»"}`, `a\nPASSWORD=«plum»`,
	"\x1b[01;31m\x1b[KDB_PASSWORD\x1b[m\x1b[K=«plum»\x1b[0m", "DB_\x1b[31mPASS\x1b[mWORD=«pl\x1b[31mum»", "\x1b[34mpassword\x1b[0m: \x1b[32m«plum-41»\x1b[0m\n",
	"page 2\n«" + strings.Repeat("7\tHGb3CXlMaXZjljENUhJduRHHJEYXg4JdpmrcXgGC\n", 9)[2:] + "Ab==\n-----END PRIVATE KEY-----»\nmore",
}

func TestSecretsAsProgramsPrintThem(t *testing.T) {
	for _, marked := range printed {
		before, rest, _ := strings.Cut(marked, "«")
		secret, after, _ := strings.Cut(rest, "»")
		if got := masked(t, Secrets, before+secret+after); got != before+"X"+after {
			t.Errorf("%q: got %q", marked, got)
		}
	}
}

func TestCodeIsNoSecret(t *testing.T) {
	for _, text := range []string{
		`const PRIMARY_KEY = "id";`, `CACHE_KEY="user_profiles"`, `STORAGE_KEY = "app_settings_v2"`, `API_TOKEN=os.environ["API_TOKEN"]`, "TOKEN=process.env.TOKEN", "TOKEN=$(cat a)",
		"def login(password: str):\n    token = issue(password)\n", "password: SecretStr", "password: string;", "password = args.password", "f(user=user, password=password)",
		"Password: cfg.Password,", "password = password2", "self.password = value", `print("Password: ", p, "!")`, `"a?password=" + p + "&b"`, `if password == "plum"`,
		`ACCESS_TOKEN = "access_token"`, `"password": "Enter your password"`, `type = shown ? "password" : "text"`, "password: ${{ secrets.DB }}", `api_key="<your key>"`, "password: ********",
		`Authorization: Bearer ${token}`, `"Authorization": f"Bearer {token}"`, "PASSWORD_FILE=/run/secrets/db", "PWD=/home/a1", `token_url = "https://a.example/v2/token"`, "ERROR_WRONG_PASSWORD = 1323",
		"next_page_token: 8iS2G8NPRVdD53X83RZJ", "NextToken=8iS2G8NPRVdD53X83RZJ", `"public_key": "8iS2G8NPRVdD53X83RZJ"`, `"key": "8iS2G8NPRVdD53X83RZJ"`, "max_tokens: 4096", "use --password to log in",
		`"registry-auth-token": "^5.0.2",`, `const EnvPassword = "DB_PASSWORD"`, "existingSecret: db-login", "secrets: inherit", "/etc/passwd:root:x:0:0:root:/root:/bin/sh",
		"docker://nginx:latest@sha256:3f786850", "id,password\n3f786850e387550fdab836ed7e6dc881,", "password:\n  x509v3Key1a: true", "keyword Tq7vMz41Lk9x",
		`"encryptionKey": "arn:aws:kms:us-west-2:1234:key/a1"`, `"LockToken": "447e55ac-2396-4c6d-b9f9"`, "--starting-token Z3M3LMP7Q2", `"AWS::ApiGateway::ApiKey": "48205d4ffd7feba3"`,
		"mysql -u root -p shop", "docker run --name mysql -p3306:3306 mysql", "find /var/lib/mysql -print", "curl -u user:$PASSWORD a", "docker run -u 1000:1000 a",
		"https://username:password@example.com", "arn:aws:secretsmanager:us-east-1:1234:secret:Name-6Rand0m", "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
		"HEAD = \"-----BEGIN PRIVATE" + " KEY-----\"\n\ndef wrap(body):\n    return HEAD + standardBase64Encoding(body) + FOOT\n\nFOOT = \"-----END PRIVATE KEY-----\"\n",
	} {
		if got := masked(t, Secrets, text); got != text {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestIsSecret(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"password", "plum"}: true, {"clientSecret", "plum"}: true, {"X-API-Key", "plum"}: true, {"Authorization", "Bearer plum"}: true, {"token", "Tq7vMz41Lk9x"}: true,
		{"password", ""}: false, {"password", "${PW}"}: false, {"token", "word"}: false, {"pageToken", "Tq7vMz41Lk9x"}: false, {"city", "Tq7vMz41Lk9x"}: false,
	} {
		if IsSecret(pair[0], pair[1]) != want {
			t.Errorf("%q: want %v", pair, want)
		}
	}
}

func TestCards(t *testing.T) {
	// These are the issuers' published test numbers.
	for text, want := range map[string]string{
		"4242424242424242, 4242 4242 4242 4242 12 30":    "X, X 12 30",
		"2030 5555-5555-5555-4444.":                      "2030 X.",
		"3782 822463 10005 and 3056 930902 5904":         "X and X",
		"6011111111111117 3566002020360505":              "X X",
		"2223003122003222;6200000000000005":              "X;X",
		"4242\u00a04242\u00a04242\u00a04242":             "X",
		"+4222222222222 4222222222222 +4242424242424242": "+4222222222222 X +X",
		"4242424242424241 1893456000000":                 "",
		"0.4242424242424242 4242424242424242.5":          "",
		"a4242424242424242 4242424242424242f":            "",
		"42424242424242424242 9999999999999995":          "",
		"42424242-4242-4242-abcd-424242424242":           "",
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
		`{"a": [{"b": "API_KEY=p"}]}`:                         true,
		`{"API_KEY=p": 1}`:                                    true,
		`{"env": {"API_KEY": "p"}}`:                           true,
		`{"API_KEYS": ["p"]}`:                                 true,
		`{"DB_PASSWORD": 1234}`:                               true,
		`[4242424242424242]`:                                  true,
		`"{\"a\":\"API_KEY\\u003dp\",\"a\":1}"`:               true,
		`{"API_KEY": "", "key": "p", "HAS_KEY": false}`:       false,
		`{"name": "DB_PASSWORD", "value": "p"}`:               true,
		`{"password": {"type": "string", "default": "plum"}}`: true,
		`{"password": {"type": "string", "title": "Mine"}}`:   false,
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

// A quadratic search would take minutes for each of these.
func TestSearchIsLinear(t *testing.T) {
	for _, unit := range append(tokens.Awkward, "word", "password ", "password a1", " -u ", "mysql -p") {
		if got := masked(t, Secrets|Cards, strings.Repeat(unit, 1<<18/len(unit))+"\n\n4242424242424242"); !strings.HasSuffix(got, "X") {
			t.Errorf("the card after many times %q was missed", unit)
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, unit := range tokens.Awkward {
		f.Add(strings.Repeat(unit, 3))
	}
	for _, text := range printed {
		f.Add(text)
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
