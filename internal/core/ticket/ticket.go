// Package ticket ties a round trip of a call to the round before it.
//
// A ticket travels in requestState, in front of the handler's own state:
//
//	callgate1.<the ticket in base64>.<the handler's own requestState>
//
// It is signed together with the call that it belongs to. Making it single-use is up to the guard.
package ticket

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"
)

const prefix = "callgate1."

// A Ticket says what happened in a call's earlier rounds.
type Ticket struct {
	Header

	// Labels are those that the call itself has set. Its later rounds are judged without them.
	Labels []string
}

// Header is the part of a ticket that has a fixed size.
type Header struct {
	Nonce           [16]byte
	CallID          [16]byte // shared by the events of all rounds
	Issued, Expires int64    // Unix microseconds
	Rounds          uint8
	Asking          bool // it went out with the guard's question, not the handler's
	Approved        bool
	Basis           Basis
	Payment         Payment
	Signature       [sha256.Size]byte
}

// A Basis has digests of the tool's schema, and of the defaults that the call was judged with.
type Basis struct{ Schema, Defaults [sha256.Size]byte }

// Changed reports whether a new schema gives the call other defaults. Neither change matters by
// itself: a schema may get a new description, and a new policy may read one more default.
func (b Basis) Changed(now Basis) bool { return b.Schema != now.Schema && b.Defaults != now.Defaults }

// Payment is the reservation that charged the call, in its first round.
type Payment struct {
	Made   bool
	ID     [16]byte
	Time   int64
	Digest [sha256.Size]byte // of the refundable charges
}

// A Binding is the call that a ticket is valid for.
type Binding struct {
	DryRun                         bool
	Server, Grant, Session         string
	Target, Name, Arguments, State string // State is the handler's own
}

// Paid reports whether the call has been charged. A nil ticket has not.
func (t *Ticket) Paid() bool { return t != nil && t.Payment.Made }

// Parse splits a requestState. A state that holds no ticket is all the handler's.
func Parse(state string) (_ *Ticket, handlerState string) {
	rest, ok := strings.CutPrefix(state, prefix)
	if !ok {
		return nil, state
	}
	encoded, handlerState, _ := strings.Cut(rest, ".")
	t := &Ticket{}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	size := 0
	if err == nil {
		size, err = binary.Decode(raw, binary.BigEndian, &t.Header)
	}
	if err == nil && size < len(raw) {
		t.Labels = strings.Split(string(raw[size+1:]), "\x00")
	}
	// Decode takes any byte for a bool, and the signature would not notice.
	if err != nil || !bytes.Equal(t.bytes(), raw) {
		return &Ticket{}, handlerState // no signature holds for it
	}
	return t, handlerState
}

// Seal signs the ticket, and returns the requestState to send.
func (t Ticket) Seal(key []byte, b *Binding) string {
	t.Signature = t.sign(key, b)
	return prefix + base64.RawURLEncoding.EncodeToString(t.bytes()) + "." + b.State
}

// Authentic reports whether the ticket was sealed with this key for this call.
func (t *Ticket) Authentic(key []byte, b *Binding) bool {
	want := t.sign(key, b)
	return hmac.Equal(t.Signature[:], want[:])
}

func (t *Ticket) bytes() []byte {
	raw, _ := binary.Append(nil, binary.BigEndian, &t.Header) // every field has a fixed size
	for _, label := range t.Labels {
		raw = append(append(raw, 0), label...)
	}
	return raw
}

func (t Ticket) sign(key []byte, b *Binding) [sha256.Size]byte {
	t.Signature = [sha256.Size]byte{}
	message, _ := binary.Append(nil, binary.BigEndian, &t.Header)
	message, _ = binary.Append(message, binary.BigEndian, b.DryRun)
	for _, part := range append([]string{b.Server, b.Grant, b.Session, b.Name, b.Arguments, b.State, b.Target}, t.Labels...) {
		message = append(binary.AppendUvarint(message, uint64(len(part))), part...)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return [sha256.Size]byte(mac.Sum(nil))
}
