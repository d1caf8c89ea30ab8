package witness_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/stage"
)

var (
	pairs     = flag.Int("pairs", 200, "how many random pairs of policies to compare")
	firstSeed = flag.Int("seed", 0, "the seed of the first pair")
	unwritten = flag.Bool("unwritten", false, "let most policies read memory that they never write")
	sequences = flag.Int("sequences", 6, "how many random sequences of calls test each verdict")
)

// Whenever a report says that one policy admits nothing more, random calls through real guards must agree.
func TestVerdictsAreSound(t *testing.T) {
	verdicts, plain, undecided, confirmed := map[string]int{}, 0, 0, 0
	for seed := *firstSeed; seed < *firstSeed+*pairs; seed++ {
		d := dice{rand.New(rand.NewPCG(uint64(seed), 1))}
		old, updated := d.pair()
		var tools []object
		if d.oneIn(3) {
			tools = d.tools()
		}
		r := compare(t, old, updated, tools)
		got := verdict(r)
		verdicts[got]++
		if slices.Equal(regexesOf(old), regexesOf(updated)) {
			if plain++; got == "undecided" {
				undecided++
				t.Logf("seed %d: %s", seed, r.Changes[0].Text())
			}
		}
		// Random calls are worth something only if they often find what the search has found.
		if got == "looser" && d.admitsMore(old, updated, tools) != "" {
			confirmed++
		}
		var breach string
		if r.IsNoLooser() {
			breach = d.admitsMore(old, updated, tools)
		}
		if got == "same" && breach == "" {
			breach = d.admitsMore(updated, old, tools)
		}
		if breach != "" || *pairs == 1 {
			t.Logf("old: %s\nnew: %s\ntools: %v", old, updated, tools)
		}
		if breach != "" {
			t.Errorf("seed %d: the verdict is %s, but one policy admits more:\n%s", seed, got, breach)
		}
	}
	t.Logf("%v; where no regex differs, %d of %d are undecided; random calls showed %d to be looser", verdicts, undecided, plain, confirmed)
	if *pairs >= 200 && (verdicts["looser"] < *pairs/10 || verdicts["stricter"] < *pairs/10 || undecided > plain/20 || *sequences > 0 && confirmed < verdicts["looser"]/2) {
		t.Error("too few pairs are decided, or confirmed, for the test to mean much")
	}
}

var regexes = regexp.MustCompile(`"regex","path":"[^"]*","value":"[^"]*"|"regex":"[^"]*"`)

func regexesOf(policy []byte) []string {
	return slices.Compact(slices.Sorted(slices.Values(regexes.FindAllString(string(policy), -1))))
}

// admitsMore plays random sequences. It returns one that the next policy runs and of which the base policy admits less, or "".
func (d dice) admitsMore(baseText, nextText []byte, given []object) string {
	basePolicy, nextPolicy := must(callgate.Parse("base", baseText)), must(callgate.Parse("next", nextText))
	for range *sequences {
		definitions, tools := given, map[string]*stage.Tool{}
		if given == nil && !d.oneIn(3) {
			definitions = d.tools()
		}
		for _, definition := range definitions {
			tools[definition["name"].(string)] = stage.NewTool(definition)
		}
		base, next := stage.New(basePolicy, nil, nil), stage.New(nextPolicy, nil, nil)
		var story strings.Builder
		call := d.call(tools)
		for range 30 {
			if !d.oneIn(3) { // Repeats fill counters.
				call = d.call(tools)
			}
			next.Now = next.Now.Add(d.pause())
			base.Now = next.Now
			n := next.Play(call)
			if !n.Ran {
				continue
			}
			b := base.Play(call)
			fmt.Fprintf(&story, "%v %s %s %s %v %.80s: %s %s\n", next.Now, call.Target, call.Name, call.Args, call.Caller, call.Result.Output, b.Outcome, b.Rule)
			showsMore := n.Outcome == callgate.Allowed && (b.Outcome == callgate.Withheld ||
				slices.ContainsFunc(marks, func(mark string) bool { return n.Changed != b.Changed && n.Shows(mark) && !b.Shows(mark) }))
			if !b.Ran || b.Asked && !n.Asked || showsMore {
				if call.Tool != nil {
					fmt.Fprintln(&story, call.Tool.Definition)
				}
				return story.String()
			}
		}
	}
	return ""
}
