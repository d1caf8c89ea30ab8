package toolfetch

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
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
	s.Command, s.URL = p.Command, p.URL
	s.Headers, s.unusable = ParseHeaders(p.Headers, s.proxyVariable)
	return s
}

// proxyVariable returns a variable as the entry's proxy would find it.
func (s Server) proxyVariable(name string) string {
	if value, ok := s.Env[name]; ok {
		return value
	}
	s.written.uses = append(s.written.uses, "${"+name+"}")
	return os.Getenv(name)
}

// headerVariable matches $$, ${NAME}, ${env:NAME} as some clients write it, and $NAME.
var headerVariable = regexp.MustCompile(`\$(?:\$|\{(?:env:)?(\w+)\}|([A-Za-z_]\w*))`)

// ParseHeaders reads what the flag --header gives. It fills in variables, so that a secret need not stand in the command line.
func ParseHeaders(lines []string, getenv func(string) string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		name, value, err := parseHeader(line, getenv)
		if err != nil {
			return nil, err
		}
		header.Add(name, value)
	}
	return header, nil
}

func parseHeader(line string, getenv func(string) string) (name, value string, err error) {
	name, value, ok := strings.Cut(line, ":")
	if !ok {
		return "", "", errors.New("--header must be 'NAME: VALUE'")
	}
	value = headerVariable.ReplaceAllStringFunc(value, func(whole string) string {
		if whole == "$$" {
			return "$"
		}
		match := headerVariable.FindStringSubmatch(whole)
		content := getenv(match[1] + match[2])
		switch {
		case content != "":
		case match[1] != "":
			err = fmt.Errorf("--header: the environment variable %s is empty or not set", match[1])
		default: // the name may be part of a secret
			err = errors.New("--header: a $NAME in it is empty or not set in the environment; write $$ for a dollar sign")
		}
		return content
	})
	return strings.TrimSpace(name), strings.TrimSpace(value), err
}
