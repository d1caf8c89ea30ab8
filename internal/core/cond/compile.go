package cond

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
	"github.com/callgate/callgate/internal/core/links"
	"github.com/callgate/callgate/internal/core/shell"
	"github.com/callgate/callgate/internal/core/syntax"
)

// compiled is what [Condition.Compile] works out.
type compiled struct {
	test     test
	inverts  bool // the answer is the opposite of the test's
	want     jsonval.Value
	accepted [3]bool       // for isOrdered: whether less, equal and greater are true
	index    *index        // for isIn, unless the list comes with the call
	onText   textTest      // for fitsText
	detect   detect.Set    // for isDetected
	missing  jsonval.Truth // the answer when there is no value at Path

	ignoresDefaults bool
	doubtsOmitted   bool // it is unknown where the handler picks the value
}

// A test is how a value that is present gets judged. Several operators may share one.
type test uint8

const (
	isEqual test = iota
	isOrdered
	isIn
	isRemembered
	isGiven
	isContained
	isSmall
	isDetected
	isCommand
	fitsText // it is unknown for anything but a string
)

type textTest = func(string) jsonval.Truth

// Compile prepares a condition that has no Any. Its error says what is wrong with Value.
func (c *Condition) Compile() (err error) {
	c.want = jsonval.Of(c.Value)
	if c.From == nil {
		if err := checkValue(c.Op, c.want); err != nil {
			return err
		}
	}
	negative := c.Op == "neq" || c.Op == "not_in"
	c.test, c.inverts = fitsText, c.Not != negative
	if c.Not || negative {
		c.missing = jsonval.Maybe
	}
	switch c.Op {
	case "eq", "neq":
		c.test = isEqual
	case "lt", "lte", "gt", "gte":
		c.test, c.accepted = isOrdered, [3]bool{c.Op[0] == 'l', strings.HasSuffix(c.Op, "e"), c.Op[0] == 'g'}
	case "in", "not_in":
		c.test, c.index = isIn, newIndex(c.want.List())
		if c.Memory != nil {
			c.test = isRemembered
		}
	case "exists":
		c.test, c.inverts, c.ignoresDefaults = isGiven, c.Not == (c.Value == true), true
		c.missing = jsonval.Is(c.inverts)
	case "contains":
		c.test = isContained
	case "max_size":
		c.test = isSmall
	case "detect":
		c.test = isDetected
		c.detect, err = Detectors(c.Value)
	case "command_in":
		c.test = isCommand
		c.Commands, err = shell.Compile(c.Value, under)
	case "regex":
		var re *regexp.Regexp
		re, err = Regex(c.want.Text)
		c.onText = func(text string) jsonval.Truth { return jsonval.Is(re.MatchString(text)) }
	case "under":
		c.onText, err = under(texts(c.want))
	case "glob":
		c.onText, err = glob(texts(c.want))
	case "host_in", "links_in":
		c.onText, err = onHosts(c.Op, texts(c.want))
	}
	// An omitted flag is off and omitted text is empty, but a number, a choice or a place may be any.
	c.doubtsOmitted = c.Op == "eq" && c.Value != true ||
		slices.Contains([]string{"in", "lt", "lte", "gt", "gte", "under", "glob", "host_in", "command_in"}, c.Op)
	return err
}

func onHosts(op string, list []string) (textTest, error) {
	hosts, err := links.NewHosts(op, list)
	if op == "host_in" {
		return hosts.JudgeURL, err
	}
	return hosts.JudgeText, err
}

// Detectors reads the name of a detector, or a list of names.
func Detectors(names any) (set detect.Set, _ error) {
	for _, name := range texts(jsonval.Of(names)) {
		named := detect.Named(strings.ToLower(strings.TrimSpace(name)))
		if named == 0 {
			return 0, fmt.Errorf("unknown detector %s; %s", syntax.Quote(name), syntax.Suggest(name, detect.Names))
		}
		set |= named
	}
	if set == 0 {
		return 0, errors.New(`a detector must be "secrets", "cards" or a list of them`)
	}
	return set, nil
}

// checkValue returns an error unless the operator can use the value.
func checkValue(op string, v jsonval.Value) error {
	need := func(ok bool, what string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("the value of %s must be %s", op, what)
	}
	switch v.Kind {
	case jsonval.Null:
		return fmt.Errorf(`the value of %s cannot be null; to test for a missing argument use "op": "exists"`, op)
	case jsonval.Unknown:
		return errors.New("the value is a number out of range")
	}
	switch op {
	case "lt", "lte", "gt", "gte":
		return need(v.Kind == jsonval.Number, "a number")
	case "in", "not_in":
		if jsonval.HoldsNull(v.List()) {
			return fmt.Errorf(`the list of %s cannot hold null; to test for a missing argument use "op": "exists"`, op)
		}
		return need(v.Kind == jsonval.List, "a list")
	case "regex":
		return need(v.Kind == jsonval.String, "a string")
	case "exists":
		return need(v.Kind == jsonval.Bool, "true or false")
	case "under", "glob", "host_in", "links_in", "detect":
		return need(len(texts(v)) > 0, "a string or a list of strings that is not empty")
	case "max_size":
		return need(v.Kind == jsonval.Number && v.Float >= 0 && !v.IsFraction(), "a whole number, 0 or more")
	}
	return nil
}

// texts returns a string or a list of strings as a list, and nil for anything else.
func texts(v jsonval.Value) (list []string) {
	if v.Kind == jsonval.String {
		return []string{v.Text}
	}
	for _, element := range v.List() {
		text, ok := element.(string)
		if !ok {
			return nil
		}
		list = append(list, text)
	}
	return list
}

// Regex compiles a pattern, with errors for the author of a policy.
func Regex(pattern string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("bad regex (RE2 syntax): %q", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	if strings.Contains(pattern, "\b") {
		return nil, errors.New(`bad regex: JSON reads \b as a backspace; write \\b for a word boundary`)
	}
	return re, nil
}
