//go:build unix

package shell

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/test/testenv"
)

var (
	seed   = flag.Uint64("seed", 1, "seed of the commands that real shells run")
	trials = flag.Int("commands", 400, "how many admitted texts each shell runs")
)

// stub appends its name and arguments to a log, in one write. It fails if its
// name is "no", so that what follows || runs too.
const stub = `#!%s
line=${0##*/}
for word do line="$line` + "\x1f" + `$word"; done
printf '%%s\036' "$line" >>"$LOG"
[ "${0##*/}" != no ]
`

// generate makes a text of stubs. No piece names a real program, or a file outside the working folder but /dev/null.
func generate(random *rand.Rand) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	pieces := func() (s string) {
		for range random.IntN(3) + 1 {
			if random.IntN(2) == 0 {
				s += pick("a", "b", "1", "2", "-", "é", "\u00a0")
			} else {
				s += pick(" ", "\t", "\n", `\`, `\\`, "\\\n", " \\\n", `'`, `"`, `\"`, `\'`, "$", `\$`, "$a", "$(ok)", "`ok`", "\\`", "#", "~", "=", ":", "!", "%", "^", "+", "@",
					"{", "}", ",", "..", "{a,b}", "{1..2}", "*", "?", "[", "]", "(", ")", ";", "&", "<a", ">a", ">/dev/null ", "2>&1 ")
			}
		}
		return s
	}
	var text string
	for n := random.IntN(3); ; n-- {
		fails := n > 0 && random.IntN(5) == 0
		if fails {
			text += "no"
		} else {
			text += pick("ok", "ok", `'ok'`, `o"k"`, `\ok`, `o''k`, "2>/dev/null ok")
		}
		for range random.IntN(4) {
			text += pick(" ", " ", "\t", " \\\n")
			for range random.IntN(3) + 1 {
				quote := pick("", "", `'`, `"`)
				text += quote + pieces() + quote
			}
		}
		text += pick("", "", "", " 2>&1", " >&2", ">/dev/null", "2>>/dev/null", " </dev/null", " # a")
		switch {
		case n == 0:
			return text
		case fails:
			text += pick("||", " ||\n")
		default:
			text += pick(";", "\n", " && ", "|", " |\n")
		}
	}
}

// runsWhole reports whether each || still follows a "no". A stray quote can swallow either, and a shell then skips a command.
func runsWhole(text string, commands [][]string) bool {
	operators := strings.Count(text, "||")
	for _, words := range commands {
		if words[0] == "no" {
			operators--
		}
		if strings.Contains(strings.Join(words, " "), "||") {
			return false
		}
	}
	return operators == 0
}

func TestRealShellsRunTheJudgedWords(t *testing.T) {
	entries, err := compile(t, `[{"run": "ok", "options": ["-*"], "operands": true}, {"run": "no", "options": ["-*"], "operands": true}]`)
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	var texts []string
	for len(texts) < *trials {
		text := generate(random)
		if each, _ := entries.Judge(jsonval.Of(text)); each == jsonval.True {
			if commands, ok := Read(jsonval.Of(text)); ok && runsWhole(text, commands) {
				texts = append(texts, text)
			}
		}
	}
	for _, name := range []string{"bash", "dash"} {
		t.Run(name, func(t *testing.T) {
			for i, ran := range runAll(t, testenv.Program(t, name), texts) {
				commands, _ := Read(jsonval.Of(texts[i]))
				var judged []string
				for _, words := range commands {
					judged = append(judged, strings.Join(words, "\x1f"))
				}
				// The commands of a pipe run in any order.
				slices.Sort(judged)
				slices.Sort(ran)
				if !slices.Equal(judged, ran) {
					t.Errorf("%q\njudged %q\n   ran %q", texts[i], judged, ran)
				}
			}
		})
	}
}

// runAll runs the texts in an empty folder, which must stay empty, and returns the commands that each one ran.
func runAll(t *testing.T, shell string, texts []string) (ran [][]string) {
	bin, folder := t.TempDir(), t.TempDir()
	log := filepath.Join(bin, "log")
	for _, name := range []string{"ok", "no"} {
		if err := os.WriteFile(filepath.Join(bin, name), fmt.Appendf(nil, stub, testenv.Program(t, "dash")), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	const script = `for text do eval "$text"; printf '\035' >>"$LOG"; done`
	cmd := exec.CommandContext(t.Context(), shell, append([]string{"-c", script, "shell"}, texts...)...)
	cmd.Dir, cmd.Env = folder, []string{"PATH=" + bin, "LOG=" + log, "HOME=" + folder, "LC_ALL=C.UTF-8"}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if files, err := os.ReadDir(folder); err != nil || len(files) > 0 {
		t.Errorf("the folder holds %v (%v)", files, err)
	}
	logged, err := os.ReadFile(log)
	if err != nil {
		t.Fatal(err)
	}
	for record := range strings.SplitSeq(strings.TrimSuffix(string(logged), "\x1d"), "\x1d") {
		ran = append(ran, strings.Split(strings.TrimSuffix(record, "\x1e"), "\x1e"))
	}
	if len(ran) != len(texts) {
		t.Fatalf("%d of %d texts ran", len(ran), len(texts))
	}
	return ran
}
