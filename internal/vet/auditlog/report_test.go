package auditlog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/vet/loglines"
)

var noon = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

func read(t *testing.T, logs ...string) Report {
	t.Helper()
	r := NewReader()
	for _, log := range logs {
		if err := r.Add(strings.NewReader(log)); err != nil {
			t.Fatal(err)
		}
	}
	return r.Report()
}

func line(id int, at time.Time, tool string, outcome callgate.Outcome) string {
	return fmt.Sprintf(`{"time":%q,"callgate":1,"id":"%d","tool":%q,"outcome":%q}`+"\n", at.Format(time.RFC3339), id, tool, outcome)
}

func TestLogsAsPeopleSaveThem(t *testing.T) {
	fixture, err := os.ReadFile("testdata/audit-v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	clean := string(fixture)
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write(fixture)
	_ = w.Close()

	for name, log := range map[string]string{
		"CRLF":                strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"times restyled":      strings.NewReplacer("07T", "07 ", `Z"`, `+0000"`).Replace(clean),
		"no final newline":    strings.TrimSpace(clean),
		"blank lines":         strings.ReplaceAll(clean, "\n", "\n \t\n"),
		"marks on every line": "\ufeff" + strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"truncated in place":  strings.Repeat("\x00", 3*loglines.MaxLine) + clean,
		"UTF-16":              utf16(unicode.LittleEndian),
		"UTF-16, big-endian":  utf16(unicode.BigEndian),
		"gzip":                zipped.String(),
		"gzip, not closed":    zipped.String()[:zipped.Len()-8],
	} {
		if got := read(t, log); !reflect.DeepEqual(got, read(t, clean)) {
			t.Errorf("%s: got\n%s", name, got.Text(false, 20))
		}
	}
}

func TestSkippedLines(t *testing.T) {
	good := line(1, noon, "a", callgate.Allowed)
	for name, c := range map[string]struct {
		log   string
		calls int
		want  Skipped
	}{
		"text and other JSON": {"starting\n[1]\n{\"msg\":\"tool call\"}\n{\"callgate\":\"yes\"}\n" + good, 1, Skipped{Foreign: 4}},
		"a record in text":    {"bad input: " + good, 0, Skipped{Foreign: 1}},
		"an unknown outcome":  {line(1, noon, "a", "maybe"), 0, Skipped{Foreign: 1}},
		"cut off at the end":  {good + good[:40], 1, Skipped{CutOff: 1}},
		"cut off by a crash":  {good[:40] + good, 1, Skipped{CutOff: 1}},
		"huge":                {strings.Repeat("x", 3*loglines.MaxLine) + good + good, 1, Skipped{TooLong: 1}},
		"huge at the end":     {good + strings.Repeat("x", 2*loglines.MaxLine), 1, Skipped{TooLong: 1}},
		"deep":                {strings.Repeat(`{"a":`, 100_000) + "\n" + good, 1, Skipped{CutOff: 1}},
		"a later version":     {`{"callgate":2,"tool":{"name":"a"}}`, 0, Skipped{Newer: 1}},
	} {
		if got := read(t, c.log); got.Enforced.Calls != c.calls || got.Skipped != c.want {
			t.Errorf("%s: got %d calls and %+v, want %d and %+v", name, got.Enforced.Calls, got.Skipped, c.calls, c.want)
		}
	}
}

func TestAReadErrorIsNotTheEndOfTheLog(t *testing.T) {
	broken := errors.New("disk")
	log := io.MultiReader(strings.NewReader(line(1, noon, "a", callgate.Allowed)), iotest.ErrReader(broken))
	if err := NewReader().Add(log); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestOddTimes(t *testing.T) {
	got := read(t, `{"callgate":1,"outcome":"allowed"}
{"callgate":1,"outcome":"allowed","time":"noon"}
{"callgate":1,"outcome":"allowed","time":"0001-01-01T00:00:01Z"}
{"callgate":1,"outcome":"allowed","time":"9999-12-31T23:59:59-10:00"}
{"callgate":1,"outcome":"allowed","time":"2030-01-07T13:00:30+01:00"}
`+line(1, noon, "", callgate.Allowed)+line(2, noon.AddDate(900, 0, 0), "", callgate.Denied)).Enforced
	if tool := got.Tools[0]; got.Calls != 7 || got.Untimed != 4 || tool.Peak != 2 || !tool.PeakAt.Equal(noon) || got.Timeline.Seconds != 60 {
		t.Errorf("got %+v, with %+v", got, tool)
	}
}

func TestOrderDoesNotMatter(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, span := range []time.Duration{time.Minute, time.Hour, 100 * time.Hour, 200_000 * time.Hour} {
		var lines []string
		perMinute, peak := map[int64]int{}, 0
		for id := range 500 {
			at, tool := noon.Add(time.Duration(rng.Int64N(int64(span)))), []string{"a", "a", "b"}[id%3]
			for range rng.IntN(3) {
				lines = append(lines, line(id, at.Add(-time.Minute), tool, callgate.Pending))
			}
			lines = append(lines, line(id, at, tool, outcomes[rng.IntN(len(outcomes)-1)]))
			if tool == "a" {
				perMinute[at.Unix()/60]++
				peak = max(peak, perMinute[at.Unix()/60])
			}
		}
		want := read(t, strings.Join(lines, ""))
		charted := 0
		for _, period := range want.Enforced.Timeline.Periods {
			charted += period.Calls
		}
		if s := want.Enforced; s.Calls != 500 || charted != 500 || s.Tools[0].Peak != peak || len(s.Timeline.Periods) > maxPeriods {
			t.Errorf("want 500 calls and a peak of %d, got\n%s", peak, want.Text(false, 20))
		}
		rng.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
		if got := read(t, strings.Join(lines[:100], ""), strings.Join(lines[100:], "")); !reflect.DeepEqual(got, want) {
			t.Errorf("shuffled, got\n%s\nwant\n%s", got.Text(false, 20), want.Text(false, 20))
		}
	}
}

func TestAFloodOfNamesStaysBounded(t *testing.T) {
	const flood = 3 * maxMinutes
	tally := newTally()
	for i := range flood {
		name, at := fmt.Sprint("made_up_", i), stamp{noon.Add(time.Duration(i) * time.Second)}
		tally.addRound(record{ID: name, Time: at, Tool: name, Grant: name, Rule: name, Outcome: []callgate.Outcome{callgate.Denied, callgate.Pending}[i%2]})
		if i%100 == 0 {
			tally.addRound(record{Time: at, Tool: "real", Grant: "alice", Outcome: callgate.Allowed})
		}
	}
	for name, size := range map[string][2]int{
		"tools":   {len(tally.tools.rows), maxNames},
		"grants":  {len(tally.grants.rows), maxNames},
		"rules":   {len(tally.rules.rows), maxNames},
		"minutes": {len(tally.minutes.young) + len(tally.minutes.old), maxMinutes},
		"waiting": {len(tally.waiting.young) + len(tally.waiting.old), maxRounds},
		"ended":   {len(tally.ended.young) + len(tally.ended.old), maxRounds},
	} {
		if size[0] > 2*size[1] {
			t.Errorf("%s holds %d", name, size[0])
		}
	}
	s := tally.summary()
	if s.Calls != flood+flood/100 || s.Outcomes.Of(callgate.Pending) != flood/2 || s.Tools[0].Calls != flood/100 || s.Grants[0].Calls != flood/100 || len(s.Approximate) != 4 {
		t.Errorf("got %d calls, %v, %+v, %+v, %q", s.Calls, s.Outcomes, s.Tools[0], s.Grants[0], s.Approximate)
	}
}

func TestPeaksAreExactOrSaySo(t *testing.T) {
	for _, backwards := range []bool{false, true} {
		tally := newTally()
		at := func(minute int) record {
			return record{Time: stamp{noon.Add(time.Duration(minute) * time.Minute)}, Outcome: callgate.Allowed}
		}
		for minute := range 2*maxMinutes + 2 {
			tally.addCall(at(minute))
		}
		if backwards {
			tally.addCall(at(5))
		}
		if s := tally.summary(); slices.ContainsFunc(s.Approximate, func(note string) bool { return strings.HasPrefix(note, "peaks") }) != backwards {
			t.Errorf("backwards %v: got %q", backwards, s.Approximate)
		}
	}
}

func TestLongNamesAreCut(t *testing.T) {
	if got := read(t, line(1, noon, strings.Repeat("é", 100_000), callgate.Denied)).Enforced.Tools[0].Name; got != strings.Repeat("é", maxText/2)+"…" {
		t.Errorf("got %d bytes", len(got))
	}
}
