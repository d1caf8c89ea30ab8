package toolfetch

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
)

// A Proxy holds what the arguments of "callgate proxy" say about its server.
type Proxy struct {
	Command     []string
	URL         string
	Headers     []string // each "NAME: VALUE"
	Pin, Server string
	DryRun      bool
}

// Behind returns the server that an entry which starts "callgate proxy" stands in front of.
// The proxy itself would list only what its policy and its pin let through.
func (s Server) Behind(parse func(args []string) (Proxy, error)) Server {
	p, err := parse(s.Command[2:])
	if err == nil && (len(p.Command) == 0) == (p.URL == "") {
		err = errors.New("callgate proxy needs either a command or --url")
	}
	s.Proxied, s.DryRun, s.Pin, s.PinnedAs = true, p.DryRun, within(s.Dir, p.Pin), p.Server
	if s.unusable = cmp.Or(s.unusable, err); s.unusable != nil {
		return s
	}
	if at := slices.Index(s.Command, p.URL); at >= 0 {
		s.written.url = s.written.command[at]
	}
	s.written.command = s.written.command[len(s.Command)-len(p.Command):]
	s.Command, s.URL, s.Headers = p.Command, p.URL, map[string]string{}
	for _, header := range p.Headers {
		name, value, _ := strings.Cut(header, ":")
		s.Headers[strings.TrimSpace(name)] = strings.TrimSpace(os.Expand(value, s.headerVariable))
	}
	return s
}

// headerVariable returns a variable as the proxy would find it when it fills in a header.
func (s *Server) headerVariable(name string) string {
	name = strings.TrimPrefix(name, "env:")
	if name == "$" {
		return name
	}
	if value, ok := s.Env[name]; ok {
		return value
	}
	s.written.uses = append(s.written.uses, "${"+name+"}")
	return os.Getenv(name)
}
