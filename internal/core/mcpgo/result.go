package mcpgo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// This file turns what mcp-go's handlers return into JSON for the guard, and back.

// Contents is the part of a resource's result that its handler gives.
type Contents struct {
	Contents []mcp.ResourceContents `json:"contents"`
}

// Show adds to a Result the JSON of a handler's result or error, if the guard wants it.
func Show(a *adapter.Admission, r adapter.Result, result any) adapter.Result {
	switch {
	case !a.WantsOutput:
	case r.Err == nil:
		r.Output = jsonval.Frozen(jsonval.Encode(result))
	default:
		r.Output = string(jsonval.Encode(errorOf(r.Err, false)))
	}
	return r
}

// ShowTool is [Show] for what a tool's handler returned.
func ShowTool(a *adapter.Admission, result *mcp.CallToolResult, err error, inTask bool) adapter.Result {
	switch {
	case err != nil && a.WantsOutput:
		return adapter.Result{Err: err, IsError: true, Output: string(jsonval.Encode(errorOf(err, inTask)))}
	case err != nil || result == nil:
		return Show(a, adapter.Result{Err: err, IsError: true}, mcp.CallToolResult{IsError: true})
	}
	r := adapter.Result{IsError: result.IsError, NeedsInput: result.NeedsInput(), State: result.RequestState}
	if !a.WantsOutput {
		return r
	}
	frame := *result
	frame.Content, r.Texts = textsApart(result.Content)
	r.Output = jsonval.Frozen(encodeTool(frame))
	return r
}

// encodeTool returns a result's JSON, or nil. It adds the structured content itself, which mcp-go would copy several times over.
func encodeTool(result mcp.CallToolResult) []byte {
	if result.StructuredContent == nil || result.RawStructuredContent != nil {
		return jsonval.Encode(result)
	}
	structured, isJSON := result.StructuredContent.(json.RawMessage)
	if !isJSON || structured == nil {
		structured = jsonval.Encode(result.StructuredContent)
	}
	result.StructuredContent = nil
	rest, ok := bytes.CutSuffix(jsonval.Encode(result), []byte("}"))
	text := bytes.NewBuffer(append(rest, `,"structuredContent":`...))
	text.Grow(len(structured) + 1)
	if !ok || json.Compact(text, structured) != nil {
		return nil
	}
	return append(text.Bytes(), '}')
}

// textsApart returns a copy of the blocks without their texts, and the texts.
func textsApart(content []mcp.Content) (blank []mcp.Content, texts []string) {
	blank, texts = slices.Clone(content), make([]string, len(content))
	for i, block := range content {
		switch block := block.(type) {
		case mcp.TextContent:
			if block.Type != mcp.ContentTypeText {
				return content, nil
			}
			texts[i], block.Text = block.Text, ""
			blank[i] = block
		case mcp.ImageContent, mcp.AudioContent, mcp.ResourceLink, mcp.EmbeddedResource:
		default: // It may have a text, which must not be taken for an empty one.
			return content, nil
		}
	}
	return blank, texts
}

// A wireError is a JSON-RPC error as mcp-go sends it.
type wireError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`

	// Status is the error's text, if that is not Message and the client gets it too, as the status of a task.
	Status string `json:"statusMessage,omitempty"`

	original error // It is not unwrapped, so that nothing finds its way back to a text that was redacted.
}

func (e *wireError) Error() string        { return cmp.Or(e.Status, e.Message) }
func (e *wireError) Is(target error) bool { return errors.Is(e.original, target) }

func (e *wireError) JSONRPCError() mcp.JSONRPCError {
	var data any
	if e.Data != nil {
		data = e.Data
	}
	return mcp.NewJSONRPCError(mcp.RequestId{}, e.Code, e.Message, data)
}

// NewError returns an error that mcp-go sends with this code and data.
func NewError(code int, message string, data map[string]any) error {
	e := &wireError{Code: code, Message: message}
	if data != nil {
		e.Data = jsonval.Encode(data)
	}
	return server.NewHandlerError(e)
}

func errorOf(err error, inTask bool) any {
	type sent struct {
		mcp.JSONRPCErrorDetails
		Status string `json:"statusMessage,omitempty"`
	}
	e := sent{JSONRPCErrorDetails: Details(err)}
	if inTask && e.Message != err.Error() {
		e.Status = err.Error()
	}
	return e
}

// exposedType is the unexported type of the errors whose own code and data mcp-go sends.
var exposedType = reflect.TypeOf(server.NewHandlerError(&wireError{}))

// Details returns the JSON-RPC error that mcp-go sends for a handler's error.
func Details(err error) mcp.JSONRPCErrorDetails {
	elicitation, isValue := errors.AsType[mcp.URLElicitationRequiredError](err)
	if pointer, _ := errors.AsType[*mcp.URLElicitationRequiredError](err); !isValue && pointer != nil {
		elicitation, isValue = *pointer, true
	}
	if isValue {
		details := elicitation.JSONRPCError().Error
		details.Message = err.Error()
		return details
	}
	if exposed := reflect.New(exposedType); errors.As(err, exposed.Interface()) {
		provider, _ := errors.AsType[server.JSONRPCErrorProvider](exposed.Elem().Interface().(error))
		return provider.JSONRPCError().Error
	}
	return mcp.JSONRPCErrorDetails{Code: mcp.INTERNAL_ERROR, Message: err.Error()}
}

// Revise returns what a handler returned, or the guard's Output in its place.
func Revise[T any](reply *adapter.Reply, result T, err error, decode func(output []byte, texts []string) (T, error)) (T, error) {
	var none T
	switch {
	case reply.Output == "":
		return result, err
	case err != nil:
		changed := &wireError{original: err}
		_ = json.Unmarshal([]byte(reply.Output), changed) // at worst the error says nothing
		return none, server.NewHandlerError(changed)
	}
	if result, err = decode(jsonval.View(reply.Output), reply.Texts); err != nil {
		return none, errors.New("the request did run, but its result was withheld, since it could not be redacted")
	}
	return result, nil
}

// DecodeTool decodes the result of tools/call, and puts the texts into its first blocks.
func DecodeTool(text []byte, texts []string) (*mcp.CallToolResult, error) {
	// Structured content stays JSON. Decoded, it would take many times its size, and lose the last digits of a large integer.
	structured := jsonval.Text(text).Get("structuredContent")
	if structured != nil {
		text = jsonval.Text(text).With(jsonval.Text("null"), "structuredContent")
	}
	result := &mcp.CallToolResult{}
	if err := json.Unmarshal(text, result); err != nil {
		return nil, err
	}
	if structured != nil {
		result.StructuredContent, result.RawStructuredContent = json.RawMessage(bytes.Clone(structured)), nil
	}
	restoreMeta(result, text)
	for i, block := range slices.Collect(jsonval.Text(text).Get("content").Elements()) {
		restoreMeta(result.Content[i], block)
		if blank, ok := result.Content[i].(mcp.TextContent); ok && i < len(texts) && texts[i] != "" {
			blank.Text = texts[i]
			result.Content[i] = blank
		}
	}
	return result, nil
}

// DecodePrompt decodes the result of prompts/get.
func DecodePrompt(text []byte, _ []string) (*mcp.GetPromptResult, error) {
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

// DecodeContents decodes [Contents]. It does without mcp.ParseResourceContents, which refuses the empty URI that handlers may return.
func DecodeContents(text []byte, _ []string) (contents []mcp.ResourceContents, _ error) {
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
