// Package toolfetch asks MCP servers for their tools, resources and prompts. It never calls or reads one.
package toolfetch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/internal/core/syntax"
	"github.com/callgate/callgate/internal/vet/toollist"
)

// What one server may send, however fast it is.
const (
	maxPages = 10_000
	maxBytes = 64 << 20
	maxItems = 1000 // of each kind other than tools; a server may list every file of a disk
)

var errTooMuch = fmt.Errorf("the server wrote more than %d MiB", maxBytes>>20)

// A Server is a command to start or a URL to connect to.
type Server struct {
	// Name is the server's key in a configuration file. Such a server's
	// arguments and environment count as secret.
	Name string

	Command []string
	Env     map[string]string // added to what it inherits
	Unset   []string          // removed from what it inherits
	Dir     string

	URL     string
	Headers http.Header

	Disabled bool
	// Capable declares sampling, elicitation and roots. Some servers list more tools to such a client.
	Capable bool

	// Proxied says that the entry starts "callgate proxy", and that this is the server behind it.
	Proxied       bool
	DryRun        bool   // that proxy enforces nothing
	Pin, PinnedAs string // the path of the server's pin, and its name there

	written  *written // nil unless the server comes from a configuration
	expanded []string // values that came from variables
	unusable error    // why a configured server cannot be reached at all
}

// written is an entry as its file has it, before variables are filled in.
type written struct {
	node      syntax.Node
	command   []string // word for word, as Server.Command
	inCommand int      // how many of those words stand under "command", and not under "args"
	url       string
	env       map[string]string
	uses      []string // the user's variables and files that go into it
	openCode  bool
}

// A Result is what a server listed, with its secrets masked.
type Result struct {
	toollist.Listing
	Warnings []string // about resources and prompts that could not be listed
	OnlySSE  bool     // the server speaks only the older HTTP transport
	Err      error

	// These are for comparing with a pin, and must not be shown or saved.
	Unmasked toollist.Listing
	Secrets  []string
}

// List returns every page of the server's lists. When it returns, no process
// that it started is running. Its errors hold none of the server's secrets.
func (s Server) List(ctx context.Context, timeout time.Duration) Result {
	if err := cmp.Or(s.unusable, context.Cause(ctx)); err != nil {
		return Result{Err: err}
	}
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no complete answer within %v", timeout))
	defer cancel()

	fetch := s.fromCommand
	if s.URL != "" {
		fetch = s.fromURL
	}
	result, err := fetch(limited)
	secrets := s.secrets()
	inErrors := secrets
	if u, err := url.Parse(s.URL); err == nil {
		inErrors = append(s.secrets(), u.EscapedPath())
	}
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return Result{Err: errors.New(mask.Error(err.Error(), inErrors))}
	}
	for i, warning := range result.Warnings {
		result.Warnings[i] = mask.Error(warning, inErrors)
	}
	result.SetServer(s.Name)
	for _, i := range result.All() {
		delete(i.Definition, toollist.DigestKey) // or the server could pass for masked already
	}
	result.Unmasked, result.Secrets = result.Listing, secrets
	result.Listing = mask.New(secrets).Listing(result.Listing)
	return result
}

// Each asks the servers a few at a time, and returns their results in the same order.
func Each(ctx context.Context, servers []Server, timeout time.Duration) []Result {
	results := make([]Result, len(servers))
	slots := make(chan struct{}, 8)
	var wg sync.WaitGroup
	for i, s := range servers {
		slots <- struct{}{}
		wg.Go(func() {
			results[i] = s.List(ctx, timeout)
			<-slots
		})
	}
	wg.Wait()
	return results
}

// The transports log URLs and the server's text as they are.
var silent = slog.New(slog.DiscardHandler)
