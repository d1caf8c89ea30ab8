package detect

import (
	"strings"
	"sync"
)

// A format describes tokens that are a prefix and then a run of characters.
type format struct {
	prefixes string // separated by spaces
	body     class
	least    int // the body's length; what providers publish today, or somewhat less
	most     int // 0 for no bound. A prefix that ordinary text may have needs one
}

// formats follows the providers' published token formats.
var formats = []format{
	// Cloud and hosting.
	{"AKIA ASIA ABIA ACCA", upper | digit, 16, 16},                 // AWS access key ids
	{"ABSK bedrock-api-key-", base64, 100, 0},                      // Amazon Bedrock
	{"AIza", urlSafe, 35, 35},                                      // Google API keys
	{"AQ.", urlSafe, 40, 0},                                        // Google API keys that are bound to a service account
	{"ya29.", urlSafe | dot, 30, 0},                                // Google access tokens
	{"1//0", urlSafe, 40, 0},                                       // Google refresh tokens
	{"GOCSPX-", urlSafe, 24, 0},                                    // Google OAuth client secrets
	{"dop_v1_ doo_v1_ dor_v1_", hex, 64, 0},                        // DigitalOcean
	{"LTAI", alnum, 20, 20},                                        // Alibaba Cloud
	{"HRKU-", urlSafe, 36, 0},                                      // Heroku
	{"nfp_ nfc_ nfo_ nfu_ nfb_", alnum, 36, 0},                     // Netlify
	{"cfk_ cfut_ cfat_", alnum, 40, 0},                             // Cloudflare
	{"vcp_ vci_ vca_ vcr_ vck_", alnum, 24, 0},                     // Vercel
	{"sbp_ sbp_oauth_ sbp_v0_", hex, 40, 0},                        // Supabase
	{"sb_secret_", urlSafe, 20, 0},                                 // Supabase
	{"pscale_tkn_ pscale_pw_ pscale_oauth_", urlSafe, 32, 0},       // PlanetScale
	{"dapi", hex, 32, 32},                                          // Databricks
	{"hvs. hvb. hvr.", urlSafe, 24, 0},                             // HashiCorp Vault
	{"dp.pt. dp.st. dp.sa. dp.ct.", urlSafe | dot, 40, 0},          // Doppler
	{"dp.said. dp.scim. dp.audit.", alnum, 40, 0},                  // Doppler
	{"pul-", hex, 40, 0},                                           // Pulumi
	{"tskey-auth- tskey-api- tskey-client-", urlSafe, 20, 0},       // Tailscale
	{"tskey-scim- tskey-webhook-", urlSafe, 20, 0},                 // Tailscale
	{"glsa_", word, 32, 0},                                         // Grafana
	{"glc_ sntrys_ ops_eyJ", base64 | urlSafe, 60, 0},              // Grafana Cloud, Sentry, 1Password
	{"sntryu_ sntrya_ sntryi_ sntrym_", hex, 60, 0},                // Sentry
	{"AGE-SECRET-KEY-1 AGE-SECRET-KEY-PQ-1", upper | digit, 58, 0}, // age

	// Code hosting and work tracking.
	{"ghp_ gho_ ghu_ ghs_ ghr_", alnum, 30, 0},                                         // GitHub
	{"ghs_", urlSafe | dot, 100, 0},                                                    // GitHub's stateless installation tokens
	{"github_pat_", word, 40, 0},                                                       // GitHub
	{"glpat- gldt- glrt- glptt- gloas- glcbt- glagent- glsoat-", urlSafe | dot, 20, 0}, // GitLab
	{"glrtr- glft- glimt- glwt- glffct- GR1348941", urlSafe | dot, 20, 0},              // GitLab
	{"ATATT3 ATCTT3", urlSafe | equals, 60, 0},                                         // Atlassian
	{"ATBB", alnum, 32, 32},                                                            // Bitbucket
	{"lin_api_ lin_oauth_ ntn_", alnum, 40, 0},                                         // Linear, Notion
	{"PMAK-", hex | hyphen, 59, 0},                                                     // Postman

	// Package registries.
	{"npm_", alnum, 36, 0},
	{"pypi-", urlSafe, 50, 0},
	{"rubygems_", hex, 48, 0},
	{"oy2", lower | digit, 43, 43},          // NuGet
	{"cio cio_tp_", alnum, 32, 32},          // crates.io
	{"dckr_pat_ dckr_oat_", urlSafe, 24, 0}, // Docker Hub
	{"AKCp", alnum, 69, 69},                 // JFrog
	{"cmVmd", alnum, 59, 59},                // JFrog's reference tokens

	// Payment.
	{"sk_live_ sk_test_ rk_live_ rk_test_", alnum, 16, 0}, // Stripe
	{"sk_org", word, 32, 0},                               // Stripe's keys for an organization
	{"whsec_", base64, 24, 0},                             // Stripe and other webhooks
	{"sq0atp- sq0csp-", urlSafe, 22, 0},                   // Square
	{"EAAA EQAA", urlSafe, 60, 60},                        // Square
	{"shpat_ shpca_ shppa_ shpss_ shprt_", hex, 32, 0},    // Shopify
	{"access_token$production$", alnum | dollar, 49, 0},   // Braintree

	// Mail and chat.
	{"SG.", urlSafe | dot, 60, 0},                 // SendGrid
	{"key-", hex, 32, 32},                         // Mailgun
	{"xkeysib- xsmtpsib-", alnum | hyphen, 64, 0}, // Brevo
	{"SK", hex, 32, 32},                           // Twilio
	{"xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xoxc- xapp- xwfp-", alnum | hyphen, 20, 0}, // Slack

	// Models.
	{"sk-ant- sk-proj- sk-svcacct- sk-admin- sk-or-v1-", urlSafe, 20, 0}, // Anthropic, OpenAI, OpenRouter
	{"sk-", alnum, 32, 0},                   // OpenAI's older keys, and the many that copy them
	{"hf_ r8_", alnum, 30, 0},               // Hugging Face, Replicate
	{"gsk_ xai- pplx-", alnum, 40, 0},       // Groq, xAI, Perplexity
	{"nvapi- pcsk_ pckey_", urlSafe, 50, 0}, // NVIDIA, Pinecone
	{"lsv2_pt_ lsv2_sk_", word, 32, 0},      // LangSmith
}

