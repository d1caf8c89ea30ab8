package risk

import (
	"regexp"
	"strings"
)

// A role says how reliably a word names the action.
type role int

const (
	noun       role = iota + 1 // hints at an action, when there is no verb: git_status, bash
	proseVerb                  // is a verb only in a description: "Returns the time", but return_item
	verbOrNoun                 // is the action only if it comes first: run_job, but get_run
	verb
)

type meaning struct {
	category Category
	role     role
}

var vocabulary = index(map[meaning]string{
	{Read, verb}: `get fetch retrieve read describe show find lookup inspect enumerate explain analyze analyse
		compare summarize summarise browse explore locate obtain examine discover detect identify
		whoami ls cat grep glob`,
	{Read, verbOrNoun}: `list search query view check count preview peek poll validate verify lint diff blame
		screenshot extract calculate estimate suggest recommend ping`,
	{Read, proseVerb}: `return display look compute`,
	{Read, noun}: `status info details stats statistics summary history log logs metrics messages requests
		documentation docs snapshot help health version schema metadata tree exists`,

	{Write, verb}: `create add insert append prepend put write save update upsert edit modify alter set rename move
		replace upload send publish submit assign unassign attach detach enable disable approve reject invite
		register unregister subscribe unsubscribe configure apply restore revert undo mark push fill
		activate deactivate unarchive unlock unlink reopen rotate resize duplicate manage
		cancel abort repair rebuild reindex
		mkdir mv cp chmod chown hset sadd zadd lpush rpush xadd incr decr`,
	{Write, verbOrNoun}: `post patch change copy clone fork merge rebase commit checkout stash pull sync import
		export download store record comment reply forward share link label tag pin star like follow lock block
		archive close resolve complete finalize finalise confirm accept decline dismiss acknowledge
		schedule book reserve grant install init initialize provision make new generate draw fix transition
		toggle switch pause resume mute notify remember join leave sign login logout
		click tap type press drag select navigate place capture swap convert transform scale extrude
		render format mount unmount tweet`,

	{Execute, verb}: `execute exec eval evaluate invoke spawn launch restart reboot rerun redeploy sudo`,
	{Execute, verbOrNoun}: `run call trigger start stop deploy dispatch test build compile migrate retry replay
		inject interpret`,
	{Execute, noun}: `bash sh zsh shell powershell pwsh terminal cmd command commands script ssh repl interpreter
		python javascript applescript osascript sql cli kubectl executor runner`,

	{Financial, verb}:       `pay buy sell withdraw reimburse disburse donate`,
	{Financial, verbOrNoun}: `charge refund transfer purchase deposit trade payout bill mint stake unstake bid`,

	{Destructive, verb}: `delete del remove rm rmi rmdir destroy drop truncate purge wipe erase nuke shred kill
		terminate revoke uninstall prune expunge obliterate discard evict overwrite teardown deprovision
		decommission forget flushall flushdb shutdown clear flush zap hdel srem zrem xdel`,
	{Destructive, verbOrNoun}: `reset empty trash clean cleanup rollback ban`,
})

// objects raise the category of a verb that changes them: create_invoice, send_command.
var objects = index(map[Category]string{
	Execute: `command commands cmd shell bash sql run execution`,
	Financial: `payment payments payout payouts invoice invoices charge charges refund refunds subscription
		subscriptions billing money funds transfer transfers withdrawal deposit purchase order orders trade
		eth btc usdc`,
	Destructive: `deletion removal destruction termination trash`,
})

// pairs are verbs that mean more beside certain words, in either order.
var pairs = map[string]struct {
	category Category
	beside   wordSet
}{
	"query":  {Execute, set(`sql mysql mssql psql postgres postgresql sqlite db database cypher graphql raw`)},
	"swap":   {Financial, set(`token tokens coin coins asset assets`)},
	"send":   {Financial, set(`transaction tx token tokens coins`)},
	"sign":   {Financial, set(`transaction tx`)},
	"find":   {Write, set(`replace`)},
	"apply":  {Execute, set(`migration migrations`)},
	"push":   {Destructive, set(`force`)},
	"format": {Destructive, set(`disk drive volume partition device`)},
}

// notMoney are words beside which an object such as "order" is about something else.
var notMoney = set(`sort z tab column display layer topic queue event events webhook push file files data`)

func index[V comparable](lists map[V]string) map[string]V {
	byWord := map[string]V{}
	for value, words := range lists {
		for word := range strings.FieldsSeq(words) {
			if _, ok := byWord[word]; ok {
				panic("risk: " + word + " has two meanings")
			}
			byWord[word] = value
		}
	}
	return byWord
}

type wordSet map[string]bool

func set(words string) wordSet { return index(map[bool]string{true: words}) }

// first returns the first of the words that is in the set, or "".
func (s wordSet) first(words []string) string {
	for _, word := range words {
		if s[word] {
			return word
		}
	}
	return ""
}

var (
	wordPattern = regexp.MustCompile(`\pL+`)
	wordStart   = regexp.MustCompile(`\p{Lu}\p{Ll}+`)
	acronym     = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	// Only long verbs are safe to split off: "dropbox" and "address" hold none.
	runTogether = regexp.MustCompile(`\b(delete|destroy|remove|truncate|purge|execute|create|update)(?:s\b|(\pL{3,}))|\b(run|exec)(command|cmd|code|script|shell|sql)`)
)

// Words returns the lower-case words of a name in snake, kebab, dotted or camel form.
func Words(name string) []string {
	name = acronym.ReplaceAllString(wordStart.ReplaceAllString(name, " $0"), "$1 $2")
	name = strings.Join(wordPattern.FindAllString(strings.ToLower(name), -1), " ")
	return strings.Fields(runTogether.ReplaceAllString(name, "$1$3 $2$4"))
}
