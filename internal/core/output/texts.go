package output

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/callgate/callgate/internal/core/jsonval"
)

// WithTexts completes a tool's result that was encoded with empty text blocks. It takes one string for each block.
//
// The SDKs' encoders and decoders go over a long text several times, which takes
// longer than all the rules. With this and [CutTexts], they see only the rest.
func WithTexts(result []byte, texts []string) string {
	return jsonval.Frozen(editTexts(result, func(e *editor, block int, v jsonval.Text) {
		if text := texts[block]; text != "" {
			quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(text)+len(text)/8), jsonval.View(text)) // It replaces bad bytes, as the SDKs do.
			e.set(v, jsonval.Frozen(quoted))
		}
	}))
}

// CutTexts is the reverse of [WithTexts]. It returns a string for each block up to the last that has a text.
func CutTexts(result string) (rest []byte, texts []string) {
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
