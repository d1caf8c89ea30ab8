package learn

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/scaffold"
	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/links"
)

// maxValues bounds each list that is learnt. That keeps a policy readable, and memory bounded.
const maxValues = 100

type set map[string]bool

// add reports false if there is no room.
func (s set) add(text string) bool {
	if !s[text] && len(s) < maxValues {
		s[text] = true
	}
	return s[text]
}

func (s set) sorted() []string { return slices.Sorted(maps.Keys(s)) }

// A form is a way in which a value is learnt. Each value is learnt in one.
type form int

const (
	asItself form = iota
	asHost
	asFolder
	asCommand
	asNumber
	asDigits // an amount in a string
	forms
)

// An argument holds what was seen at one path of a tool's arguments. A list stands for its elements.
type argument struct {
	name, path string
	role       role
	parent     *argument
	members    map[string]*argument // of objects here
	isMap      bool                 // their keys are too many to be names

	calls     int  // how many calls sent it
	lastCall  int  // the number of the latest of those
	lastForm  form // of the latest value
	list      bool // some value was a list, or the path leads through one
	isChoice  bool // the schema lists its values
	hasScalar bool // some value was no object

	objects, objectsInLists int

	uses     [forms]int
	values   map[string]*value // those learnt as themselves, by their identity
	hosts    set
	bareURLs bool // some URL had no scheme
	folders  folders
	commands [2]commands
	low      float64
	high     float64
	digits   int

	// Of the values that had no other form, these were not kept either.
	surplus    int // there was no room
	unwritable int // a secret, free text or a moment
	tokens     int // it looks random, so it may be a secret
	unjudged   int // no rule can admit it

	mail        int // how many values were mail addresses
	domains     set // of those
	links       set // the hosts that its text led to
	linksUnsure bool
}

type value struct {
	json any
	uses int
}

func newArgument(name, path string, r role) *argument {
	return &argument{name: name, path: path, role: r, members: map[string]*argument{},
		values: map[string]*value{}, hosts: set{}, folders: folders{}, domains: set{}, links: set{}}
}

func (a *argument) isInMap() bool { return a.parent != nil && (a.parent.isMap || a.parent.isInMap()) }

// add learns one value. It is not the call's first if more is true.
func (a *argument) add(raw any, more bool) {
	a.hasScalar = true
	f := a.generalise(jsonval.Of(raw))
	if more && f != a.lastForm { // a rule tests all of a list for one form or all for another
		a.unjudged++
	}
	a.lastForm = f
	if a.uses[f]++; f == asItself {
		a.keep(raw)
	}
}

// generalise learns a value in the form that suits it, if there is one.
func (a *argument) generalise(v jsonval.Value) form {
	text := v.Text
	switch {
	case a.isChoice, a.role >= textRole, a.role == setupRole:
	case a.role == commandRole:
		if addCommands(&a.commands, v) {
			return asCommand
		}
	case v.Kind == jsonval.Number && !a.role.steers() && a.role != targetRole && math.Abs(v.Float) < 1e15:
		a.low, a.high = min(a.low, v.Float), max(a.high, v.Float)
		return asNumber
	case v.Kind != jsonval.String:
	case a.role == amountRole && decimal.MatchString(text):
		a.digits = max(a.digits, len(decimal.FindStringSubmatch(text)[1]))
		return asDigits
	case a.addHost(text):
		return asHost
	case (a.role == pathRole || a.looksLikePath(text)) && a.folders.add(text):
		return asFolder
	}
	return asItself
}

func (a *argument) looksLikePath(text string) bool {
	if a.role == endRole {
		return strings.Contains(text, "/") || filename.MatchString(text) && !strings.Contains(text, "@")
	}
	return !a.list && a.role != urlRole && (strings.HasPrefix(text, "/") || strings.HasPrefix(text, "./") || drive.MatchString(text)) && !isProse(text)
}

const urlStart, urlEnd = `^(?:https?://)?`, `(?::\d+)?(?:[/?#].*)?$`

var bareURL = regexp.MustCompile(`^([a-z0-9.-]+\.[a-z]+|localhost)` + urlEnd)

func (a *argument) addHost(text string) bool {
	if host, ok := links.HostOf(text); ok && !strings.Contains(text, " ") || ok && a.role == urlRole {
		return (a.hosts[host] || !holdsSecret(host)) && a.hosts.add(host)
	}
	if a.role != urlRole {
		return false
	}
	match := bareURL.FindStringSubmatch(text)
	a.bareURLs = a.bareURLs || match != nil
	return match != nil && a.hosts.add(match[1])
}

// keep remembers a value itself.
func (a *argument) keep(raw any) {
	v := jsonval.Of(raw)
	identity, isScalar := v.Identity()
	if !isScalar {
		identity = "#" + string(jsonval.Encode(raw))
	}
	if v.Kind == jsonval.String && a.role < textRole && strings.Contains(v.Text, "@") {
		if match := mailAddress.FindStringSubmatch(v.Text); match != nil && a.domains.add(strings.ToLower(match[1])) {
			a.mail++
		}
	}
	switch {
	case a.values[identity] != nil:
		a.values[identity].uses++
	case len(a.values) == maxValues:
		a.surplus++
	case !a.canWrite(raw):
		a.unwritable++
	case a.isToken(identity):
		a.tokens++
	default:
		a.values[identity] = &value{raw, 1}
	}
}

