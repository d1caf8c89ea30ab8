package callgate

import (
	"context"
	"fmt"
	"time"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/eval"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/output"
)

// handling is how a handler's run went.
type handling struct {
	start     time.Time // only if there is an observer, like labels
	labels    *labelLog // those that the handler set itself
	admission adapter.Admission
	result    adapter.Result
	ending    Ending // empty if the handler did not run
}

// run is the sixth stage. A panic of the handler passes through it.
func (g *Guard) run(ctx context.Context, req *request, s *sent, v *verdict, enforce bool, handle handler, h *handling) {
	a := &h.admission
	a.State, a.DropAnswers = s.handlerState, s.ticket != nil && s.ticket.Asking
	a.WantsOutput = req.ShowsOutput && (v.needsOutput() || g.opts.Record != nil)
	if enforce {
		a.Args, a.RawArgs = v.filled, v.filledRaw
	}
	if enforce && v.bill.lease > 0 {
		// The store frees the slot one lease after the reservation's time, not after now.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, v.bill.lease-max(0, g.opts.Now().Sub(req.Call.Time)))
		defer cancel()
	}
	if enforce && v.needsOutput() {
		defer redactPanic(ctx, v.inquiry)
	}
	if g.isObserved() {
		h.labels = &labelLog{}
		ctx, h.start = context.WithValue(ctx, labelLogKey{g}, h.labels), g.opts.Now()
	}

	h.ending = Panicked // unless the handler returns
	handle(ctx, a, &h.result)
	if h.result.NeedsInput && h.result.Err == nil {
		h.ending = NeedsInput
	} else {
		h.ending = endingOf(ctx, h.result.Err, h.result.IsError)
	}
}

// redactPanic, when deferred, redacts a handler's panic, whose text a recovering server sends to the client.
func redactPanic(ctx context.Context, q *eval.Inquiry) {
	value := recover()
	if value == nil {
		return
	}
	x := q.Inspect(ctx, &eval.Reply{Output: output.Parse(output.Error, errorObject(fmt.Sprint(value)), true), Preview: true})
	switch {
	case x.Withheld != nil:
		panic("callgate: the policy withheld the text of this panic")
	case x.Output != "":
		panic(jsonval.Text(x.Output).Get("message").Unquote())
	}
	panic(value)
}

func errorObject(message string) string {
	return `{"code":-32603,"message":` + string(jsonval.Encode(message)) + `}`
}
