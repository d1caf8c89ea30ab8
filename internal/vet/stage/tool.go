package stage

import (
	"maps"
	"slices"

	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/internal/core/args"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/schema"
	"github.com/callgate/callgate/internal/core/syntax"
)

// A Tool is an entry of a tools/list result.
type Tool struct {
	*adapter.Tool
	Definition map[string]any
}

// NewTool prepares a decoded definition.
func NewTool(definition map[string]any) *Tool {
	return &Tool{adapter.NewTool(jsonval.Encode(definition)), definition}
}

// Unlisted says which part of a call the tools lack, the tool itself or an argument.
// It returns "" if they lack none, or if there are no tools to go by.
func Unlisted(tools map[string]*Tool, c *Call) string {
	switch {
	case len(tools) == 0 || c.Target != "":
		return ""
	case c.Tool == nil:
		return "there is no such tool" + didYouMean(c.Name, slices.Sorted(maps.Keys(tools)))
	}
	sent, _ := jsonval.Decode(c.Args)
	return unlistedIn(sent, c.Tool.Compiled(), "args")
}

func unlistedIn(value any, s schema.Schema, path string) string {
	if !s.Known() {
		return ""
	}
	v := jsonval.Of(value)
	for i, element := range v.List() {
		if fault := unlistedIn(element, s.Item(i), path+args.Step{Index: i}.String()); fault != "" {
			return fault
		}
	}
	takesAnyKey := s.Keyword("properties") == nil || s.Keyword("additionalProperties") == true || s.IsCutOff()
	for _, key := range slices.Sorted(maps.Keys(v.Object())) {
		member, path := s.Property(key), path+args.Step{Key: key, Index: args.ByKey}.String()
		if !takesAnyKey && !s.Declares(key) && !member.Known() {
			return "the schema has no " + path + didYouMean(key, s.Names())
		}
		if fault := unlistedIn(v.Object()[key], member, path); fault != "" {
			return fault
		}
	}
	return ""
}

func didYouMean(name string, names []string) string {
	if near := syntax.Nearest(name, names); near != "" {
		return " (did you mean " + syntax.Quote(near) + "?)"
	}
	return ""
}
