package risk

import (
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/vet/toollist"
)

// Traits are what a category does not say: what a tool can reach, and how data moves through it.
type Traits uint

// The traits.
const (
	RunsCode Traits = 1 << iota
	Installs
	Merges
	Deploys
	ReadsSecrets // the environment, or credentials

	ReadsUntrusted // text that a stranger may have written
	ReadsPrivate
	Sends
	SendsFiles // reads private data and sends it in one call

	// Powers are the traits that a careful policy asks about on every call.
	Powers = RunsCode | Installs | Merges | Deploys | ReadsSecrets
)

var traitNames = []string{
	"runs arbitrary code", "installs software", "merges changes", "deploys", "reads the environment or credentials",
	"reads untrusted text", "reads private data", "sends data out", "uploads local files",
}

// Has reports whether t has any of the traits.
func (t Traits) Has(anyOf Traits) bool { return t&anyOf != 0 }

// Names returns a phrase for each trait, such as "runs arbitrary code".
func (t Traits) Names() (names []string) {
	for i, name := range traitNames {
		if t.Has(1 << i) {
			names = append(names, name)
		}
	}
	return names
}

func (t Traits) String() string { return strings.Join(t.Names(), ", ") }

func (t Traits) when(condition bool) Traits {
	if !condition {
		return 0
	}
	return t
}

// TraitsOf guesses a tool's traits, whichever action is chosen.
func TraitsOf(t toollist.Tool) Traits {
	selectors, _ := Selectors(t)
	s := subjectOf(t)
	traits := s.powers()
	for _, selector := range selectors {
		for _, c := range selector.Choices {
			traits |= c.Traits
			if name, ok := c.Value.(string); ok && selector.isNamedSo() {
				s.name = append(s.name, Words(name)...)
				s.mayRead = s.mayRead || c.Category == Read
			}
		}
	}
	return traits | s.flows(traits)
}

// OwnPowers returns those of [Powers] that the tool has apart from the values of its selectors.
func OwnPowers(t toollist.Tool) Traits { return subjectOf(t).powers() }

// A subject holds the parts of a definition from which traits are guessed.
type subject struct {
	tool          toollist.Tool
	category      Category
	name, opening []string // the words of the name and of the description's first sentence
	mayRead       bool     // the tool returns data, rather than just confirming a change
}

func subjectOf(t toollist.Tool) subject {
	s := subject{tool: t, category: Rate(t).Category, name: Words(t.Name), opening: Words(FirstSentence(t.Description()))}
	s.mayRead = s.category <= Other || claimsReadOnly(t) || gathering.first(s.name) != "" || returnsContent.MatchString(t.Description())
	return s
}

// says reports whether the name or the first sentence has one of the words.
func (s subject) says(words wordSet) bool { return s.named(words) || words.first(s.opening) != "" }

func (s subject) named(words wordSet) bool { return words.first(s.name) != "" }

// does reports whether the name has one of the verbs, or the description opens with one.
func (s subject) does(verbs wordSet) bool {
	opens := len(s.opening) > 0 && (verbs[s.opening[0]] || verbs[strings.TrimSuffix(s.opening[0], "s")])
	return s.category != Read && (s.named(verbs) || opens)
}

var (
	gathering = set(`get read list search find fetch query download export clone sync scrape crawl extract navigate browse open`)
	// An edit that answers with a diff shows the lines around it.
	returnsContent = regexp.MustCompile(`(?i)\breturns? (\S+ ){0,3}(diff|contents?)\b`)

	codeWords = set(`exec eval evaluate sudo spawn interpret bash sh zsh shell powershell pwsh terminal cmd command commands
		script scripts ssh repl interpreter python javascript js applescript osascript cli kubectl code snippet cell process`)
	databaseWords = set(`sql mysql mssql psql postgres postgresql sqlite cypher graphql query statement`)
	installing    = set(`install reinstall`)
	adding        = set(`add upgrade update`)
	software      = set(`package packages dependency dependencies plugin plugins extension extensions`)
	merging       = set(`merge automerge`)
	notMerging    = set(`create open update edit comment note notes close cells pdf pdfs`) // create_merge_request
	deploying     = set(`deploy redeploy rollout promote`)
	applying      = set(`apply create trigger start run publish upgrade`)
	deployed      = set(`deployment release terraform tf helm kubectl k8s manifest stack migration migrations package`)
	goesLive      = regexp.MustCompile(`\bto (production|prod|staging)\b`)

	secretWords = set(`env envs printenv getenv environ dotenv secret secrets credential credentials password passwords cookie cookies keychain`)
	holdsSecret = regexp.MustCompile(`^environment$|\b(env(ironment)? var(iable)?s?|(process|server s|system) environment|(get|read|dump|print|show) environment$|` +
		`(api|access|private|secret) (key|token)s?|connection string)\b`)
)