func (a *argument) canWrite(raw any) bool {
	v := jsonval.Of(raw)
	switch {
	case v.Kind == jsonval.Bool:
		return true
	case a.role == secretRole, a.role >= textRole && !a.isChoice, len(v.Text) > maxValue:
		return false
	case v.Kind == jsonval.List || v.Kind == jsonval.Object:
		return canWriteWhole(raw)
	case v.Kind != jsonval.String:
	case a.role == commandRole && !a.isChoice:
		words := strings.Fields(v.Text)
		return !strings.ContainsAny(v.Text, "'\"#\n") && !slices.Contains(words, "echo") && !holdsSecret(v.Text) && canWrite(words)
	case moment.MatchString(v.Text), detect.IsSecret(a.name, v.Text), strings.Contains(v.Text, "://") && strings.Contains(v.Text, "@"):
		return false
	case isProse(v.Text) && !a.isChoice && (!a.role.receives() || !strings.Contains(v.Text, "@")):
		return false
	}
	return !holdsSecret(raw)
}

// canWriteWhole is for a list of words, or an object of variables.
func canWriteWhole(raw any) bool {
	v, words := jsonval.Of(raw), []string{""}
	for _, element := range v.List() {
		words = append(words, fmt.Sprint(element))
	}
	for name, member := range v.Object() {
		words = append(words, fmt.Sprint(name, "=", member))
	}
	return canWrite(words) && !holdsSecret(raw) && !strings.Contains(string(jsonval.Encode(raw)), "null")
}

// addLinks notes the hosts that a text leads to.
func (a *argument) addLinks(v jsonval.Value) {
	if a.linksUnsure {
		return
	}
	hosts, ok := links.HostsIn(v.Text)
	a.linksUnsure = !ok || v.Kind != jsonval.String || slices.ContainsFunc(hosts, func(host string) bool { return !a.links.add(host) })
}

// outside returns the conditions that hold together for a value unlike all that were seen.
func (a *argument) outside(withCare bool) (conditions []scaffold.Condition) {
	unless := func(op string, value any) {
		c := a.condition(op, value)
		c.Not = true
		conditions = append(conditions, c)
	}
	if a.uses[asHost] > 0 {
		if a.bareURLs {
			unless("regex", urlStart+oneOf(a.hosts)+urlEnd)
		}
		unless("host_in", a.hosts.sorted())
	}
	if a.uses[asFolder] > 0 {
		unless("under", a.folders.list(withCare))
	}
	for _, list := range a.commands {
		if len(list) > 0 {
			unless("command_in", list.list())
			// A refusal lists the commands of a condition that stands by itself, but not of one within "any".
			last := len(conditions) - 1
			conditions[last] = scaffold.Condition{Any: []scaffold.Condition{conditions[last]}}
		}
	}
	if a.uses[asNumber] > 0 {
		conditions = append(conditions, scaffold.AnyOf(a.condition("lt", withRoom(a.low)), a.condition("gt", withRoom(a.high))))
	}
	if a.uses[asDigits] > 0 {
		unless("regex", fmt.Sprintf(`^\d{1,%d}`, a.digits)+fraction)
	}
	if a.hasOnlyKnownDomains() {
		unless("regex", `(?i)^`+mailbox+oneOf(a.domains)+`$`)
	} else if len(a.values) > 0 {
		var values []any
		for _, identity := range slices.Sorted(maps.Keys(a.values)) {
			values = append(values, a.values[identity].json)
		}
		conditions = append(conditions, a.condition("not_in", values))
	}
	if conditions == nil && a.tokens > 0 {
		conditions = append(conditions, scaffold.IsSent(a.path))
	}
	return conditions
}

// hasOnlyKnownDomains reports whether there were too many values to list, all of them addresses at a few domains.
func (a *argument) hasOnlyKnownDomains() bool { return a.surplus > 0 && a.mail == a.uses[asItself] }

func (a *argument) condition(op string, value any) scaffold.Condition {
	if a.list {
		return scaffold.Condition{Paths: []string{a.path}, Op: op, Value: value}
	}
	return scaffold.Condition{Path: a.path, Op: op, Value: value}
}

func oneOf(names set) string {
	quoted := names.sorted()
	for i, name := range quoted {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "(?:" + strings.Join(quoted, "|") + ")"
}

// withRoom doubles a bound, and rounds it to two digits.
func withRoom(bound float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(2*bound, 'e', 1, 64), 64)
	return rounded
}

// once counts the values that were seen just once. Divided by the number of
// uses, it is Good and Turing's estimate of the chance that the next value is new.
func (a *argument) once() (n int) {
	for _, v := range a.values {
		if v.uses == 1 {
			n++
		}
	}
	return n
}
