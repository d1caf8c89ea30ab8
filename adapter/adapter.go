// Package adapter has what a guard and an adapter to an MCP SDK say to each other.
package adapter

import (
	"context"
	"encoding/json"
)

// A Request is one tools/call, resources/read or prompts/get, as an adapter hands it to a guard's Serve, beside the call.
type Request struct {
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

	// Preview marks a subscription or a completion. It is judged as reading the
	// resource or getting the prompt would be, but nothing is charged, asked or
	// written to memory. Call.Tool may be a URI template.
	Preview bool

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

	// WantsOutput says that the guard needs [Result.Output].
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
}
