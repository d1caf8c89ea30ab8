// Package pin holds a server to the definitions that were saved when it was vetted.
package pin

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/callgate/callgate/cmd/callgate/internal/grade"
	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/cmd/callgate/internal/tooldiff"
	"github.com/callgate/callgate/internal/vet/termtext"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// maxLogged bounds the log, and the memory of it, for a server whose tools never stop changing.
const maxLogged = 1000

// A Pin is what one server listed when it was vetted. It is safe for concurrent use.
type Pin struct {
	path   string
	file   toollist.Listing // may hold other servers too
	server string           // this one's name in the file
	own    toollist.Listing
	masker mask.Masker
	log    *slog.Logger

	pinned    map[identity][]toollist.Item // a server may list a name twice
	resources map[string]bool              // the descriptions of resources and templates

	mu     sync.Mutex
	logged map[[sha256.Size]byte]bool
}

type identity struct {
	kind toollist.Kind
	name string
}

// Read reads a saved scan or tool list. The server's name chooses among those of a
// configuration's scan. Secrets are the values that the server is given, which no log may show.
func Read(path, server string, secrets []string, log *slog.Logger) (*Pin, error) {
	page, err := toollist.Read(path)
	if err != nil {
		return nil, err
	}
	if server != "" && slices.Contains(page.Skipped, server) {
		return nil, fmt.Errorf("%s: the server %q had failed or was disabled when this was saved; scan it again", path, server)
	}
	own, err := page.Only(server)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; choose one with --server", path, err)
	}
	if servers := page.Servers(); len(servers) <= 1 {
		server = strings.Join(servers, "")
	}
	if page.NextCursor != nil {
		log.Warn("the pin has a nextCursor, so the tools of the later pages count as new", "pin", path)
	}
	p := &Pin{
		path: path, file: page.Listing, server: server, own: own, masker: mask.New(secrets), log: log,
		pinned: map[identity][]toollist.Item{}, resources: map[string]bool{"": true}, logged: map[[sha256.Size]byte]bool{},
	}
	for _, i := range own.All() {
		p.pinned[identity{i.Kind, i.Name}] = append(p.pinned[identity{i.Kind, i.Name}], i)
		if i.Kind.Capability == "resources" {
			p.resources[i.Description()] = true
		}
	}
	return p, nil
}

// Holds reports whether one entry of a server's list is as it was pinned, and logs each difference once. The list is
// "tools", "prompts", "resources" or "resourceTemplates"; or it is "instructions", and the definition is a JSON string.
func (p *Pin) Holds(list string, definition []byte) bool {
	live, err := toollist.ParseEntry(list, definition)
	if err != nil {
		p.logOnce(list, "", "its definition cannot be read: "+err.Error())
		return false
	}
	if _, holds := p.match(live); holds {
		return true
	}
	live = p.masked(live)
	var parts []string
	if pinned := p.pinned[identity{live.Kind, live.Name}]; len(pinned) > 0 {
		for _, c := range compare(p.masked(pinned[0]), live) {
			parts = append(parts, c.Brief())
		}
	} else {
		parts = []string{"it is new"}
	}
	p.logOnce(live.Kind.Noun, live.Name, termtext.Shorten(strings.Join(parts, "; "), 2000))
	return false
}

// match reports whether a definition from the server may be shown. It also returns the pinned one, if that is the same.
func (p *Pin) match(live toollist.Item) (same *toollist.Item, holds bool) {
	if live.Kind != toollist.ToolKind && p.own.Offers == nil && len(p.own.Items) == 0 {
		return nil, true // a bare tool list says nothing of the rest
	}
	candidates := p.pinned[identity{live.Kind, live.Name}]
	if len(candidates) == 0 && live.Kind.Capability == "resources" { // its URI may have held a secret
		candidates = p.own.Items
	}
	for _, pinned := range candidates {
		if pinned.Kind != live.Kind || pinned.Name != live.Name && !strings.Contains(pinned.Name, mask.Mark) {
			continue
		}
		like := pinned
		like.Definition = p.masker.Like(pinned.Definition, live.Definition)
		if len(compare(pinned, like)) == 0 {
			return &pinned, true
		}
	}
	// Resources come and go like files. One may, if it tells the model nothing new.
	return nil, live.Kind == toollist.Resource && p.resources[live.Description()] && len(grade.Flags(live.Definition)) == 0
}

func (p *Pin) masked(i toollist.Item) toollist.Item {
	return p.masker.Listing(toollist.Of(i)).All()[0]
}

// compare returns the changes that could reach the model, or tell a client or a policy something new.
func compare(pinned, live toollist.Item) []tooldiff.Change {
	return slices.DeleteFunc(tooldiff.Compare(toollist.Of(pinned), toollist.Of(live)), isHarmless)
}

func isHarmless(c tooldiff.Change) bool {
	return c.Parameter == "" && (c.Field == "_meta" || c.Field == "icons") || c.StatesDefault()
}

func (p *Pin) logOnce(noun, name, change string) {
	key := sha256.Sum256([]byte(noun + "\x00" + name + "\x00" + change))
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.logged[key] || len(p.logged) >= maxLogged {
		return
	}
	p.logged[key] = true
	p.log.Warn("a definition is not as it was pinned, so it is withheld", noun, name, "change", change,
		"accept", fmt.Sprintf("review it with 'callgate pin %s SOURCE' or 'callgate pin --config FILE'", p.path))
}
