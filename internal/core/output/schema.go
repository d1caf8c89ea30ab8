package output

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/callgate/callgate/internal/core/detect"
	"github.com/callgate/callgate/internal/core/jsonval"
)

// checkedFormats are the string formats that clients enforce. Validators differ
// on the details, so a string is taken to fit unless it has been masked.
const checkedFormats = "date time date-time iso-time iso-date-time duration period uri uri-reference uri-template url iri iri-reference " +
	"email idn-email hostname idn-hostname ipv4 ipv6 uuid semver byte json-pointer json-pointer-uri-fragment relative-json-pointer"

// checkSchema returns an error if the rules changed the structured content and that
// does not fit the output schema. A client that validates would throw.
func checkSchema(before, after Output, outputSchema map[string]any) error {
	original, content := before.text.Get("structuredContent"), after.text.Get("structuredContent")
	if bytes.Equal(content, original) {
		return nil
	}
	schema, err := compile(outputSchema, jsonschema.Draft2020)
	if err != nil {
		// Many schemas that name no draft are written for draft 7.
		if schema, err = compile(outputSchema, jsonschema.Draft7); err != nil {
			return fmt.Errorf("the output schema cannot be used: %w", err)
		}
	}
	fits := func(content jsonval.Text) bool {
		value, err := jsonval.Decode(sample(content))
		return err == nil && schema.Validate(value) == nil
	}
	// A sample can fail just for being thinner, as under minItems. Then that of the original fails too.
	if !fits(content) && (len(content) <= sampleAbove || fits(original)) {
		// The validator's own error quotes the result, and this one may be logged.
		return errors.New("the redacted result does not fit the output schema")
	}
	return nil
}

const sampleAbove = 1 << 20

// sample thins large content, which would take ten times its size once decoded. Of each list and
// object it keeps the first items, and later ones that are masked for as long as there is room.
func sample(content jsonval.Text) jsonval.Text {
	const first = 1000
	room := sampleAbove
	if len(content) <= room {
		return content
	}
	var thin func(e *editor)
	thin = func(e *editor) {
		index := 0
		e.filter(func(jsonval.Text) bool {
			if index++; index <= first {
				thin(e)
				return true
			}
			v := e.Next()
			if len(v) > room || !bytes.Contains(v, []byte(detect.Mask)) {
				return false
			}
			room -= len(v)
			return true
		})
	}
	return Output{text: content}.edit(thin)
}

func compile(outputSchema map[string]any, draft *jsonschema.Draft) (*jsonschema.Schema, error) {
	document, err := jsonval.Plain(outputSchema)
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.DefaultDraft(draft)
	c.UseLoader(jsonschema.SchemeURLLoader{}) // With no schemes it reads no file and no URL.
	c.UseRegexpEngine(compilePattern)
	c.AssertFormat()
	for name := range strings.FieldsSeq(checkedFormats) {
		c.RegisterFormat(&jsonschema.Format{Name: name, Validate: func(v any) error {
			if text, _ := v.(string); strings.Contains(text, detect.Mask) {
				return errors.New("masked")
			}
			return nil
		}})
	}
	const location = "callgate:///output"
	if err := c.AddResource(location, document); err != nil {
		return nil, err
	}
	return c.Compile(location)
}

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if re, err := regexp.Compile(pattern); err == nil {
		return re, nil
	}
	return foreignPattern(pattern), nil
}

// A foreignPattern is one that Go cannot compile, such as zod's for mail addresses,
// which looks ahead. A string is taken to match unless it has been masked.
type foreignPattern string

func (p foreignPattern) String() string { return string(p) }

func (foreignPattern) MatchString(text string) bool { return !strings.Contains(text, detect.Mask) }
