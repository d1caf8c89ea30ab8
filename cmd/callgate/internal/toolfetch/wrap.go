package toolfetch

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// copyInfix marks the name of a configuration's copy: mcp.callgate.json.
const copyInfix = ".callgate"

// CopyPath returns where the copy of a configuration goes. It lies beside the original, so that its paths mean the same.
func CopyPath(path string) string {
	ext := filepath.Ext(path)
	return strings.TrimSuffix(path, ext) + copyInfix + ext
}

// A Wrapping puts one server of a configuration behind a proxy.
type Wrapping struct {
	Server Server
	Proxy  []string // the command line, up to the server's own part
}

// Difference returns what the entry starts before and after, without secrets.
func (w Wrapping) Difference() (before, after string) {
	before, after = w.Server.commandLine(false), " -- "
	if w.Server.URL != "" {
		before, after = w.Server.origin(), " --url "
	}
	return before, joinWords(w.Proxy) + after + before
}

// Wrap returns the text of a configuration with these of its entries changed. All else stays as it was written.
func Wrap(path string, wrappings []Wrapping) ([]byte, error) {
	src, err := syntax.Read(path)
	if err != nil {
		return nil, err
	}
	text := syntax.Text(src)
	// From the end, so that the earlier entries keep their places.
	wrappings = slices.SortedFunc(slices.Values(wrappings), func(a, b Wrapping) int {
		return offset(text, b.Server.written.node.Position()) - offset(text, a.Server.written.node.Position())
	})
	for _, w := range wrappings {
		node := w.Server.written.node
		start, old := offset(text, node.Position()), bytes.TrimLeft(node.InPlace(), " \n")
		entry, err := hujson.Parse(old)
		if err != nil || !bytes.HasPrefix(text[start:], old) {
			return nil, fmt.Errorf("%s changed while it was being read", path)
		}
		w.edit(&entry)
		text = slices.Concat(text[:start], entry.Pack(), text[start+len(old):])
	}
	if bytes.Contains(src, []byte("\r\n")) {
		text = bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))
	}
	return text, nil
}

func offset(text []byte, at syntax.Position) (n int) {
	for range at.Line - 1 {
		n += bytes.IndexByte(text[n:], '\n') + 1
	}
	for range at.Column - 1 {
		_, size := utf8.DecodeRune(text[n:])
		n += size
	}
	return n
}

func (w Wrapping) edit(value *hujson.Value) {
	e := object{value}
	startKeys := append([]string{"command"}, urlKeys...)
	if transport := e.object("transport"); transport.Value != nil && slices.ContainsFunc(startKeys, transport.has) {
		for _, key := range startKeys {
			e.remove(key) // a client that preferred one would pass the proxy by
		}
		e = e.object("transport") // it may have moved
	}
	words := slices.Concat(w.Proxy, []string{"--"}, w.Server.written.command[:w.Server.written.inCommand])
	if w.Server.URL != "" {
		words = slices.Concat(w.Proxy, w.toLocal(e))
	} else if zed := e.object("command"); zed.Value != nil {
		zed.set("path", words[0])
		zed.prepend("args", words[1:])
		return
	}
	for _, key := range urlKeys {
		e.remove(key) // a client that preferred one would pass the proxy by
	}
	if w.Server.written.openCode || e.isList("command") {
		e.set("command", words)
		return
	}
	e.set("command", words[0])
	e.prepend("args", words[1:])
}

