package callgate

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file turns what mcp-go's handlers return into JSON for the guard, and back.

// show adds to a Result the JSON of a handler's result or error, if the guard wants it.
func show(a *adapter.Admission, r adapter.Result, result any, inTask bool) adapter.Result {
	switch {
	case !a.WantsOutput:
	case r.Err == nil:
		r.Output = string(jsonval.Encode(result))
	case !inTask: // a task reports only the text of an error
		if details, ok := wireDetails(r.Err); ok {
			r.Output = string(jsonval.Encode(details))
		}
	}
	return r
}

var exposedErrorType = reflect.TypeOf(server.NewHandlerError(&wireError{}))

// wireDetails returns the JSON-RPC error that mcp-go sends for err, unless that is just err's text.
func wireDetails(err error) (mcp.JSONRPCErrorDetails, bool) {
	elicitation, isValue := errors.AsType[mcp.URLElicitationRequiredError](err)
	if pointer, _ := errors.AsType[*mcp.URLElicitationRequiredError](err); !isValue && pointer != nil {
		elicitation, isValue = *pointer, true
	}
	if isValue {
		details := elicitation.JSONRPCError().Error
		details.Message = err.Error()
		return details, true
	}
	if exposed := reflect.New(exposedErrorType); errors.As(err, exposed.Interface()) {
		provider, _ := errors.AsType[server.JSONRPCErrorProvider](exposed.Elem().Interface().(error))
		return provider.JSONRPCError().Error, true
	}
	return mcp.JSONRPCErrorDetails{}, false
}

// A wireError is an error that mcp-go sends with a code and data of our choice.
type wireError struct {
	redactedError
	code int
	data any
}

func (e *wireError) JSONRPCError() mcp.JSONRPCError {
	return mcp.NewJSONRPCError(mcp.RequestId{}, e.code, e.message, e.data)
}

func newWireError(code int, message string, data any, original error) error {
	return server.NewHandlerError(&wireError{redactedError{message, original}, code, data})
}

// revise returns what a handler returned, or the guard's Output in its place.
func revise[T any](reply *adapter.Reply, result T, err error, decode func([]byte) (T, error)) (T, error) {
	var none T
	switch {
	case reply.Output == "":
		return result, err
	case err != nil:
		var details struct {
			Code    int
			Message string
			Data    json.RawMessage
		}
		_ = json.Unmarshal([]byte(reply.Output), &details) // at worst the error says nothing
		if details.Data == nil {
			return none, newWireError(details.Code, details.Message, nil, err)
		}
		return none, newWireError(details.Code, details.Message, details.Data, err)
	}
	if result, err = decode([]byte(reply.Output)); err != nil {
		return none, errors.New("the request did run, but its result was withheld, since it could not be redacted")
	}
	return result, nil
}

func decodeToolResult(text []byte) (*mcp.CallToolResult, error) {
	result := &mcp.CallToolResult{}
	if err := json.Unmarshal(text, result); err != nil {
		return nil, err
	}
	restoreMeta(result, text)
	for i, block := range slices.Collect(jsonval.Text(text).Get("content").Elements()) {
		restoreMeta(result.Content[i], block)
	}
	return result, nil
}

func decodePromptResult(text []byte) (*mcp.GetPromptResult, error) {
	var wire struct {
		mcp.GetPromptResult
		Messages []struct {
			Role    mcp.Role
			Content json.RawMessage
		} `json:"messages"`
	}
	err := json.Unmarshal(text, &wire)
	result := wire.GetPromptResult
	restoreMeta(result, text)
	for _, message := range wire.Messages {
		content, fault := mcp.UnmarshalContent(message.Content)
		if fault != nil {
			return nil, fault
		}
		restoreMeta(content, jsonval.Text(message.Content))
		result.Messages = append(result.Messages, mcp.PromptMessage{Role: message.Role, Content: content})
	}
	return &result, err
}

// decodeContents does without mcp.ParseResourceContents, which refuses the empty URI that handlers may return.
func decodeContents(text []byte) (contents []mcp.ResourceContents, _ error) {
	for element := range jsonval.Text(text).Get("contents").Elements() {
		var c mcp.TextResourceContents
		if err := json.Unmarshal(element, &c); err != nil {
			return nil, err
		}
		restoreMeta(c, element)
		if blob := element.Get("blob"); blob != nil {
			contents = append(contents, mcp.BlobResourceContents{Meta: c.Meta, URI: c.URI, MIMEType: c.MIMEType, Blob: blob.Unquote()})
		} else {
			contents = append(contents, c)
		}
	}
	return contents, nil
}

// restoreMeta undoes the rounding of large integers in the Meta field of a struct that mcp-go decoded from text.
func restoreMeta(decoded any, text jsonval.Text) {
	if embedded, ok := decoded.(mcp.EmbeddedResource); ok {
		restoreMeta(embedded.Resource, text.Get("resource"))
	}
	value, _ := jsonval.Decode(text.Get("_meta"))
	exact, _ := value.(map[string]any)
	field := reflect.Indirect(reflect.ValueOf(decoded)).FieldByName("Meta")
	if !field.IsValid() || field.IsZero() {
		return
	}
	switch meta := field.Interface().(type) {
	case *mcp.Meta:
		*meta = *mcp.NewMetaFromMap(exact)
	case map[string]any:
		maps.Copy(meta, exact)
	}
}

func refusalResult(r *Refusal) (*mcp.CallToolResult, error) {
	if r.Outcome == Hidden {
		// This is the error that mcp-go gives for a tool that does not exist.
		return nil, newWireError(mcp.INVALID_PARAMS, fmt.Sprintf("tool '%s' not found: %v", r.Tool, server.ErrToolNotFound), nil, nil)
	}
	result := mcp.NewToolResultError(r.Error())
	result.Meta = &mcp.Meta{AdditionalFields: r.Meta()}
	return result, nil
}

// refusalError returns the refusal of a resource or a prompt.
func refusalError(r *Refusal) error {
	if r.Outcome == Hidden {
		return newWireError(r.Code(), r.Error(), nil, nil)
	}
	return newWireError(r.Code(), r.Error(), r.Meta(), nil)
}