// A recogniser returns the token that its marker belongs to, given the marker's
// place in the text, or an empty span. The search resumes near the span's end. So if it
// fails after reading far, it puts the empty span there, which keeps the search linear.
type recogniser struct {
	marker string
	token  func(text string, marker Span) Span
}

// A tokenIndex finds the recognisers for a place in a text by the two bytes there.
type tokenIndex struct {
	slots  [1 << 14]uint8 // for two ASCII bytes; 0 for none
	groups [][]recogniser
}

func slot(a, b byte) int { return int(a&0x7f)<<7 | int(b&0x7f) }

// next returns the first offset from i on at which a marker may start, or len(text).
func (x *tokenIndex) next(text string, i int) int {
	for ; i+1 < len(text); i++ {
		if x.slots[slot(text[i], text[i+1])] != 0 {
			return i
		}
	}
	return len(text)
}

// longWord returns the next run of characters that could hold a token, or an empty span at the end
// of text. It looks backwards from where such a run could end, and so reads little of ordinary text.
func longWord(text string, from int) Span {
	const shortest, tokenChar = 18, base64 | nameChar | tilde | dollar
	for end := from + shortest; end <= len(text); {
		start := tokenChar.start(text[end-shortest:], shortest)
		if start == 0 {
			return Span{end - shortest, tokenChar.end(text, end)}
		}
		end += start
	}
	return Span{len(text), len(text)}
}

var loadIndex = sync.OnceValue(func() *tokenIndex {
	x := &tokenIndex{groups: make([][]recogniser, 1)}
	add := func(r recogniser) {
		group := &x.slots[slot(r.marker[0], r.marker[1])]
		if *group == 0 {
			*group, x.groups = uint8(len(x.groups)), append(x.groups, nil)
		}
		x.groups[*group] = append(x.groups[*group], r)
	}
	for _, f := range formats {
		for prefix := range strings.FieldsSeq(f.prefixes) {
			add(recogniser{prefix, f.token})
		}
	}
	add(recogniser{"eyJ", webToken})
	add(recogniser{":AA", telegramToken})
	add(recogniser{"-us", mailchimpKey})
	add(recogniser{"Q~", entraSecret})
	for marker := range strings.FieldsSeq("MT Mj Mz ND NT Nj Nz OD OT") { // two digits, in base64
		add(recogniser{marker, discordToken})
	}
	return x
})

// overlap is how far before a token's end the search resumes. A token that
// follows directly would otherwise lose its prefix to the first one's body.
const overlap = 12