// toLocal makes an entry with a URL one with a command, and returns the proxy's flags for that URL.
// The headers move to the environment, since any user of a machine can read a command line.
func (w Wrapping) toLocal(e object) []string {
	local, envKey := "stdio", "env"
	if w.Server.written.openCode {
		local, envKey = "local", "environment"
	}
	if e.has("type") {
		e.set("type", local)
	}
	e.remove("command")
	e.remove("args")
	if at := slices.IndexFunc(urlKeys, e.has); at >= 0 {
		e.rename(urlKeys[at], "command")
	}
	flags := []string{"--url", w.Server.written.url}
	if headers := e.object("headers"); headers.Value != nil {
		for i, m := range headers.members() {
			variable := fmt.Sprint("CALLGATE_HEADER_", i+1)
			// Clients leave a $NAME without braces alone.
			flags = append(flags, "-H", m.Name.Value.(hujson.Literal).String()+": $"+variable)
			headers.members()[i].Name.Value = hujson.String(variable)
		}
		e.remove(envKey) // it meant nothing beside a URL
		e.rename("headers", envKey)
	}
	return flags
}

// An object is a JSON object that is edited with its comments and its layout intact.
type object struct{ *hujson.Value }

func (o object) raw() *hujson.Object            { return o.Value.Value.(*hujson.Object) }
func (o object) members() []hujson.ObjectMember { return o.raw().Members }

func (o object) index(key string) int {
	return slices.IndexFunc(o.members(), func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == key })
}

func (o object) has(key string) bool { return o.index(key) >= 0 }

func (o object) object(key string) object {
	if v := o.Find("/" + key); v != nil && v.Value.Kind() == '{' {
		return object{v}
	}
	return object{}
}

func (o object) isList(key string) bool {
	v := o.Find("/" + key)
	return v != nil && v.Value.Kind() == '['
}

func (o object) rename(key, to string) { o.members()[o.index(key)].Name.Value = hujson.String(to) }

// set replaces a value, or adds the member after the command.
func (o object) set(key string, value any) {
	at := o.index(key)
	if at < 0 {
		at = max(o.index("command"), o.index("path")) + 1
		name := hujson.Value{BeforeExtra: indentOf(o.members()[max(at-1, 0)].Name.BeforeExtra), Value: hujson.String(key)}
		o.raw().Members = slices.Insert(o.members(), at, hujson.ObjectMember{Name: name, Value: hujson.Value{BeforeExtra: hujson.Extra(" ")}})
	}
	old := &o.members()[at].Value
	if words, isList := value.([]string); isList {
		old.Value = &hujson.Array{}
		o.prepend(key, words)
	} else {
		old.Value = hujson.Literal(toollist.Compact(value))
	}
}

// prepend puts words at the start of a list, which it adds if there is none.
func (o object) prepend(key string, words []string) {
	if !o.isList(key) {
		o.set(key, words)
		return
	}
	list := o.Find("/" + key).Value.(*hujson.Array)
	var added []hujson.Value
	for _, word := range words {
		added = append(added, hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal(toollist.Compact(word))})
	}
	added[0].BeforeExtra = nil
	if len(list.Elements) > 0 {
		if first := &list.Elements[0]; len(first.BeforeExtra) == 0 {
			first.BeforeExtra = hujson.Extra(" ")
		} else {
			added[0].BeforeExtra = indentOf(first.BeforeExtra)
		}
	}
	list.Elements = append(added, list.Elements...)
}

// remove deletes a member, and keeps the comments before it.
func (o object) remove(key string) {
	at := o.index(key)
	if at < 0 {
		return
	}
	before := o.members()[at].Name.BeforeExtra
	o.raw().Members = slices.Delete(o.members(), at, at+1)
	next := &o.raw().AfterExtra
	if at < len(o.members()) {
		next = &o.members()[at].Name.BeforeExtra
	}
	if len(bytes.TrimSpace(before)) > 0 {
		*next = slices.Concat(before, *next)
	}
}

// indentOf returns the white space that puts a new value in line with one that follows extra.
func indentOf(extra hujson.Extra) hujson.Extra {
	at := bytes.LastIndexByte(extra, '\n')
	if at < 0 || len(bytes.TrimSpace(extra[at:])) > 0 {
		return hujson.Extra(" ")
	}
	return slices.Clone(extra[at:])
}
