// Package recording has the format of recorded calls, and reads it. Package replay writes it.
//
// A recording is lines of JSON: a [Record] for each request, written when the request
// ends, and a [Definition] before the first record that refers to it. Fields may be
// added to this format; those that it has keep their meaning.
package recording

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/callgate/callgate"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// Version is that of the format.
const Version = 1

const versionKey = "callgate_recording"

// A Definition is what a server says of a tool, with any secrets in it replaced by a mask.
type Definition struct {
	Version      int            `json:"callgate_recording"`
	ID           string         `json:"defines"` // a hash of the rest
	Schema       map[string]any `json:"input_schema,omitzero"`
	OutputSchema map[string]any `json:"output_schema,omitzero"`
	Annotations  map[string]any `json:"annotations,omitzero"`
}

// ParseDefinition returns nil for a line that is not an object of this format.
func ParseDefinition(line []byte) *Definition {
	var d Definition
	decoder := json.NewDecoder(bytes.NewReader(line))
	if decoder.UseNumber(); decoder.Decode(&d) != nil || d.Version != Version {
		return nil
	}
	return &d
}

// A Record is one request. A call of several round trips has one for each.
type Record struct {
	Version int       `json:"callgate_recording"`
	Time    time.Time `json:"time"` // when the request arrived, or its approval if it waited for one
	ID      string    `json:"id"`

	Server  string       `json:"server,omitempty"`
	Grant   string       `json:"grant,omitempty"`
	Session string       `json:"session,omitempty"`
	Claims  jsonval.Text `json:"claims,omitempty"`

	Target     callgate.Target `json:"target,omitempty"`
	Tool       string          `json:"tool"`
	Definition string          `json:"definition,omitempty"`
	Args       jsonval.Text    `json:"args,omitempty"`

	Preview        bool `json:"preview,omitempty"`
	RoundsIntegers bool `json:"may_round,omitempty"`
	OverHTTP       bool `json:"over_http,omitempty"`
	HidesOutput    bool `json:"hides_output,omitempty"` // the adapter could not show a result
	DryRun         bool `json:"dry_run,omitempty"`

	Digest   string           `json:"digest,omitempty"`
	Outcome  callgate.Outcome `json:"outcome"`
	Rule     string           `json:"rule,omitempty"`
	Approved bool             `json:"approved,omitempty"`

	GuardTime   time.Duration `json:"guard_ns,omitempty"`   // from Time until the call was admitted or refused
	HandlerTime time.Duration `json:"handler_ns,omitempty"` // from then until it ended

	Ending     callgate.Ending `json:"handler,omitempty"`
	IsRPCError bool            `json:"rpc_error,omitempty"` // Result is a JSON-RPC error
	Result     jsonval.Text    `json:"result,omitempty"`
	Changed    bool            `json:"changed,omitempty"` // the policy redacted or cut Result

	// What the policy's redactions and size bounds were, and which of them changed Result:
	// "secrets", "cards", "max_size N", or "regex" or "path" and a hash. Early recordings have neither.
	ResultRules []string `json:"result_rules,omitempty"`
	ChangedBy   []string `json:"changed_by,omitempty"`

	// The names of the parts that had secrets taken out, of those that had card numbers taken out, and
	// of those that were too large. A part that is cut has its long strings shortened, or is left out.
	Cards    []string `json:"cards,omitempty"`
	Redacted []string `json:"redacted,omitempty"`
	Cut      []string `json:"cut,omitempty"`
}

// The parts of a record that may be redacted or cut.
const (
	PartTool       = "tool"
	PartDefinition = "definition"
	PartArgs       = "args"
	PartClaims     = "claims"
	PartResult     = "result"
)

// Judged returns when the call was admitted or refused.
func (r *Record) Judged() time.Time { return r.Time.Add(r.GuardTime) }

// Ended returns when its handler ended.
func (r *Record) Ended() time.Time { return r.Judged().Add(r.HandlerTime) }

// Lost reports whether a part was left out for its size.
func (r *Record) Lost(part string, text jsonval.Text) bool {
	return text == nil && slices.Contains(r.Cut, part)
}

// recordFields has the index of each field of a record, by its JSON key.
var recordFields = func() map[string]int {
	indexes := map[string]int{}
	for field := range reflect.TypeFor[Record]().Fields() {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		indexes[key] = field.Index[0]
	}
	return indexes
}()

// decode reads a line, and reports whether it is a whole record. It does the work of
// json.Unmarshal, which would dominate a replay. The record keeps references to the line.
func (r *Record) decode(line []byte) bool {
	if !jsonval.Valid(line) {
		return false
	}
	for key, v := range jsonval.Text(line).Members() {
		index, known := recordFields[string(key.UnquoteBytes())]
		if !known {
			continue
		}
		field := reflect.ValueOf(r).Elem().Field(index)
		switch to := field.Addr().Interface().(type) {
		case *jsonval.Text:
			*to = v
		case *bool:
			*to = v.IsTrue()
		case *time.Time:
			*to = parseTime(v.UnquoteBytes())
		case *time.Duration, *int:
			field.SetInt(parseCount(v))
		case *[]string:
			for name := range v.Elements() {
				*to = append(*to, name.Unquote())
			}
		default:
			field.SetString(v.Unquote())
		}
	}
	return r.Outcome != "" && !r.Time.IsZero()
}

// parseTime returns the zero time for text that is no time.
func parseTime(text []byte) (t time.Time) {
	if t.UnmarshalText(text) != nil {
		return time.Time{}
	}
	return t
}

func parseCount(v jsonval.Text) int64 {
	n, _ := strconv.ParseInt(string(v), 10, 64)
	return max(n, 0)
}

var recordStart = []byte(`{"` + versionKey + `":` + strconv.Itoa(Version) + `,"time":"`)

// timeOf returns the time of a line that looks like a record, or the zero time.
// For a line as the Recorder writes it, it reads no more than the start.
func timeOf(line []byte) time.Time {
	if rest, ok := bytes.CutPrefix(line, recordStart); ok {
		text, _, _ := bytes.Cut(rest, []byte(`"`))
		return parseTime(text)
	}
	if versionOf(line) != Version {
		return time.Time{}
	}
	return parseTime(jsonval.Text(line).Get("time").UnquoteBytes())
}

// versionOf returns 0 for a line that is not from a recording.
func versionOf(line []byte) int64 {
	if !jsonval.Valid(line) {
		return 0
	}
	return parseCount(jsonval.Text(line).Get(versionKey))
}