func findTokens(spans []Span, text string) []Span {
	x := loadIndex()
	for word := longWord(text, 0); word.Start < word.End; word = longWord(text, word.End) {
		if followsName(text, word) {
			spans = append(spans, word) // a credential of any form
		}
		spans = x.find(spans, text, word)
	}
	return spans
}

// find appends the tokens whose marker is in a word, or starts with the colon before it.
func (x *tokenIndex) find(spans []Span, text string, word Span) []Span {
	for i := x.next(text[:word.End], max(0, word.Start-1)); i < word.End; i = x.next(text[:word.End], i+1) {
		resume := i
		for _, r := range x.groups[x.slots[slot(text[i], text[i+1])]] {
			// Testing the last byte first spares most places the full comparison.
			last := len(r.marker) - 1
			if i+last >= len(text) || text[i+last] != r.marker[last] || !strings.HasPrefix(text[i:], r.marker) {
				continue
			}
			span := r.token(text, Span{i, i + len(r.marker)})
			if span.Start < span.End {
				spans = append(spans, span)
			}
			resume = max(resume, span.End-overlap)
		}
		i = resume
	}
	return spans
}

func (f format) token(text string, prefix Span) Span {
	// A prefix such as ghp_ counts even inside a word. One such as sk- is the end of many words, so it must start one.
	distinctive := prefix.End-prefix.Start >= 4 && text[prefix.End-1] == '_'
	if !distinctive && !startsWord(text, prefix.Start) {
		return Span{}
	}
	if f.most > 0 {
		text = text[:min(len(text), prefix.End+f.most+1)]
	}
	end := f.body.end(text, prefix.End)
	if length := end - prefix.End; length < f.least || f.most > 0 && (length > f.most || alnum.at(text, end)) {
		return Span{}
	}
	if text[end-1] == '.' {
		end-- // It ends the sentence.
	}
	return Span{prefix.Start, end}
}

// webToken recognises a JSON Web Token: three to five parts, of which the first is a JSON object in base64.
func webToken(text string, marker Span) Span {
	if !startsWord(text, marker.Start) {
		return Span{}
	}
	header := urlSafe.end(text, marker.End)
	end, parts := header, 1
	for parts < 5 && dot.at(text, end) && (parts < 3 || urlSafe.at(text, end+1)) {
		end, parts = urlSafe.end(text, end+1), parts+1
	}
	if parts < 3 || header-marker.Start < 12 {
		return Span{header, header}
	}
	return Span{marker.Start, end}
}

// telegramToken recognises a bot's number, a colon, and 35 characters that start with AA.
func telegramToken(text string, marker Span) Span {
	start, end := digit.start(text, marker.Start), urlSafe.end(text, marker.End)
	if marker.Start-start < 6 || end-marker.End < 32 || end-marker.End > 34 {
		return Span{}
	}
	return Span{start, end}
}

// discordToken recognises a bot's number in base64, six characters and a signature, with dots between them.
func discordToken(text string, marker Span) Span {
	if !startsWord(text, marker.Start) {
		return Span{}
	}
	id := alnum.end(text, marker.End)
	if length := id - marker.Start; length < 23 || length > 28 || !dot.at(text, id) || urlSafe.end(text, id+1) != id+7 || !dot.at(text, id+7) {
		return Span{}
	}
	if end := urlSafe.end(text, id+8); end >= id+8+27 {
		return Span{marker.Start, end}
	}
	return Span{}
}

// mailchimpKey recognises 32 hexadecimal digits and a data centre, such as -us14.
func mailchimpKey(text string, marker Span) Span {
	start, end := marker.Start-32, digit.end(text, marker.End)
	if end == marker.End || hex.start(text, marker.Start) > start || !startsWord(text, start) {
		return Span{}
	}
	return Span{start, end}
}

// entraSecret recognises a Microsoft Entra client secret: three characters, a digit, Q~ and 31 to 34 more.
func entraSecret(text string, marker Span) Span {
	const body = urlSafe | dot | tilde
	start := marker.Start - 4
	if !digit.at(text, marker.Start-1) || !body.at(text, start) || !startsWord(text, start) {
		return Span{}
	}
	end := body.end(text[:min(len(text), marker.End+36)], marker.End)
	if length := end - marker.End; length < 31 || length > 35 {
		return Span{}
	}
	return Span{start, end}
}
