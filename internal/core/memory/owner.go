package memory

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/core/storeclient"
	"github.com/callgate/callgate/store"
)

// ErrNoStore refuses a call whose limit or label a restart would wipe out.
var ErrNoStore = errors.New("the policy has a limit or a label that must outlast the process, and Options.Store is not set; " +
	"set it to a store from package sqlitestore, or to callgate.NewMemoryStore(nil) if a restart may forget them")

// An Owner is a caller at one moment, as the store knows it.
type Owner struct {
	Store                  *storeclient.Client
	Server, Grant, Session string
	Now                    time.Time
	DryRun                 bool

	// Volatile says that nobody chose the store, so that it may hold only what a restart may forget.
	Volatile bool

	// Anyone says that the caller cannot be told from others, so that nothing is remembered for it.
	Anyone bool
}

// Locate fills in whose a key is, by its scope.
func (o *Owner) Locate(k *store.Key, policyName string) {
	k.Server, k.DryRun = o.Server, o.DryRun
	switch k.Scope {
	case store.ScopeGrant:
		k.Owner = o.Grant
	case store.ScopeSession:
		k.Owner, k.Session = o.Grant, o.Session
	case store.ScopePolicy:
		k.Owner = policyName
	case store.ScopeGlobal:
		k.Server = ""
	}
}

// CanKeep returns [ErrNoStore] if a label needs a store that the guard does not have.
func (o *Owner) CanKeep(label *Declaration) error {
	if o.Volatile && store.Scope(label.Scope) != store.ScopeSession {
		return ErrNoStore
	}
	return nil
}

// scopeAllServers is one grant on every server of the store.
const scopeAllServers store.Scope = "grant on all servers"

// Facts returns the facts under which the store may hold an item.
func (o *Owner) Facts(item Item) []store.Fact { return o.appendFacts(nil, &item, true) }

func (o *Owner) appendFacts(facts []store.Fact, item *Item, reading bool) []store.Fact {
	d, value := item.Of, foldAddress(item.Value)
	scope := store.Scope(d.Scope)
	if d.EitherWay && !item.Label {
		scope = store.ScopeSession
	}
	if o.Anyone && !item.Label && (!reading || scope == store.ScopeSession || scope == store.ScopeGrant) {
		return facts
	}
	facts = o.appendFact(facts, item, scope, value, d.For)
	if reading && value != item.Value { // stores also have addresses in the case in which they came
		facts = o.appendFact(facts, item, scope, item.Value, d.For)
	}
	if item.Label && d.SessionFor > 0 && o.Session != "" {
		facts = o.appendFact(facts, item, store.ScopeSession, value, d.SessionFor)
	}
	return facts
}

func (o *Owner) appendFact(facts []store.Fact, item *Item, scope store.Scope, value string, lasts time.Duration) []store.Fact {
	facts = slices.Grow(facts, 1)[:len(facts)+1]
	d, f := item.Of, &facts[len(facts)-1]
	*f = store.Fact{}
	f.Key.Kind, f.Key.Counter, f.Key.Scope, f.Value, f.For = store.KindMemory, d.Name, scope, value, lasts
	o.Locate(&f.Key, d.Policy)
	if d.AllServers && scope == store.ScopeGrant {
		f.Key.Scope, f.Key.Server = scopeAllServers, ""
	}
	if !item.Label {
		f.Key.Per = d.ValuesPer
	}
	return facts
}

var address = regexp.MustCompile(`^[!#-'*+.-9=?A-Z^-~-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$`)

// foldAddress puts an ASCII mail address in lower case, and leaves any other value alone.
func foldAddress(value string) string {
	if strings.IndexByte(value, '@') < 0 {
		return value
	}
	if lower := strings.ToLower(value); lower != value && !strings.Contains(value, "/") && address.MatchString(value) {
		return lower
	}
	return value
}

// Write stores labels and values, in one round trip.
func (o *Owner) Write(ctx context.Context, items []Item) error {
	facts := make([]store.Fact, 0, len(items))
	for i := range items {
		facts = o.appendFacts(facts, &items[i], false)
	}
	if len(facts) == 0 {
		return nil
	}
	if err := o.Store.Remember(ctx, o.Now, o.Grant, facts); err != nil {
		return fmt.Errorf("writing memory: %w", err)
	}
	return nil
}

// LabelNames returns the names of the labels among some items, sorted.
func LabelNames(items []Item) (names []string) {
	for _, item := range items {
		if item.Label {
			names = append(names, item.Of.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
