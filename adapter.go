package callgate

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/callgate/callgate/internal/args"
	"github.com/callgate/callgate/internal/jsonval"
)

// This file is the seam between the guard and an MCP SDK. An adapter needs
// Serve, Visible, ReportNotFound and OnChange, and nothing else.

// A Request is one tools/call, as an adapter hands it to [Guard.Serve].
type Request struct {
	Call Call

	// Session is the transport's session, if it has one that no other process shares.
	Session string

	// State is the request's requestState, and Answer is its inputResponses[QuestionID].
	State  string
	Answer *Answer

	// Ask puts a question to the client's user and waits. AskInReply says that the
	// client takes questions in an input_required result instead. With neither,
	// the client cannot be asked.
	Ask        func(context.Context, Question) (Answer, error)
	AskInReply bool
}

// An Admission says what an adapter must change in an allowed request before its handler gets it.
type Admission struct {
	// Args and RawArgs are the arguments with defaults filled in. If there were none
	// to fill in, both are nil and the request keeps its own.
	Args    map[string]any
	RawArgs json.RawMessage

	// State replaces the request's requestState.
	State string

	// DropAnswers says to remove the request's inputResponses, which were for the guard.
	DropAnswers bool
}

// A Result says how a handler ended. The zero Result is a success.
type Result struct {
	Err        error
	IsError    bool   // the tool result has isError
	NeedsInput bool   // the tool result is input_required
	State      string // and has this requestState
}

// A Reply says what an adapter must send. With no Refusal and no Question, that
// is the handler's own result.
type Reply struct {
	// Refusal is sent as a tool result with isError, its Error as the one text
	// block, and its Meta. If it is Hidden, answer as for a tool that does not exist.
	Refusal *Refusal

	// Question is sent as an input_required result that elicits it under QuestionID.
	Question *Question

	// State is the requestState of an input_required result, the guard's or the handler's.
	State string
}

// Serve is [Guard.Do] for an adapter to an MCP SDK. It adds what the protocol
// needs: asking through the client, and charging a call once over its round trips.
func (g *Guard) Serve(ctx context.Context, req Request, run func(context.Context, Admission) Result) Reply {
	p := g.begin(&req.Call)
	defer p.finish(ctx)
	p.round = round{session: req.Session, answer: req.Answer, ask: req.Ask, askInReply: req.AskInReply}
	p.round.ticket, p.round.handlerState = parseTicket(req.State)

	switch refusal := p.admit(ctx); {
	case p.question != nil:
		return Reply{Question: p.question, State: p.issueQuestion()}
	case refusal != nil:
		return Reply{Refusal: p.discreetly(ctx, refusal)}
	}
	admission, err := p.admission(&req.Call)
	if err != nil {
		p.refusal = p.fail(err)
		return Reply{Refusal: p.refusal}
	}
	if len(req.Call.RawArgs) == 0 {
		p.sentArguments() // while they are as sent
	}
	running := p.enter(ctx)
	result := run(running, admission)
	if result.NeedsInput && result.Err == nil {
		p.ending = NeedsInput
		return Reply{State: p.issueContinuation(result.State)}
	}
	p.ending = endingOf(running, result.Err, result.IsError)
	return Reply{}
}

// discreetly keeps an unidentified caller from learning that a hidden tool exists.
func (p *passage) discreetly(ctx context.Context, refusal *Refusal) *Refusal {
	if !p.identified && p.guard.hidesFromAnonymous(ctx, p.call) {
		return p.refuse(Hidden, ruleCaller, "")
	}
	return refusal
}

func (g *Guard) hidesFromAnonymous(ctx context.Context, tool Call) bool {
	tool.Caller, tool.Time = Caller{}, g.opts.Now()
	visible, err := isVisible(ctx, *g.evaluator.Load(), tool)
	return !visible && err == nil && !g.opts.DryRun
}

func (p *passage) admission(sent *Call) (a Admission, err error) {
	a.State, a.DropAnswers = p.round.handlerState, p.round.ticket != nil && p.round.ticket.Asking
	defaults := p.defaults()
	if len(defaults) == 0 {
		return a, nil
	}
	decoded := sent.Args
	if decoded == nil {
		decoded, _ = jsonval.Clone(p.call.Args).(map[string]any)
	}
	if a.Args = args.Fill(decoded, defaults); len(sent.RawArgs) == 0 && sent.Args != nil {
		a.RawArgs, err = json.Marshal(a.Args)
		return a, err
	}
	a.RawArgs, err = args.FillRaw(sent.RawArgs, defaults)
	return a, err
}

// Visible reports which of the tools the caller may see, for an adapter's
// tools/list. Each Call needs only Tool, Schema and Annotations. A tool that
// could not be judged is not visible, and the error, which is logged, says why.
func (g *Guard) Visible(ctx context.Context, session string, tools ...Call) (visible []bool, err error) {
	visible = make([]bool, len(tools))
	var caller Caller
	if err = g.identify(ctx, &caller, session); err == nil {
		err = g.markVisible(ctx, &caller, tools, visible)
	}
	if err != nil {
		g.logger().ErrorContext(ctx, "callgate: could not judge which tools are visible", "error", err)
	}
	return visible, err
}

func (g *Guard) markVisible(ctx context.Context, caller *Caller, tools []Call, visible []bool) (err error) {
	e := *g.evaluator.Load()
	if policy, _ := e.(*Policy); g.opts.DryRun || policy != nil && policy.tools != nil {
		// A policy goes by the name alone, and this runs before each call on mcp-go.
		for i := range tools {
			visible[i] = g.opts.DryRun || policy.tools.plan(tools[i].Tool).outcome != Hidden
		}
		return nil
	}
	now := g.opts.Now()
	for i, tool := range tools {
		tool.Caller, tool.Time = *caller, now
		var fault error
		if visible[i], fault = isVisible(ctx, e, tool); fault != nil {
			err = fmt.Errorf("tool %q: %w", clip(tool.Tool), fault)
		}
	}
	return err
}

func isVisible(ctx context.Context, e Evaluator, tool Call) (visible bool, err error) {
	defer catch("the evaluator", &err)
	tool.Args, tool.RawArgs = nil, nil
	visible, err = e.Visible(ctx, tool)
	return visible && err == nil, err
}

// ReportNotFound tells the guard of a request that was answered as for a missing tool
// without going through [Guard.Serve]. If the policy hides that tool, or cannot
// be asked, the request gets its [Event]. Nothing is charged.
func (g *Guard) ReportNotFound(ctx context.Context, req Request) {
	if g.opts.Observe == nil {
		return
	}
	p := g.begin(&req.Call)
	p.round.session = req.Session
	if p.refusal = p.identify(ctx); p.refusal == nil {
		p.checkArguments()
		p.refusal = p.decide(ctx)
	}
	if r := p.refusal; r != nil && (r.Outcome == Hidden || r.Outcome == Error) {
		p.finish(ctx)
	}
}

// OnChange calls f after each [Guard.SetEvaluator], until stop is called.
// An adapter sends notifications/tools/list_changed then.
func (g *Guard) OnChange(f func()) (stop func()) {
	g.listeners.Store(&f, nil)
	return func() { g.listeners.Delete(&f) }
}
