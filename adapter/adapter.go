// Package adapter has what a guard and an adapter to an MCP SDK say to each other.
// A server's author does not need it: there are adapters for mcp-go (Guard.Install),
// for the official SDK (package gosdk), and for any other server (the proxy).
//
// An adapter only translates. It uses these methods of callgate.Guard:
//
//   - Serve for each tools/call, resources/read and prompts/get, and with
//     [Request.Preview] for each subscription and completion. Serve takes a
//     [Request], passes the adapter's function an [Admission], takes back a
//     [Result], and returns the [Reply] or the refusal to send.
//   - Visible for the lists, which must not be cached for other callers.
//   - Redact for each progress or log notification.
//   - ReportNotFound when a call was answered as for a missing tool without Serve.
//   - EndSession when a session has ended.
//   - OnChange to send list_changed.
package adapter

import (
	"context"
	"encoding/json"
)

// A Request is one tools/call, resources/read or prompts/get, as an adapter hands it to a guard's Serve, beside the call.
type Request struct {
	// Tool is the definition of the tool that is called, if it is known. The call gets its schemas and annotations from it.
	Tool *Tool

	// CurrentTool is for a server that picks the handler by name only after the guard has
	// admitted the call. The guard asks it after a wait for approval. It returns nil if the tool is gone.
	CurrentTool func(context.Context) (*Tool, error)

	// Session is the transport's session, if it has one that no other process shares.
	Session string

	// OverHTTP says that anyone could have sent a request that has neither a grant nor a session.
	OverHTTP bool

	// State is the request's requestState, and Answer is its inputResponses[QuestionID].
	State  string
	Answer *Answer

	// Ask puts a question to the client's user and waits. AskInReply says that the
	// client takes questions in an input_required result instead. With neither,
	// the client cannot be asked.
	Ask        func(context.Context, Question) (Answer, error)
	AskInReply bool

	// Asking, if set, is called when the guard begins to wait for an approval, and then
	// Waiting every 15 seconds. That may send progress, so that the client does not give up.
	Asking, Waiting func()

	// Preview marks a subscription or a completion. It is judged as reading the
	// resource or getting the prompt would be, but nothing is charged, asked or
	// written to memory. Call.Tool may be a URI template.
	Preview bool

	// Quiet says to report the request only if it is refused.
	Quiet bool

	// RoundsIntegers says that the handler may read integers as float64, as JavaScript does.
	RoundsIntegers bool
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

	// WantsOutput says that the guard needs [Result.Output]. If that is then empty, the result is withheld.
	WantsOutput bool
}

// A Result says how a handler ended. The zero Result is a success.
type Result struct {
	Err        error
	IsError    bool   // the tool result has isError
	NeedsInput bool   // the tool result is input_required
	State      string // and has this requestState

	// Output is the MCP result as JSON text. If Err is set, it is the JSON-RPC
	// error object, and may be left empty for one whose message is Err's text.
	Output string

	// Texts spares encoding and decoding a tool's long texts. If it is not nil, it has one
	// string for each block of content, and Output has the text blocks empty.
	Texts []string
}

// A Reply says what an adapter must send. With no refusal and no Question, that
// is the handler's own result.
type Reply struct {
	// Question is sent as an input_required result that elicits it under QuestionID.
	Question *Question

	// State is the requestState of an input_required result, the guard's or the handler's.
	State string

	// Output, unless it is empty, must be sent in place of [Result.Output]. It has the same shape.
	Output string

	// Texts go into the first blocks of Output, if the [Result] had its texts apart.
	Texts []string
}
