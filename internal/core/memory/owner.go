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
func (o *Owner) Facts(item Item) []store.Fact {
	if item.Label {
		return o.appendLabel(nil, item.Of, item.Value)
	}
	return o.appendValue(nil, item.Of, item.Value, true)
}

func (o *Owner) appendLabel(facts []store.Fact, of *Declaration, value string) []store.Fact {
	facts, f := grow(facts)
	o.setFact(f, of, store.Scope(of.Scope), "", value)
	if of.SessionFor > 0 && o.Session != "" {
		facts, f = grow(facts)
		o.setFact(f, of, store.ScopeSession, "", value)
		f.For = of.SessionFor
	}
	return facts
}

func (o *Owner) appendValue(facts []store.Fact, of *Declaration, value string, reading bool) []store.Fact {
	scope := store.Scope(of.Scope)
	if of.EitherWay {
		scope = store.ScopeSession
	}
	if o.Anyone && (!reading || scope == store.ScopeSession || scope == store.ScopeGrant) {
		return facts
	}
	facts, f := grow(facts)
	o.setFact(f, of, scope, of.ValuesPer, value)
	if strings.IndexByte(value, '@') < 0 {
		return facts
	}
	if f.Value = foldAddress(value); reading && f.Value != value { // stores also have addresses in the case in which they came
		facts, f = grow(facts)
		o.setFact(f, of, scope, of.ValuesPer, value)
	}
	return facts
}

// grow adds a fact to be filled in where it lies, since a whole one is slow to copy.
func grow(facts []store.Fact) ([]store.Fact, *store.Fact) {
	facts = append(facts, store.Fact{})
	return facts, &facts[len(facts)-1]
}

func (o *Owner) setFact(f *store.Fact, of *Declaration, scope store.Scope, per, value string) {
	f.Key.Kind, f.Key.Counter, f.Key.Scope, f.Key.Per, f.Value, f.For = store.KindMemory, of.Name, scope, per, value, of.For
	o.Locate(&f.Key, of.Policy)
	if of.AllServers && scope == store.ScopeGrant {
		f.Key.Scope, f.Key.Server = scopeAllServers, ""
	}
}

var address = regexp.MustCompile(`^[!#-'*+.-9=?A-Z^-~-]+@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+$`)

// foldAddress puts an ASCII mail address in lower case, and leaves any other value alone.
func foldAddress(value string) string {
	if lower := strings.ToLower(value); lower != value && !strings.Contains(value, "/") && address.MatchString(value) {
		return lower
	}
	return value
}

// Write stores labels and values, in one round trip.
func (o *Owner) Write(ctx context.Context, items []Item) error {
	facts := make([]store.Fact, 0, len(items))
	for _, item := range items {
		if item.Label {
			facts = o.appendLabel(facts, item.Of, item.Value)
		} else {
			facts = o.appendValue(facts, item.Of, item.Value, false)
		}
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