func (s subject) powers() Traits {
	name, opening := strings.Join(s.name, " "), strings.Join(s.opening, " ")
	runs := s.category >= Execute && (s.runsProgram() || s.runsStatement())
	// "with an API key" says what the tool needs, not what it returns.
	opening = needs.ReplaceAllString(opening, "")
	readsSecrets := s.named(secretWords) && !slices.Contains(s.name, "scanning") || holdsSecret.MatchString(name) || holdsSecret.MatchString(opening)
	return RunsCode.when(runs) |
		Installs.when(s.does(installing) || s.does(adding) && s.named(software)) |
		Merges.when(s.does(merging) && !s.named(notMerging)) |
		Deploys.when(s.does(deploying) || s.does(applying) && (s.named(deployed) || goesLive.MatchString(opening))) |
		ReadsSecrets.when(readsSecrets && (s.mayRead || s.category == Read))
}

var (
	needs     = regexp.MustCompile(`\b(with|using|requires?|needs?|after|by)\b.*`)
	saysItRun = regexp.MustCompile(`(?i)\b(run|execut|evaluat)\w* (\S+ ){0,3}(code|source|snippets?|commands?|scripts?|javascript|python|expressions?|programs?)\b`)
)

// runsProgram reports whether the caller of an Execute tool supplies a program, as opposed to starting a fixed job.
func (s subject) runsProgram() bool {
	parameter := programParameter(s.tool)
	named, _ := nameClues(strings.Join(s.name, " "))
	return worst(named) == Execute && (s.named(codeWords) || slices.Equal(s.name, []string{"execute"})) ||
		parameter != "" && !s.says(databaseWords) && lastWord(parameter) != "sql" || saysItRun.MatchString(s.tool.Description())
}

func (s subject) runsStatement() bool {
	return programParameter(s.tool) != "" || s.category == Execute && s.says(databaseWords) && (s.named(databaseWords) || s.named(executing)) &&
		(canWrite.MatchString(strings.ToLower(s.tool.Description()+" "+strings.Join(s.name, " "))) || s.tool.Description() == "")
}

var (
	executing = set(`run execute`)

	// Strangers write to these.
	webWords = set(`web website websites webpage internet online url urls http https browser browse crawl scrape rss news
		tweet tweets reddit youtube tube wikipedia`)
	inboxWords = set(`mail mails email emails gmail inbox mailbox sms slack discord telegram whatsapp chat chats comment comments
		issue issues ticket tickets reviews discussion discussions notifications calendar attachment attachments feedback`)
	// These mean other things on a server that says it reaches nothing outside.
	maybeInboxWords = set(`message messages thread threads channel channels conversation conversations replies post posts
		feed page pages pull merge pr prs review`)

	privateWords = set(`file files directory directories folder folders drive document documents note notes notebook memory memories
		graph node nodes entity entities database databases db table tables sql row rows record records collection bucket
		customer customers contact contacts user users member members employee employees patient patients account accounts profile
		mail mails email emails gmail inbox mailbox sms slack chat chats messages conversation conversations calendar
		invoice invoices payment payments order orders transaction transactions balance charges subscription subscriptions
		repo repos repository repositories git commit commits diff config configuration settings log logs
		clipboard spreadsheet sheet sheets task tasks project projects workspace private internal confidential personal`)
	publicWords = set(`doc docs documentation help example examples demo demonstrates simulates public time timezone date weather forecast
		version health ping echo sum add calculate compute convert format validate random logo dictionary translate geocode`)
	browserWords  = set(`browser puppeteer playwright`)
	browserStores = set(`storage localstorage sessionstorage config`)

	sending    = set(`send post publish reply forward share upload push comment tweet invite notify submit email mail sms broadcast webhook`)
	writing    = set(`create add update edit write open new`)
	sentOut    = set(`issue comment note review request pr gist repository message event webhook post ticket discussion call email mail`)
	entering   = set(`type fill press navigate select drop dialog submit goto`)
	handing    = set(`upload drop attach`)
	requesting = set(`http https curl request call api`)

	addressees = set(`to cc bcc recipient recipients attendees channel repo`)
	urlNames   = set(`url urls href link endpoint webhook`)
	// These hold a URL only if their description says so.
	maybeURLNames = set(`uri uris source src target address location page site`)
	describesURL  = regexp.MustCompile(`(?i)\b(urls?|https?)\b`)
	pathNames     = set(`path paths file files filepath filename`)
)

