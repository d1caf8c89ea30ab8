package toolfetch

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/internal/core/detect"
)

// Reachable reports whether a configured server would be started or connected to.
func (s Server) Reachable() bool { return !s.Disabled && s.unusable == nil }

// Plan says in a few words what is done about a configured server, without its secrets.
func (s Server) Plan() string {
	switch {
	case s.Disabled:
		return "disabled, so not scanned"
	case s.unusable != nil:
		return "cannot be scanned"
	case s.URL != "":
		return "connecting to " + s.String()
	}
	return "starting " + s.String()
}

// Effects says all that listing a configured server would run and send. Variables stand by their names.
// Unless whole is set, it masks what the file itself holds that looks secret, since it may end in a log.
func (s Server) Effects(whole bool) (lines []string) {
	if !s.Reachable() {
		return nil
	}
	add := func(what string, names []string) {
		if slices.Sort(names); len(names) > 0 {
			lines = append(lines, what+strings.Join(slices.Compact(names), ", "))
		}
	}
	if s.URL != "" {
		lines = []string{"connect to " + s.origin()}
		add("send the headers ", slices.Collect(maps.Keys(s.Headers)))
		add("SEND YOUR ", slices.Clone(s.written.uses))
		return lines
	}
	lines = []string{"run " + s.commandLine(whole)}
	if s.Dir != "" {
		lines = append(lines, "in "+s.Dir)
	}
	var env []string
	for name, value := range s.written.env {
		if whole && !detect.IsSecretName(name) {
			name += "=" + joinWords([]string{mask.ByForm(value)}) // NODE_OPTIONS and its like run code too
		}
		env = append(env, name)
	}
	add("set ", env)
	add("GIVE IT YOUR ", slices.Clone(s.written.uses))
	return lines
}

var (
	// A URL with a variable before its @ does not match: the value could hold a slash, and so put another host first.
	urlStart = regexp.MustCompile(`^(https?://)(?:[^/?#${]*@)?((?:[^/?#@{]|\{[^{}]*\})*)($|[/?#])`)
	// One plain word cannot be a script, so masking it hides nothing that would run.
	plainWord = regexp.MustCompile(`^[\w.+/=-]+$`)
	opaque    = regexp.MustCompile(`^[\w+=-]{20,}$`)
	inURL     = regexp.MustCompile(`(://[^\s/:@]*:)[\w.%+-]+@`)
)

// origin returns where a configured server's URL leads. A variable in the host stays a name, or else is masked.
func (s Server) origin() string {
	if m := urlStart.FindStringSubmatch(s.written.url); m != nil {
		return m[1] + m[2]
	}
	isURL := func(value string) bool { return strings.Contains(value, "://") }
	return mask.Error(s.String(), slices.DeleteFunc(slices.Clone(s.expanded), isURL))
}

// commandLine returns a configured server's command as it is written.
func (s Server) commandLine(whole bool) string {
	words := slices.Clone(s.written.command)
	for i, word := range s.written.command {
		switch flag, value, hasValue := strings.Cut(word, "="); {
		case whole || i == 0:
		case hasValue && isSecretFlag(flag) && plainWord.MatchString(value):
			words[i] = flag + "=" + mask.Mark
		case isSecretFlag(s.written.command[i-1]) && plainWord.MatchString(word), opaque.MatchString(word) && strings.ContainsAny(word, "0123456789"):
			words[i] = mask.Mark
		default:
			words[i] = mask.ByForm(inURL.ReplaceAllString(word, "${1}"+mask.Mark+"@"))
		}
	}
	return joinWords(words)
}

func joinWords(words []string) string {
	words = slices.Clone(words)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n\"'") {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
