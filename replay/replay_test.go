package replay_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/adapter"
	"github.com/callgate/callgate/replay"
)

var noon = time.Date(2030, 1, 7, 12, 0, 0, 0, time.UTC)

// token is built here so that no file holds one.
var token = "ghp_" + strings.Repeat("Zy8xW7vU6", 4)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func parse(t *testing.T, policy string) *callgate.Policy {
	t.Helper()
	p, err := callgate.Parse("policy.json", []byte(policy))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func forTool(block string) string {
	return `{"version": "1", "default": "deny", "tools": {"t": ` + block + `}}`
}

func open(t *testing.T, path string, opts *replay.Options) *replay.Recorder {
	recorder := must(replay.Open(path, opts))
	t.Cleanup(func() { recorder.Close() })
	return recorder
}

func run(t *testing.T, policy string, paths ...string) (replay.Report, []replay.Change) {
	t.Helper()
	var files []io.Reader
	for _, path := range paths {
		files = append(files, bytes.NewReader(must(os.ReadFile(path))))
	}
	return runReaders(t, policy, files...)
}

func runReaders(t *testing.T, policy string, recordings ...io.Reader) (report replay.Report, changes []replay.Change) {
	t.Helper()
	opts := &replay.Options{OnChange: func(c replay.Change) error {
		changes = append(changes, c)
		return nil
	}}
	report, err := replay.Run(t.Context(), parse(t, policy), opts, recordings...)
	if err != nil {
		t.Fatal(err)
	}
	return report, changes
}

func summary(changes []replay.Change) string {
	var lines []string
	for _, c := range changes {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("%s %s>%s %s %v", c.Tool, c.Was, cmp.Or(string(c.How), string(c.Now)), c.Rule, c.Inexact), " false"))
	}
	return strings.Join(lines, "\n")
}

// A studio is a guard that records. Its clock moves a second for each call.
type studio struct {
	*callgate.Guard
	path string
	now  time.Time
}

func newStudio(t *testing.T, policy string, opts callgate.Options) *studio {
	s := &studio{path: filepath.Join(t.TempDir(), "calls.jsonl"), now: noon}
	opts.Record = open(t, s.path, &replay.Options{FindSecrets: opts.FindSecrets}).Record
	opts.Store = cmp.Or(opts.Store, callgate.NewMemoryStore(nil))
	opts.Now = func() time.Time { return s.now }
	s.Guard = callgate.New(parse(t, policy), &opts)
	return s
}

// call makes a call whose result is one text block.
func (s *studio) call(call callgate.Call, text string) {
	s.now = s.now.Add(time.Second)
	_, _ = s.Serve(context.Background(), call, adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
		return adapter.Result{Output: fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, must(json.Marshal(text)))}
	})
}

func (s *studio) text() string { return string(must(os.ReadFile(s.path))) }

func toT(args string) callgate.Call { return callgate.Call{Tool: "t", RawArgs: json.RawMessage(args)} }

func TestChangesAreGroupedByRule(t *testing.T) {
	s := newStudio(t, forTool(`{"deny_if": [{"conditions": [{"path": "args.n", "op": "eq", "value": 0}]}]}`), callgate.Options{})
	for n := range 12 {
		s.call(toT(fmt.Sprintf(`{"n": %d}`, n)), "")
	}
	report, changes := run(t, forTool(`{"rate_limit": "3/minute", "approve_if": [{"conditions": [{"path": "args.n", "op": "eq", "value": 1}]}]}`), s.path)
	var got []string
	for _, g := range report.Groups {
		got = append(got, fmt.Sprint(g.Rule, " ", g.Was, ">", g.Now, " ", g.Calls, len(g.Examples), " ", string(g.Examples[0].Args)))
	}
	want := []string{
		`/tools/t/rate_limit allowed>limited 8 5 {"n":4}`,
		`/tools/t/approve_if/0 allowed>unapproved 1 1 {"n":1}`,
		`/tools/t/deny_if/0 denied>allowed 1 1 {"n":0}`,
	}
	if !slices.Equal(got, want) || report.Calls != 12 || len(changes) != 10 {
		t.Errorf("got %q of %d calls", got, report.Calls)
	}
}

