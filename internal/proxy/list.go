package proxy

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A list describes the result of a method that lists tools, resources or prompts.
type list struct {
	target       callgate.Target
	key, nameKey string // the result's member that holds the entries, and an entry's that holds its name
	pinned       bool   // a pin holds such entries
}

var lists = map[string]*list{
	methodList:      {"", "tools", "name", true},
	methodPrompts:   {callgate.TargetPrompt, "prompts", "name", true},
	methodResources: {callgate.TargetResource, "resources", "uri", true},
	methodTemplates: {callgate.TargetResource, "resourceTemplates", "uriTemplate", true},
	methodFolder:    {callgate.TargetResource, "resources", "uri", false},
	methodSkills:    {callgate.TargetResource, "skills", "uri", false},
}

// filter returns the response to a request for a list, without what is hidden.
func (r *relay) filter(x *exchange, result value) value {
	l := lists[x.method]
	var entries value
	if err := pick(result, []field{{l.key, &entries}}); err != nil {
		return newFault(x.id, mcp.INTERNAL_ERROR, fmt.Errorf("in the server's list, %w", err))
	}
	p, cursor := r.pageOf(l, entries), result.Get("nextCursor")
	switch x.method { // The client's list may be newer than the proxy's.
	case methodPrompts:
		r.prompts.expire()
	case methodList:
		r.tools.expire()
		if cursor.Missing() && x.params.Get("cursor").Missing() {
			r.noteTools([]*page{p})
		}
	}

	calls := make([]callgate.Call, len(p.entries))
	for i, e := range p.entries {
		calls[i] = describe(l.target, e.name, e.tool())
	}
	visible, _ := r.guard.Visible(r.ctx, r.session, calls...) // the guard logs its error
	var kept []value
	unpinned := 0
	for i, e := range p.entries {
		switch {
		case !visible[i]:
		case r.pins() && !e.isPinned():
			unpinned++
		case x.method == methodSkills:
			kept = append(kept, r.withoutHiddenFiles(e.definition))
		default:
			kept = append(kept, e.definition)
		}
	}
	if len(kept) < len(p.entries) && cursor.Unquote() != "" {
		result = result.With(r.cursors.seal(cursor), "nextCursor")
	}
	if unpinned > 0 {
		kept = tellOfPin(x, kept, unpinned, cursor.Unquote() == "")
	}
	if entries.IsList() {
		result = result.With(jsonval.ListOf(kept), l.key)
	}
	// The list depends on the grant and on the policy of the moment.
	if x.isModern() || isCacheable(result) {
		return newResult(x.id, result, uncached...)
	}
	return newResult(x.id, result)
}

// uncached are the hints that keep a result out of caches, which would bypass the guard.
var uncached = [][2]value{{value(`"cacheScope"`), encode(mcp.CacheScopePrivate)}, {value(`"ttlMs"`), value("0")}}

func isCacheable(result value) bool {
	for key := range result.Members() {
		if key.Is("cacheScope") || key.Is("ttlMs") {
			return true
		}
	}
	return false
}

// withoutHiddenFiles leaves the files that can never be read out of a skill's entry.
func (r *relay) withoutHiddenFiles(skill value) value {
	files := slices.Collect(skill.Get("resources").Elements())
	kept := slices.DeleteFunc(slices.Clone(files), func(file value) bool { return !r.isReadable(file.Get("uri").Unquote()) })
	if len(kept) == len(files) {
		return skill
	}
	return skill.With(jsonval.ListOf(kept), "resources")
}

// A cursorSeal makes a cursor opaque. The SDKs' cursors spell the name of the
// page's last tool, which may be a hidden one.
type cursorSeal struct{ aead cipher.AEAD }

// newCursorSeal derives its key from the one that replicas share, if there is one.
func newCursorSeal(ticketKey []byte) cursorSeal {
	key := sha256.Sum256(fmt.Appendf(nil, "callgate cursors %s", cmp.Or(string(ticketKey), rand.Text())))
	block, _ := aes.NewCipher(key[:]) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return cursorSeal{aead}
}

func (s cursorSeal) seal(cursor value) value {
	return encode(base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, cursor, nil)))
}

// open returns the server's cursor, or nil if this one was not sealed.
func (s cursorSeal) open(sealed value) value {
	text, err := base64.RawURLEncoding.DecodeString(sealed.Unquote())
	if err != nil {
		return nil
	}
	cursor, _ := s.aead.Open(nil, nil, text, nil)
	return cursor
}
