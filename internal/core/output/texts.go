package output

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// Beside returns a tool's result that was encoded with empty text blocks, together with their
// texts: one string for each block. [Output.Apply] then gives the new texts apart too.
//
// Encoding and decoding a long text take several times as long as searching it. This way
// a text is encoded only for a rule that reads a path, or to be cut.
func (o Output) Beside(texts []string) Output {
	o.texts = texts
	return o
}

// whole returns the result with its texts in their places.
func (o Output) whole() Output {
	if o.texts != nil && o.text != nil {
		o.text, o.texts, o.memo = jsonval.View(WithTexts(o.text, o.texts)), nil, new(memo)
	}
	return o
}

// size is no less than what max_size counts.
func (o Output) size() int {
	size := len(o.text)
	for _, text := range o.texts {
		size += len(text)
	}
	return size
}

// WithTexts completes a tool's result that was encoded with empty text blocks. It takes one string for each block.
func WithTexts(result []byte, texts []string) string {
	return jsonval.Frozen(editTexts(result, func(e *editor, block int, v jsonval.Text) {
		if block < len(texts) && texts[block] != "" {
			text := texts[block]
			quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/8), jsonval.View(text)) // It replaces bad bytes, as the SDKs do.
			e.set(v, jsonval.Frozen(quoted))
		}
	}))
}

// cutTexts is the reverse of [WithTexts]. It returns a string for each block up to the last that has a text.
func cutTexts(result string) (rest []byte, texts []string) {
	rest = editTexts(jsonval.View(result), func(e *editor, block int, v jsonval.Text) {
		texts = append(texts, make([]string, block+1-len(texts))...)
		texts[block] = v.Unquote()
		e.set(v, `""`)
	})
	return rest, texts
}

func editTexts(result jsonval.Text, edit func(e *editor, block int, text jsonval.Text)) jsonval.Text {
	return Output{text: result}.edit(func(e *editor) {
		for key := range e.Items {
			if !key.Is("content") {
				continue
			}
			block := 0
			for range e.Items {
				for key := range e.Items {
					if key.Is("text") {
						edit(e, block, e.Next())
					}
				}
				block++
			}
		}
	})
}