func TestSecretsAreNotRecorded(t *testing.T) {
	own := regexp.MustCompile(`EMP-\d+`)
	s := newStudio(t, `{"version": "1", "default": "allow", "all_tools": {"result": {"redact": [{"regex": "ssn-[0-9]+"}]}}}`,
		callgate.Options{FindSecrets: func(_ context.Context, text string) ([][]int, error) { return own.FindAllStringIndex(text, -1), nil }})
	call := toT(`{"a": ["` + token + `"], "a": "\u0067` + token[1:] + `", "env": {"DB_PASSWORD": "hunter2hunter2"}, "who": "EMP-7", "password": "hunter2", "card": "4111 1111 1111 1111", "pan": 4111111111111111, "kept": 9007199254740993}`)
	call.Schema = map[string]any{"properties": map[string]any{"password": map[string]any{"type": "string", "default": "hunter2"}}}
	call.Caller.Claims = map[string]any{"bearer": token}
	s.call(call, `{"key": "`+token+`", "id": "ssn-123"}`)
	s.call(callgate.Call{Target: callgate.TargetResource, Tool: "https://me:hunter2hunter2@example.test/" + token}, token)
	_, _ = s.Serve(t.Context(), toT(`{}`), adapter.Request{}, func(context.Context, adapter.Admission) adapter.Result {
		return adapter.Result{Err: errors.New("bad token " + token)}
	})

	text := s.text()
	if regexp.MustCompile(token[4:]+`|hunter2|4111|EMP-7|ssn-123`).MatchString(text) || !strings.Contains(text, `"kept":9007199254740993`) || strings.Count(text, "\n") != 4 {
		t.Errorf("the recording is\n%s", text)
	}
	if mode := must(os.Stat(s.path)).Mode(); runtime.GOOS != "windows" && mode.Perm() != 0o600 {
		t.Errorf("its mode is %v", mode)
	}
}

func TestARuleFindsASecretWhereOneWas(t *testing.T) {
	s := newStudio(t, forTool(`{}`), callgate.Options{})
	s.call(toT(`{"text": "use `+token+`"}`), "")
	s.call(toT(`{"text": "use [redacted]"}`), "")
	_, changes := run(t, forTool(`{"deny_if": [{"conditions": [{"path": "args", "op": "detect", "value": "secrets"}]}]}`), s.path)
	if got := summary(changes); got != "t allowed>denied /tools/t/deny_if/0 true" || string(changes[0].Args) != `{"text":"use [redacted]"}` {
		t.Errorf("got %s", got)
	}
}

func TestARuleFindsACardWhereOneWas(t *testing.T) {
	s := newStudio(t, forTool(`{}`), callgate.Options{})
	s.call(toT(`{"card": "4111 1111 1111 1111"}`), "")
	for detector, want := range map[string]string{"cards": "t allowed>denied /tools/t/deny_if/0 true", "secrets": ""} {
		if _, changes := run(t, forTool(`{"deny_if": [{"conditions": [{"path": "args", "op": "detect", "value": "`+detector+`"}]}]}`), s.path); summary(changes) != want {
			t.Errorf("%s: got %s", detector, summary(changes))
		}
	}
}

func TestACallThatIsNoLongerAskedAboutChanges(t *testing.T) {
	yes := func(context.Context, callgate.Call, callgate.Decision) (bool, error) { return true, nil }
	s := newStudio(t, forTool(`{"action": "require_approval"}`), callgate.Options{Approve: yes})
	s.call(toT(`{}`), "")
	for block, want := range map[string]string{`{}`: "t allowed>no longer asked about /tools/t/action", `{"approve_if": [{"conditions": []}]}`: ""} {
		if _, changes := run(t, forTool(block), s.path); summary(changes) != want {
			t.Errorf("%s: got %s", block, summary(changes))
		}
	}
}