// flows returns the traits that say how data moves, given the tool's powers.
func (s subject) flows(powers Traits) Traits {
	if powers.Has(RunsCode) && s.runsProgram() {
		return ReadsUntrusted | ReadsPrivate | Sends // a program can do all three
	}
	annotations := s.tool.Annotations()
	closed := annotations["openWorldHint"] == false
	// Some SDKs send openWorldHint and destructiveHint as true for every tool, which says nothing.
	open := annotations["openWorldHint"] == true && annotations["destructiveHint"] != true
	changes := s.category != Read && !claimsReadOnly(s.tool)
	inBrowser := s.says(browserWords) || slices.Contains(s.name, "navigate")
	takesURL, takesPath, takesAddressee := s.parameters()
	fetches := takesURL && (s.mayRead || open || s.named(requesting))

	// Whatever a browser tool does, it answers with the page.
	web := inBrowser || fetches || s.mayRead && (s.named(webWords) || !closed && s.says(webWords))
	untrusted := web || s.mayRead && (open || s.named(inboxWords) || !closed && (s.says(inboxWords) || s.named(maybeInboxWords)))
	private := powers.Has(ReadsSecrets|RunsCode) ||
		s.mayRead && (inBrowser && s.named(browserStores) || !inBrowser && s.named(privateWords) || !web && s.says(privateWords))
	// Whatever else a tool reads is likely its user's own, unless it is plainly public.
	private = private || s.category == Read && !untrusted && !s.says(publicWords)
	// A URL that the caller chooses carries data to its host.
	sends := takesURL || changes && (open || takesAddressee || s.does(sending) || s.named(writing) && s.named(sentOut) && !closed ||
		inBrowser && s.named(entering))
	uploads := changes && takesPath && s.named(handing)
	return ReadsUntrusted.when(untrusted) | ReadsPrivate.when(private) | Sends.when(sends) | (ReadsPrivate | Sends | SendsFiles).when(uploads)
}

// parameters reports whether the caller chooses a URL, a local file, or who gets the data.
func (s subject) parameters() (url, path, addressee bool) {
	for _, a := range s.tool.Arguments() {
		if last := lastWord(a.Name); holdsText(a.Schema) && len(a.Enum()) == 0 {
			url = url || isURL(a)
			path = path || pathNames[last]
			addressee = addressee || addressees[last] && (last != "to" || s.says(inboxWords) || s.says(maybeInboxWords))
		}
	}
	return url, path, addressee
}

func isURL(a toollist.Argument) bool {
	last, format := lastWord(a.Name), a.Schema["format"]
	return urlNames[last] || format == "uri" || format == "url" || maybeURLNames[last] && describesURL.MatchString(a.Description())
}

// TraitsOfItem guesses a prompt's traits as a tool's. A resource brings in the web's text, or else the server's own data.
func TraitsOfItem(i toollist.Item) Traits {
	switch i.Kind {
	case toollist.Prompt:
		traits := TraitsOf(i.AsTool())
		// Most prompts are only text, and one named "review" reads no reviews.
		return traits.when(traits.Has(Powers|Sends) || Rate(i.AsTool()).Category == Read)
	case toollist.Instructions:
		return 0
	}
	uri := strings.ToLower(i.Name)
	if strings.HasPrefix(uri, "http:") || strings.HasPrefix(uri, "https:") {
		return ReadsUntrusted | Sends.when(i.Kind == toollist.Template)
	}
	return ReadsPrivate | ReadsUntrusted.when(inboxWords.first(Words(i.Name)) != "" || webWords.first(Words(i.Name)) != "")
}
