package callgate

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/callgate/callgate/internal/counter"
	"github.com/callgate/callgate/internal/jsonval"
)

// A ticket travels in requestState, and ties a round trip to the round before
// it. It is signed together with the server, the caller, the tool, the
// arguments and the handler's own state, and it works once. On the wire it is
//
//	callgate1.<the struct in base64>.<the handler's own requestState>
type ticket struct {
	Nonce           [16]byte
	CallID          [16]byte // shared by the events of all rounds
	Issued, Expires int64    // Unix microseconds
	Rounds          uint8
	Asking          bool // it went out with the guard's question, not the handler's
	Approved        bool
	Payment         payment
	Signature       [sha256.Size]byte
}

// payment is the reservation that charged the call, in its first round.
type payment struct {
	Made   bool
	ID     [16]byte
	Time   int64
	Digest [sha256.Size]byte // of the refundable charges
}

const (
	ticketPrefix = "callgate1."
	minTicketKey = 16

	// maxRounds keeps a client that never answers from running a handler for free without end.
	maxRounds = 32
)

func (g *Guard) ticketKey(given []byte) []byte {
	if len(given) >= minTicketKey {
		return slices.Clone(given)
	}
	if len(given) > 0 {
		g.logger().Error("callgate: Options.TicketKey is shorter than 16 bytes; using a random key, which replicas do not share")
	}
	return []byte(rand.Text())
}

func (t *ticket) paid() bool { return t != nil && t.Payment.Made }

// parseTicket splits a requestState. A state that holds no ticket is all the handler's.
func parseTicket(state string) (_ *ticket, handlerState string) {
	rest, ok := strings.CutPrefix(state, ticketPrefix)
	if !ok {
		return nil, state
	}
	encoded, handlerState, _ := strings.Cut(rest, ".")
	t := &ticket{}
	raw, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err == nil {
		_, err = binary.Decode(raw, binary.BigEndian, t)
	}
	// Decode takes any byte for a bool and ignores what follows, and the signature would not notice.
	if err != nil || !bytes.Equal(t.bytes(), raw) {
		return &ticket{}, handlerState // no signature holds for it
	}
	return t, handlerState
}

func (t *ticket) bytes() []byte {
	raw, _ := binary.Append(nil, binary.BigEndian, t) // every field has a fixed size
	return raw
}

// sign returns the signature that a ticket must have for this call.
func (p *passage) sign(t ticket, handlerState string) [sha256.Size]byte {
	t.Signature = [sha256.Size]byte{}
	o, c := &p.guard.opts, &p.call
	message := append(t.bytes(), byte(bit(o.DryRun)))
	for _, part := range []string{o.Server, c.Caller.Grant, c.Caller.Session, c.Tool, p.sentArguments(), handlerState} {
		message = appendText(message, part)
	}
	mac := hmac.New(sha256.New, o.TicketKey)
	mac.Write(message)
	return [sha256.Size]byte(mac.Sum(nil))
}

// sentArguments returns the arguments in one spelling, since a client may encode
// them anew for each round. A handler may change the map, so this reads the text
// where there is one, and must otherwise be called before the handler runs.
func (p *passage) sentArguments() string {
	if p.spelled != "" {
		return p.spelled
	}
	var sent any = p.call.Args
	if raw := p.call.RawArgs; len(raw) > 0 {
		var err error
		if sent, err = jsonval.Decode(raw); err != nil {
			return string(raw) // it is ambiguous, so only the same text is the same
		}
	}
	if p.spelled = string(jsonval.Encode(jsonval.Clone(sent))); p.spelled == "null" {
		p.spelled = "{}"
	}
	return p.spelled
}

// issueQuestion returns the requestState to send with the guard's question.
func (p *passage) issueQuestion() string {
	t := p.nextTicket()
	t.Asking = true
	return p.seal(t, p.round.handlerState)
}

