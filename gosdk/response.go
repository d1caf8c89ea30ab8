package gosdk

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// A response is what a handler returned.
type response struct {
	result mcp.Result
	err    error
	modern bool // the request was of the modern protocol
}

// describe tells the guard how the handler ended, and shows it the response if it wants that.
func (r *response) describe(wantsOutput bool) (described adapter.Result) {
	switch {
	case r.err != nil:
		described = adapter.Result{Err: handlerError{r.err}, IsError: true}
	case r.result == nil || reflect.ValueOf(r.result).IsZero():
		return adapter.Result{IsError: true, Output: "{}"}
	default:
		tool, _ := r.result.(*mcp.CallToolResult)
		described.IsError = tool != nil && tool.IsError
		described.State, described.NeedsInput = needsInput(r.result, r.modern)
	}
	if !wantsOutput {
		return described
	}
	var sent any = r.result
	if r.err != nil {
		sent = onTheWire(r.err)
	} else if tool, ok := r.result.(*mcp.CallToolResult); ok {
		sent, described.Texts = textsApart(*tool)
	}
	text, err := json.Marshal(sent)
	if err != nil {
		// The guard must see whatever is sent, and the error may quote a part of the result.
		r.result, r.err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the result cannot be encoded as JSON"}
		return r.describe(wantsOutput)
	}
	described.Output = jsonval.Frozen(text)
	return described
}

// textsApart returns a result without the texts of its blocks, and those texts.
func textsApart(result mcp.CallToolResult) (*mcp.CallToolResult, []string) {
	texts := make([]string, len(result.Content))
	result.Content = slices.Clone(result.Content)
	for i, block := range result.Content {
		if text, _ := block.(*mcp.TextContent); text != nil {
			blank := *text
			texts[i], blank.Text, result.Content[i] = text.Text, "", &blank
		}
	}
	return &result, texts
}

// amend returns the response with the guard's changes. Those are made to a copy,
// because a handler may return the same result again.
func (r *response) amend(reply adapter.Reply) (mcp.Result, error) {
	switch {
	case reply.Output != "" && r.err != nil:
		changed := &jsonrpc.Error{}
		if err := json.Unmarshal([]byte(reply.Output), changed); err != nil {
			return nil, errUnsendable
		}
		if _, coded := errors.AsType[*jsonrpc.Error](r.err); !coded {
			return nil, errors.New(changed.Message) // the SDK chooses the code
		}
		return nil, changed
	case reply.Output == "" && reply.State == "":
		return r.result, r.err
	}
	result := shallowCopy(r.result)
	if reply.Output != "" && decodeResult(reply.Output, result) != nil {
		return nil, errUnsendable
	}
	if tool, ok := result.(*mcp.CallToolResult); ok && reply.Output != "" {
		for i, block := range tool.Content[:min(len(tool.Content), len(reply.Texts))] {
			if blank, ok := block.(*mcp.TextContent); ok && reply.Texts[i] != "" {
				blank.Text = reply.Texts[i]
			}
		}
	}
	if reply.State != "" {
		*roundOf(result).state = reply.State
	}
	return result, nil
}

var errUnsendable = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "callgate: the call ran, but its result could not be sent as the policy changed it"}

// shallowCopy copies the struct that an interface's value points to.
func shallowCopy[Interface any](pointer Interface) Interface {
	original := reflect.ValueOf(pointer).Elem()
	copied := reflect.New(original.Type())
	copied.Elem().Set(original)
	return copied.Interface().(Interface)
}

// onTheWire returns the JSON-RPC error that the SDK sends for err. An error
// that wraps one takes its code, but not its data. Any other error counts as an
// internal one, although v1.8 of the SDK sends that with the code 0.
func onTheWire(err error) *jsonrpc.Error {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	switch {
	case !ok:
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	case error(wire) != err: //nolint:errorlint // it matters whether the error is wrapped
		return &jsonrpc.Error{Code: wire.Code, Message: err.Error()}
	}
	return wire
}

// A handlerError tells observers the code of a handler's error, without their importing the SDK.
type handlerError struct{ error }

func (e handlerError) Unwrap() error    { return e.error }
func (e handlerError) JSONRPCCode() int { return int(onTheWire(e.error).Code) }

// decodeResult replaces a result with the one in text. It keeps the result's Go
// type, which other middleware may rely on.
func decodeResult(text string, result mcp.Result) error {
	reflect.ValueOf(result).Elem().SetZero()
	switch result.(type) {
	case *mcp.CallToolResult, *mcp.ReadResourceResult, *mcp.GetPromptResult:
	default: // These have no decoder of their own.
		return decodeExactly(text, result)
	}
	if err := json.Unmarshal([]byte(text), result); err != nil {
		return err
	}
	// The SDK has decoded each number as a float64, which rounds a large integer.
	var exact untyped
	if err := decodeExactly(text, &exact); err != nil {
		return err
	}
	exact.restore(result)
	return nil
}

func decodeExactly(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// untyped holds the parts of a result, or of a piece of one, that may be any JSON value.
type untyped struct {
	Meta              mcp.Meta `json:"_meta"`
	StructuredContent any
	Content, Contents []untyped
	Messages          []struct{ Content untyped }
	Resource          *untyped
}

// restore writes u's values into what the SDK decoded from the same JSON.
func (u *untyped) restore(decoded any) {
	switch d := decoded.(type) {
	case *mcp.CallToolResult:
		d.StructuredContent = u.StructuredContent
		for i, block := range d.Content {
			u.Content[i].restore(block)
		}
	case *mcp.ReadResourceResult:
		for i, contents := range d.Contents {
			u.Contents[i].restore(contents)
		}
	case *mcp.GetPromptResult:
		for i, message := range d.Messages {
			if message != nil {
				u.Messages[i].Content.restore(message.Content)
			}
		}
	case *mcp.EmbeddedResource:
		if u.Resource != nil {
			u.Resource.restore(d.Resource)
		}
	}
	if u.Meta != nil { // every result and every piece of content has this field
		reflect.ValueOf(decoded).Elem().FieldByName("Meta").Set(reflect.ValueOf(u.Meta))
	}
}
