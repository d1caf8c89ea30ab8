package toollist

import (
	"fmt"
	"slices"
)

// A Listing is all that one server, or each server of a configuration, lists.
type Listing struct {
	Tools []Tool
	Items []Item
	// Offers holds "resources" and "prompts" if the server has them, even with none listed.
	// It is nil if only the tools are known, as in a saved tools/list result.
	Offers []string
	// Names has servers that are known to be in the listing, although they may list nothing.
	Names []string
}

// An Item is anything other than a tool that a server puts before the model.
type Item struct {
	Kind Kind
	// Name is a resource's URI, a template's URI template or a prompt's name.
	Name       string
	Server     string
	Definition map[string]any
}

// A Kind is a kind of [Item].
type Kind struct {
	Noun       string
	Key        string // of the list, in a result and in a saved file
	NameKey    string // of an item's name, in its definition
	Capability string // also the policy's key for such items
}

// The kinds. A server's instructions are one item without a name, whose definition has only "text".
var (
	Resource     = Kind{"resource", "resources", "uri", "resources"}
	Template     = Kind{"template", "resourceTemplates", "uriTemplate", "resources"}
	Prompt       = Kind{"prompt", "prompts", "name", "prompts"}
	Instructions = Kind{Noun: "instructions", Key: "instructions"}

	// ToolKind is for code that treats tools and items alike. See [Listing.All].
	ToolKind = Kind{"tool", "tools", "name", "tools"}

	Kinds = []Kind{Resource, Template, Prompt, Instructions}
)

// FullName returns the name, behind that of its server if there is one.
func (i Item) FullName() string { return Tool{Name: i.Name, Server: i.Server}.FullName() }

// Description returns the item's description, or "".
func (i Item) Description() string { return text(i.Definition["description"]) }

// AsTool returns the item as a policy's rules see it: a resource has the one
// argument "uri", and a prompt has its own, which are all strings.
func (i Item) AsTool() Tool {
	arguments := list(i.Definition["arguments"])
	if i.Kind != Prompt {
		arguments = []any{map[string]any{"name": "uri", "required": true}}
	}
	properties, required := map[string]any{}, []any{}
	for _, argument := range arguments {
		name := text(object(argument)["name"])
		properties[name] = map[string]any{"type": "string"}
		if object(argument)["required"] == true {
			required = append(required, name)
		}
	}
	input := map[string]any{"type": "object", "properties": properties, "required": required}
	return Tool{i.Name, i.Server, map[string]any{"name": i.Name, "description": i.Description(), "inputSchema": input}}
}

// All returns the tools, as items of [ToolKind], and then the items.
func (l Listing) All() (all []Item) {
	for _, t := range l.Tools {
		all = append(all, Item{ToolKind, t.Name, t.Server, t.Definition})
	}
	return append(all, l.Items...)
}

// Of is the reverse of [Listing.All].
func Of(all ...Item) Listing {
	l := Listing{Offers: []string{}}
	for _, i := range all {
		if i.Kind == ToolKind {
			l.Tools = append(l.Tools, Tool{i.Name, i.Server, i.Definition})
		} else {
			l.Items = append(l.Items, i)
		}
	}
	return l
}

// Add appends what another server lists.
func (l *Listing) Add(other Listing) {
	l.Tools, l.Items = append(l.Tools, other.Tools...), append(l.Items, other.Items...)
	l.Names = slices.Concat(l.Names, other.Names)
	if other.Offers != nil {
		offers := append(append([]string{}, l.Offers...), other.Offers...)
		slices.Sort(offers)
		l.Offers = slices.Compact(offers)
	}
}

// Servers returns the names of the servers, in the order that they first appear.
// The one server of a listing that came from no configuration is "".
func (l Listing) Servers() (names []string) {
	seen := map[string]bool{}
	add := func(name string) {
		if !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	for _, i := range l.All() {
		add(i.Server)
	}
	for _, name := range l.Names {
		add(name)
	}
	return names
}

// Only returns what one server lists, without that server's name. The name matters only if there are several.
func (l Listing) Only(server string) (Listing, error) {
	switch servers := l.Servers(); {
	case len(servers) == 1:
		server = servers[0]
	case len(servers) > 1 && !slices.Contains(servers, server):
		return Listing{}, fmt.Errorf("it holds several servers, %q", servers)
	}
	l.Tools = slices.DeleteFunc(slices.Clone(l.Tools), func(t Tool) bool { return t.Server != server })
	l.Items = slices.DeleteFunc(slices.Clone(l.Items), func(i Item) bool { return i.Server != server })
	l.SetServer("")
	return l, nil
}

// SetServer says that all of the listing comes from the named server.
func (l *Listing) SetServer(name string) {
	if l.Names = nil; name != "" {
		l.Names = []string{name}
	}
	for i := range l.Tools {
		l.Tools[i].Server = name
	}
	for i := range l.Items {
		l.Items[i].Server = name
	}
}
