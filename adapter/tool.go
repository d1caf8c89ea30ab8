package adapter

import (
	"sync"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
)

// A Tool is a tool's definition, prepared once for all of its calls. Make one
// with [NewTool]. It is safe for concurrent use, and must not be changed.
type Tool struct {
	Name                              string
	Schema, OutputSchema, Annotations map[string]any

	compile  sync.Once
	compiled schema.Schema
}

// NewTool reads one element of a tools/list result. A part that is missing or is no JSON object stays nil.
func NewTool(definition []byte) *Tool {
	decoded, _ := jsonval.Decode(definition)
	fields := jsonval.Of(decoded).Object()
	object := func(key string) map[string]any { return jsonval.Of(fields[key]).Object() }
	name, _ := fields["name"].(string)
	return &Tool{Name: name, Schema: object("inputSchema"), OutputSchema: object("outputSchema"), Annotations: object("annotations")}
}

// Compiled returns Schema in the form that a guard uses.
func (t *Tool) Compiled() schema.Schema {
	t.compile.Do(func() {
		if t.Schema != nil {
			t.compiled = schema.Of(t.Schema)
		}
	})
	return t.compiled
}