func TestAResultThatIsRedactedDifferentlyChanges(t *testing.T) {
	redacting := func(rules string) string { return forTool(`{"result": {"redact": [` + rules + `]}}`) }
	const staff, secrets = `{"regex": "EMP-[0-9]+"}`, `{"detect": "secrets"}`
	s := newStudio(t, redacting(staff+","+secrets), callgate.Options{})
	for _, result := range []string{"EMP-7", token, "4111 1111 1111 1111", "plain"} {
		s.call(toT(`{}`), result)
	}
	const dropped, added = "t allowed>redacted differently  true", "t allowed>redacted differently /tools/t/result/redact/2"
	for rules, want := range map[string]string{
		secrets + "," + staff: "",
		staff:                 dropped,
		secrets:               dropped,
		staff + "," + secrets + `, {"detect": "cards"}`: added + " true",
		staff + "," + secrets + `, {"regex": "plain"}`:  added,
	} {
		if _, changes := run(t, redacting(rules), s.path); summary(changes) != want {
			t.Errorf("%s: got %s", rules, summary(changes))
		}
	}
}

func TestALabelFromOneServerCountsOnAnother(t *testing.T) {
	mail, files := newStudio(t, openPolicy, callgate.Options{Server: "mail"}), newStudio(t, openPolicy, callgate.Options{Server: "files"})
	mail.call(toT(`{}`), "")
	files.now = mail.now
	files.call(toT(`{}`), "")
	policy := func(block string) *callgate.Policy {
		return parse(t, `{"version": "1", "default": "deny", "memory": {"read": {"scope": "grant", "servers": "all"}}, "tools": {"t": `+block+`}}`)
	}
	labels, denies := policy(`{"labels": ["read"]}`), policy(`{"deny_if": [{"after": ["read"]}]}`)
	for want, servers := range map[string]map[string]callgate.Evaluator{
		"files denied": {"mail": labels, "files": denies},
		`there are calls to the server "files", and no policy for it`:       {"mail": labels},
		`there are no calls to the server "male", only to ["files" "mail"]`: {"mail": labels, "files": denies, "male": labels},
	} {
		report, err := replay.Run(t.Context(), nil, &replay.Options{Servers: servers}, strings.NewReader(files.text()), strings.NewReader(mail.text()))
		got := fmt.Sprint(err)
		for _, g := range report.Groups {
			got = fmt.Sprint(g.Examples[0].Server, " ", g.Now)
		}
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestACallThroughDoHasNoResultToRedact(t *testing.T) {
	s := newStudio(t, forTool(`{}`), callgate.Options{})
	if err := s.Do(t.Context(), toT(`{}`), func(context.Context) error { return nil }); err != nil {
		t.Fatal(err)
	}
	if _, changes := run(t, forTool(`{"result": {"max_size": 9}}`), s.path); len(changes) != 1 || changes[0].Now != callgate.Error {
		t.Errorf("got %s", summary(changes))
	}
}

func TestRecordsAreBounded(t *testing.T) {
	const policy = `{"version": "1", "default": "allow", "all_tools": {"deny_if": [{"conditions": [{"path": "args.text", "op": "contains", "value": "end"}]}]}}`
	s := newStudio(t, policy, callgate.Options{})
	long := strings.Repeat("é\x00", 1<<16)
	call := toT(`{"path": "/etc", "text": ` + string(must(json.Marshal(long+"end"))) + `}`)
	s.call(call, "")
	s.call(callgate.Call{Tool: "u", Caller: callgate.Caller{Grant: long, Session: long, Claims: map[string]any{"c": long}}}, long)
	s.call(toT(`{"list": [`+strings.Repeat("1,", 1<<16)+`1]}`), "")
	s.call(callgate.Call{Tool: long}, "")
	if size := len(s.text()); size > 64<<10 {
		t.Errorf("the recording has %d bytes", size)
	}

	if report, changes := run(t, policy, s.path); len(changes) > 0 || report.Calls != 4 || report.Skipped != 2 {
		t.Errorf("the same policy gives %+v", report)
	}
	_, changes := run(t, `{"version": "1", "default": "allow", "all_tools": {"approve_if": [{"conditions": [{"path": "args.path", "op": "eq", "value": "/etc"}]}]}}`, s.path)
	if got := summary(changes); got != "t denied>unapproved /all_tools/approve_if/0 true" {
		t.Errorf("got %s", got)
	}
}

func TestResultsThatWereNotRecorded(t *testing.T) {
	const private = `"result": {"deny_if": [{"conditions": [{"path": "result", "op": "contains", "value": "private"}]}]}`
	s := newStudio(t, forTool(`{`+private+`, "deny_if": [{"conditions": [{"path": "args.no", "op": "exists", "value": true}]}]}`), callgate.Options{})
	s.call(toT(`{}`), "private words")
	s.call(toT(`{"no": 1}`), "never sent")
	if strings.Contains(s.text(), "words") {
		t.Errorf("a withheld result was recorded:\n%s", s.text())
	}
	for block, want := range map[string]string{
		`{` + private + `}`: "t denied>allowed /tools/t/deny_if/0 true",
		`{}`:                "t withheld>allowed /tools/t/result/deny_if/0\nt denied>allowed /tools/t/deny_if/0",
	} {
		if _, changes := run(t, forTool(block), s.path); summary(changes) != want {
			t.Errorf("%s: got\n%s", block, summary(changes))
		}
	}
}

func TestADryRunReplaysAsItWouldHaveBeen(t *testing.T) {
	policy := forTool(`{"rate_limit": "2/minute"}`)
	s := newStudio(t, policy, callgate.Options{DryRun: true})
	for range 4 {
		s.call(toT(`{}`), "")
	}
	if _, changes := run(t, forTool(`{"rate_limit": "3/minute"}`), s.path); summary(changes) != "t limited>allowed /tools/t/rate_limit" {
		t.Errorf("got %s", summary(changes))
	}
}

func TestALimitThatWasSpentBeforeTheRecordingIsNoChange(t *testing.T) {
	policy, store := forTool(`{"rate_limit": "1/hour"}`), callgate.NewMemoryStore(nil)
	newStudio(t, policy, callgate.Options{Store: store}).call(toT(`{}`), "")
	s := newStudio(t, policy, callgate.Options{Store: store})
	s.call(toT(`{}`), "")
	if report, changes := run(t, policy, s.path); report.Unreproduced != 1 || len(changes) > 0 {
		t.Errorf("got %+v", report)
	}
}

func TestCallsFromBeforeAReloadChangeLaterOnes(t *testing.T) {
	policy := forTool(`{"rate_limit": "1/hour"}`)
	s := newStudio(t, forTool(`{}`), callgate.Options{})
	s.call(toT(`{}`), "")
	s.SetEvaluator(parse(t, policy))
	s.call(toT(`{}`), "")
	if _, changes := run(t, policy, s.path); summary(changes) != "t allowed>limited /tools/t/rate_limit" {
		t.Errorf("got %s", summary(changes))
	}
}

func TestAQuestionThatNobodyAnswered(t *testing.T) {
	asks := forTool(`{"action": "require_approval"}`)
	s := newStudio(t, asks, callgate.Options{})
	_, _ = s.Serve(t.Context(), toT(`{}`), adapter.Request{AskInReply: true}, nil)
	for policy, want := range map[string]string{
		asks:                          "",
		forTool(`{}`):                 "t pending>allowed /tools/t/action",
		forTool(`{"action": "deny"}`): "t pending>denied /tools/t/action",
	} {
		if report, changes := run(t, policy, s.path); summary(changes) != want || report.Calls != 1 {
			t.Errorf("%s: got %s", policy, summary(changes))
		}
	}
}

func TestEachFileHasEachSchemaOnce(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file be moved")
	}
	s := newStudio(t, forTool(`{}`), callgate.Options{})
	for _, rotated := range []string{s.path + ".2", s.path + ".1"} {
		for range 3 {
			s.call(callgate.Call{Tool: "t", RawArgs: []byte(`{}`), Schema: amountSchema}, "")
		}
		if n := strings.Count(s.text(), "properties"); n != 1 {
			t.Errorf("the schema stands %d times", n)
		}
		if err := os.Rename(s.path, rotated); err != nil {
			t.Fatal(err)
		}
		// Only the schema's default makes this rule fire.
		if _, changes := run(t, forTool(`{"deny_if": [{"conditions": [{"path": "args.n", "op": "eq", "value": 3}]}]}`), rotated); len(changes) != 3 {
			t.Errorf("got %s", summary(changes))
		}
	}
}

func TestRecordsAreSortedHoweverFarOutOfPlace(t *testing.T) {
	const calls = 20_000 // many times what the buffer holds
	rng := rand.New(rand.NewPCG(1, 2))
	for name, lateness := range map[string]func() int{
		"in order": func() int { return 0 },
		"a few":    func() int { return rng.IntN(calls) * (rng.IntN(100) / 99) },
		"shuffled": func() int { return rng.IntN(100 * calls) },
	} {
		order, written := make([]int, calls), make([]int, calls)
		for i := range order {
			order[i], written[i] = i, i+lateness()
		}
		slices.SortFunc(order, func(a, b int) int { return written[a] - written[b] })
		var files [2]bytes.Buffer
		for _, i := range order {
			at := noon.Add(time.Duration(i) * time.Second).Format(time.RFC3339)
			fmt.Fprintf(&files[rng.IntN(2)], `{"callgate_recording":1,"time":%q,"id":"%d","tool":"other","outcome":"allowed"}`+"\n", at, i)
		}
		_, changes := runReaders(t, forTool(`{}`), bytes.NewReader(files[0].Bytes()), &files[1])
		if len(changes) != calls || !slices.IsSortedFunc(changes, func(a, b replay.Change) int { return a.Time.Compare(b.Time) }) {
			t.Errorf("%s: %d calls were played, or not in order", name, len(changes))
		}
	}
}

// The fixture is what version 1 of the format wrote of some random traffic under richPolicy.
const fixture = "testdata/recording-v1.jsonl"

func TestTheFixtureStillReplays(t *testing.T) {
	if report, changes := run(t, richPolicy, fixture); report.Calls != 60 || report.Skipped+report.Unreproduced+report.UnreadableLines > 0 || len(changes) > 0 {
		t.Errorf("under its own policy: %+v", report)
	}
	refused := regexp.MustCompile(`"outcome":"(denied|hidden|limited|unapproved|withheld)"`).FindAll(must(os.ReadFile(fixture)), -1)
	if _, changes := run(t, openPolicy, fixture); len(changes) != len(refused)+2 {
		t.Errorf("an open policy changes %d calls, of %d refusals and 2 approvals", len(changes), len(refused))
	}
}

func TestRecordingsAsPeopleSaveThem(t *testing.T) {
	clean := string(must(os.ReadFile(fixture)))
	var zipped, respaced bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write([]byte(clean)))
	w.Close()
	for line := range strings.Lines(clean) {
		respaced.WriteString(`{ "added": 1, ` + line[1:])
	}
	want, _ := run(t, openPolicy, fixture)
	for name, text := range map[string]string{
		"CRLF, with a mark": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"UTF-16":            must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"gzip":              zipped.String(),
		"other fields":      respaced.String(),
		"no final newline":  strings.TrimSpace(clean),
	} {
		if got, _ := runReaders(t, openPolicy, strings.NewReader(text)); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	lastLine := clean[strings.LastIndex(clean, `{"callgate_recording"`):]
	damaged := "listening\n" + lastLine[:90] + "\n" + strings.Repeat("x", 2<<20) + "\n" + clean + lastLine[:20]
	if got, _ := runReaders(t, openPolicy, strings.NewReader(damaged)); got.Calls != want.Calls || got.UnreadableLines != 4 {
		t.Errorf("damaged: %d calls, %d unreadable lines", got.Calls, got.UnreadableLines)
	}
}

func TestWhatIsNoRecordingIsAnError(t *testing.T) {
	for text, want := range map[string]string{
		`{"time":"2030-01-07T12:00:10Z","callgate":1,"tool":"t","outcome":"allowed"}`:              "recording 1: it is not a recording",
		`{"callgate_recording":1,"defines":"a"}` + "\n" + `{"callgate_recording":1,"time":"noon"}`: "recording 1: it is not a recording",
		`{"callgate_recording":2,"time":"2030-01-07T12:00:10Z"}`:                                   "recording 1: it has version 2",
	} {
		if _, err := replay.Run(t.Context(), parse(t, openPolicy), nil, strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAnErrorFromOnChangeEndsTheRun(t *testing.T) {
	stop, calls := errors.New("stop"), 0
	opts := &replay.Options{OnChange: func(replay.Change) error {
		calls++
		return stop
	}}
	if _, err := replay.Run(t.Context(), parse(t, openPolicy), opts, bytes.NewReader(must(os.ReadFile(fixture)))); !errors.Is(err, stop) || calls != 1 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
