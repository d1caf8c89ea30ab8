package callgate

import (
	"encoding/json"

	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/ticket"
	"github.com/callgate/callgate/internal/core/uri"
)

// maxRounds keeps a client that never answers from running a handler for free without end.
const maxRounds = 32

// sent is what a request says, noted before a handler can change its arguments.
type sent struct {
	names   []string        // of the arguments, for the event
	raw     json.RawMessage // the arguments, for the recorder
	spelled string          // the arguments, for a ticket; empty until one needs them

	handlerState string         // the requestState without the ticket
	ticket       *ticket.Ticket // from an earlier round, if there was one
	authentic    bool
	problem      string // why the ticket is not valid
}

// read is the second stage. It takes the request apart, and checks its ticket.
func (g *Guard) read(req *request, s *sent) {
	c := &req.Call
	if c.Target == TargetResource {
		c.Args, c.RawArgs = map[string]any{"uri": bareURI(c.Tool)}, nil
	}
	if g.isObserved() {
		s.names, s.raw = args.Names(c.Args, c.RawArgs), c.RawArgs
		if g.opts.Record != nil && len(s.raw) == 0 && c.Args != nil {
			s.raw = jsonval.Encode(c.Args)
		}
	}
	s.ticket, s.handlerState = ticket.Parse(req.State)
	if s.ticket != nil || len(c.RawArgs) == 0 && !req.direct {
		s.spelled = args.Spell(c.Args, c.RawArgs)
	}
	if s.ticket == nil {
		return
	}
	s.authentic = s.ticket.Authentic(g.opts.TicketKey, g.binding(c, s.spelled, s.handlerState))
	switch {
	case !s.authentic, s.ticket.Asking && g.opts.Approve != nil:
		s.problem = "The approval was not for this call."
	case c.Time.UnixMicro() >= s.ticket.Expires:
		s.problem = "The approval came too late."
	case s.ticket.Rounds >= maxRounds:
		s.problem = "The call has had too many round trips."
	}
}

// bareURI returns a URI in one spelling, without the query and fragment, by which a client could get a fresh counter.
func bareURI(text string) string {
	u, err := uri.Parse(text)
	if err != nil {
		return text // policies deny it
	}
	spellings := u.Spellings()
	return spellings[len(spellings)-1]
}

// callID returns the id that the rounds of one call share, given that of this round.
func (s *sent) callID(own [16]byte) [16]byte {
	if s.authentic {
		return s.ticket.CallID
	}
	return own
}

// ownLabels returns the labels that earlier rounds of this call have set.
func (s *sent) ownLabels() []string {
	if s.ticket == nil || s.problem != "" {
		return nil
	}
	return s.ticket.Labels
}
