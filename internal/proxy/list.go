package proxy

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/callgate/callgate"
)

// filter takes the hidden tools out of a response to tools/list.
func (p *proxy) filter(response value, modern bool) value {
	page := response.get("result")
	if !page.get("tools").isList() {
		return response
	}
	tools := slices.Collect(page.get("tools").elements())
	calls := make([]callgate.Call, len(tools))
	for i, tool := range tools {
		calls[i] = describe(tool)
	}
	visible, _ := p.guard.Visible(p.ctx, p.session, calls...) // the guard logs its error
	var kept []value
	for i, tool := range tools {
		if visible[i] {
			kept = append(kept, tool)
		}
	}

	if len(kept) < len(tools) {
		response = response.with(listOf(kept), "result", "tools")
		if cursor := page.get("nextCursor"); cursor.text() != "" {
			response = response.with(p.cursors.seal(cursor), "result", "nextCursor")
		}
	}
	// The list depends on the grant and on the policy of the moment.
	if modern || page.get("cacheScope") != nil {
		response = response.with(encode(mcp.CacheScopePrivate), "result", "cacheScope").with(value("0"), "result", "ttlMs")
	}
	return response
}

// A cursorSeal makes a cursor opaque. The SDKs' cursors spell the name of the
// page's last tool, which may be a hidden one.
type cursorSeal struct{ aead cipher.AEAD }

func newCursorSeal() cursorSeal {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	block, _ := aes.NewCipher(key) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return cursorSeal{aead}
}

func (s cursorSeal) seal(cursor value) value {
	return encode(base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, cursor, nil)))
}

// open returns the server's cursor, or nil if this one was not sealed.
func (s cursorSeal) open(sealed value) value {
	text, err := base64.RawURLEncoding.DecodeString(sealed.text())
	if err != nil {
		return nil
	}
	cursor, _ := s.aead.Open(nil, nil, text, nil)
	return cursor
}
