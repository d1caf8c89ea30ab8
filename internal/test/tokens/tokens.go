// Package tokens makes random credentials in the providers' formats, for tests and
// benchmarks. They are built at run time, so that no file holds one.
package tokens

import (
	"encoding/base64"
	"math/rand/v2"
	"strings"
)

// Token is a credential as it would stand in a text.
type Token struct {
	Name   string
	Text   string
	Secret string // its last random part
}

// Awkward has texts that, repeated, look like the start of a secret again and again.
var Awkward = []string{
	"eyJ-", "eyJaaaaaaaaaaaa.", "sk-", "ghp_", "-sk-ant-", "SG.", "KEY=", `KEY="`, `KEY=\"`, "A_KEY: ", "A", " ", "=", ":", "://", "://a:b", "4242 ", "4",
	"-----BEGIN ", "-----BEGIN PRIVATE" + " KEY-----", "\nPASSWORD=a b", "1:AA", "a-us", "1Q~", "KEY=$", "0m", "0mMT", "-MT",
	"password=a(", "password:a,", "PASSWORD=a(", "--token ", "--token a(", "-", "</token>", "value:", "\x1b[", "\x1b[0mTOKEN=a ", "Bearer ", "ghs_.", "cookie:a; ", "token='", "TOKEN=\\\"\\",
	"-----END PRIVATE KEY-----", "PRIVATE KEY", "token:a:",
}

// Generate returns one token of each of the best-known formats.
func Generate(random *rand.Rand) (all []Token) {
	const (
		digits  = "0123456789"
		hex     = digits + "abcdef"
		base32  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
		letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		alnum   = letters + digits
	)
	var last string
	run := func(alphabet string, length int) string {
		text := make([]byte, length)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		last = string(text)
		return last
	}
	add := func(name string, parts ...string) { all = append(all, Token{name, strings.Join(parts, ""), last}) }
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }

	add("AWS key id", "AKIA", run(base32, 16))
	add("AWS secret key", "AWS_SECRET_ACCESS_KEY='", run(alnum+"+/", 40), "'")
	add("Google API key", "AIza", run(alnum+"_-", 34), "A")
	add("Google bound key", "AQ.", "Ab8RN6", run(alnum, 44))
	add("Cloudflare", "cfut_", run(alnum, 48))
	add("Vercel", "vcp_", run(alnum, 56))
	add("Google client secret", "GOCSPX-", run(alnum, 28))
	add("Azure storage key", "AccountName=shop;AccountKey=", run(alnum+"+/", 86), "==;")
	add("Entra client secret", run(alnum, 3), "8Q~", run(alnum, 34))
	add("DigitalOcean", "dop_v1_", run(hex, 64))
	add("Databricks", "dapi", run(hex, 32))
	add("Vault", "hvs.", run(alnum, 95))
	add("Sentry integration", "sntryi_", run(hex, 64))
	add("age post-quantum", "AGE-SECRET-KEY-PQ-1", run(base32, 58))
	add("GitHub classic", "ghp_", run(alnum, 36))
	add("GitHub app", "ghs_", run(alnum, 36))
	add("GitHub stateless", "ghs_", run(digits, 6), "_", encode(`{"alg":"ES256"}`), ".", run(alnum, 400), ".", run(alnum, 86))
	add("GitHub fine-grained", "github_pat_", run(alnum, 22), "_", run(alnum, 59))
	add("GitLab", "glpat-", run(alnum, 20))
	add("Atlassian", "ATATT3", run(alnum, 186))
	add("Linear", "lin_api_", run(alnum, 40))
	add("npm", "npm_", run(alnum, 36))
	add("PyPI", "pypi-", encode("\x02\x01\x08pypi.org\x02"), run(alnum, 140))
	add("RubyGems", "rubygems_", run(hex, 48))
	add("Docker Hub", "dckr_pat_", run(alnum, 27))
	add("crates.io trusted publishing", "cio_tp_", run(alnum, 32))
	add("JFrog reference", "cmVmd", run(alnum, 59))
	add("Stripe organization", "sk_org", "_live_", run(alnum, 99))
	add("Stripe", "sk_", "live_", run(alnum, 99))
	add("Stripe webhook", "whsec_", run(alnum, 32))
	add("Square", "sq0atp-", run(alnum, 22))
	add("Shopify", "shpat_", run(hex, 32))
	add("SendGrid", "SG.", run(alnum, 22), ".", run(alnum, 43))
	add("Mailgun", "key-", run(hex, 32))
	add("Mailchimp", run(hex, 32), "-us14")
	add("Twilio", "SK", run(hex, 32))
	add("Slack bot", "xoxb-", run(digits, 12), "-", run(digits, 13), "-", run(alnum, 24))
	add("Slack webhook", "https://hooks.slack.com/services/T", run(base32, 10), "/B", run(base32, 10), "/", run(alnum, 24))
	add("Discord webhook", "https://discord.com/api/webhooks/", run(digits, 18), "/", run(alnum, 68))
	add("Discord bot", encode("1"+run(digits, 18)), ".", run(alnum, 6), ".", run(alnum, 38))
	add("Telegram bot", run(digits, 10), ":AA", run(alnum, 33))
	add("OpenAI", "sk-proj-", run(alnum, 74), encode("OpenAI"), run(alnum, 74))
	add("Anthropic", "sk-ant-", "api03-", run(alnum+"_-", 93), "AA")
	add("Hugging Face", "hf_", run(letters, 34))
	add("Hugging Face OAuth", "hf_oauth_", encode(`{"alg":"EdDSA"}`), ".", run(alnum, 200), ".", run(alnum, 86))
	add("Groq", "gsk_", run(alnum, 52))
	add("JWT", encode(`{"alg":"HS256","typ":"JWT"}`), ".", encode(`{"sub":"`+run(digits, 12)+`"}`), ".", run(alnum, 43))
	add("private key", "-----BEGIN PRIVATE", " KEY-----\n", run(alnum+"+/", 64), "\n-----END PRIVATE KEY-----")
	add("password in a URL", "postgres://app:", run(alnum, 16), "@db.example.com/shop")
	return all
}
