package toolfetch

import (
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/cmd/callgate/internal/mask"
	"github.com/callgate/callgate/internal/core/detect"
)

var (
	flagName = regexp.MustCompile(`^(--[a-zA-Z][a-zA-Z-]*|-[a-zA-Z]{1,2}|/c)$`)
	// These words and flags come before the name of the real program.
	launcher    = regexp.MustCompile(`^(run|exec|tool|dlx|x|npx|uvx|uv|node|python3?|-y|--yes|-m|-i|-it|-q|-u|--rm|--init|-jar|/c)$`)
	programName = regexp.MustCompile(`^[\w@./\\~-]+(:[\w./\\-]+)?$`)
)

// String returns the command or the URL, without what may be secret. Nothing
// marks a secret, so only what is known to be harmless is shown: of a URL its
// origin, and of a command its flags, the program it runs and paths that exist.
func (s Server) String() string {
	if s.URL != "" {
		if u, err := url.Parse(s.URL); err == nil && u.Host != "" {
			return u.Scheme + "://" + u.Host
		}
		return "the URL"
	}
	shown, _ := s.splitCommand()
	return strings.Join(shown, " ")
}

func (s Server) splitCommand() (shown, hidden []string) {
	isValue, named := false, false
	for i, arg := range s.Command {
		flag, value, hasValue := strings.Cut(arg, "=")
		fromVariable := slices.ContainsFunc(s.expanded, func(v string) bool { return v != "" && strings.Contains(arg, v) })
		switch {
		case i == 0 && hasValue && !s.exists(arg): // KEY=VALUE, as if for a shell
			hidden, arg = append(hidden, value), flag+"="+mask.Mark
		case i == 0, s.exists(arg):
			named = named || i > 0 && !isValue
		case hasValue && flagName.MatchString(flag):
			hidden, arg = append(hidden, value), flag+"="+mask.Mark
		case fromVariable:
			hidden, arg = append(hidden, arg), mask.Mark
		case flagName.MatchString(arg), launcher.MatchString(arg) && !isValue:
		case !named && !isValue && programName.MatchString(arg) && launches(s.Command[0]):
			named = true
		default:
			hidden, arg = append(hidden, arg), mask.Mark
		}
		shown = append(shown, arg)
		isValue = flagName.MatchString(arg) && !launcher.MatchString(arg)
	}
	return shown, hidden
}

// launches reports whether a command's first plain argument is another program.
var launches = regexp.MustCompile(`(?i)(^|[/\\])(npx|npm|pnpm|pnpx|yarn|bunx?|deno|node|uvx?|pipx|python[\d.]*|py|docker|podman|go|java|dotnet|cmd)(\.exe|\.cmd)?$`).MatchString

// exists reports whether the server would find a file at the path.
func (s Server) exists(path string) bool {
	_, err := os.Stat(within(s.Dir, path))
	return err == nil
}

// secrets returns the values that the server is given and that may be secret.
func (s Server) secrets() []string {
	values := slices.Concat(s.expanded, slices.Collect(maps.Values(s.Env)))
	for _, sent := range s.Headers {
		values = append(values, sent...)
	}
	for _, entry := range s.environment() {
		if name, value, _ := strings.Cut(entry, "="); s.URL == "" && detect.IsSecretName(name) {
			values = append(values, value)
		}
	}
	for i, arg := range s.Command {
		if flag, value, _ := strings.Cut(arg, "="); isSecretFlag(flag) {
			values = append(values, value)
		} else if i > 0 && isSecretFlag(s.Command[i-1]) {
			values = append(values, arg)
		}
	}
	u, err := url.Parse(s.URL)
	if err != nil {
		u = new(url.URL)
	}
	values = append(values, u.User.String(), u.RawQuery)
	if s.Name != "" {
		_, hidden := s.splitCommand()
		values = append(append(values, u.EscapedPath()), hidden...)
	}
	return values
}

func isSecretFlag(word string) bool {
	return flagName.MatchString(word) && (word == "--key" || mask.IsSecretName(word))
}