// issueContinuation returns the requestState to send with the handler's own input_required.
func (p *passage) issueContinuation(handlerState string) string {
	t := p.nextTicket()
	if p.reserved && !t.Payment.Made {
		t.Payment = payment{true, p.id, p.call.Time.UnixMicro(), p.bill.digest()}
	}
	return p.seal(t, handlerState)
}

func (p *passage) nextTicket() ticket {
	now := p.guard.opts.Now()
	t := ticket{
		Nonce: newID(), CallID: p.callID(), Approved: p.approved,
		Issued: now.UnixMicro(), Expires: now.Add(p.guard.opts.ApprovalTimeout).UnixMicro(),
	}
	if p.resumed != nil {
		t.Rounds, t.Payment = p.resumed.Rounds+1, p.resumed.Payment
	}
	return t
}

func (p *passage) seal(t ticket, handlerState string) string {
	t.Signature = p.sign(t, handlerState)
	return ticketPrefix + base64.RawURLEncoding.EncodeToString(t.bytes()) + "." + handlerState
}

// callID returns the id that the rounds of one call share.
func (p *passage) callID() [16]byte {
	if t := p.round.ticket; t != nil && p.authentic(t) {
		return t.CallID
	}
	return p.id
}

func (p *passage) authentic(t *ticket) bool {
	want := p.sign(*t, p.round.handlerState)
	return hmac.Equal(t.Signature[:], want[:])
}

// resume redeems the request's ticket. A continuation whose ticket is not valid
// is simply a new call: it is charged, and asked about, again.
func (p *passage) resume(ctx context.Context) *Refusal {
	t := p.round.ticket
	var problem string
	switch {
	case !p.authentic(t), t.Asking && p.guard.opts.Approve != nil:
		problem = "The approval was not for this call."
	case p.call.Time.UnixMicro() >= t.Expires:
		problem = "The approval came too late."
	case t.Rounds >= maxRounds:
		problem = "The call has had too many round trips."
	}
	if problem != "" {
		if t.Asking {
			return p.unapproved(problem)
		}
		return nil
	}
	if t.Asking || t.Approved || t.paid() {
		if refusal := p.spend(ctx, t); refusal != nil {
			return refusal
		}
	}
	p.resumed, p.approved = t, t.Approved
	if t.Asking {
		return p.hear(p.round.answer)
	}
	return nil
}

// spend makes a ticket single-use, by taking a slot that is never given back. It never fails open.
func (p *passage) spend(ctx context.Context, t *ticket) *Refusal {
	// The slot outlasts the ticket, also on a replica whose clock lags.
	life := time.Duration(t.Expires-t.Issued) * time.Microsecond
	window := min(life.Truncate(time.Millisecond)+counter.Grace, counter.MaxWindow)
	receipt, refusal := p.chargeOwn(ctx, Concurrent, window, 1, ruleTicket, hex.EncodeToString(t.Nonce[:]))
	if refusal == nil && !receipt.Admitted {
		return p.refuse(Unapproved, ruleTicket, "The request repeats an answer that was already used.")
	}
	return refusal
}

// chargeOwn charges one of the guard's own counters. Their name is empty, so no policy can name them.
func (p *passage) chargeOwn(ctx context.Context, kind Kind, window time.Duration, most int, purpose, value string) (Receipt, *Refusal) {
	o := &p.guard.opts
	key := Key{
		Kind: kind, Window: window, Scope: ScopeGrant, Server: o.Server, Owner: p.call.Caller.Grant,
		Per: purpose, PerValue: value, DryRun: o.DryRun,
	}
	limit := Amount(min(most, 1e9)) * Unit
	receipt, err := o.Store.Reserve(ctx, p.reservation(newID(), []Charge{{key, Unit, limit, limit}}, false))
	if err != nil {
		return Receipt{}, p.fail(fmt.Errorf("reserving the %s counter for %s: %w", kind, purpose, err))
	}
	return receipt, nil
}
