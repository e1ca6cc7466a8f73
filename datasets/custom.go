package datasets

import (
	"fmt"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"
)

// customKind is a prompt in each row, with an output length and images if it
// likes. A row may also be just the prompt, as in an array of strings.
var customKind = &kind{
	name: "custom",
	is: func(r *row) bool {
		_, bare := r.text()
		return bare || r.has("prompt") || guessPromptField(r) != ""
	},
	read: readCustom,
}

var outputLengthFields = []string{"output_tokens", "output_len", "output_length", "max_tokens", "max_completion_tokens"}

func readCustom(dec *rowDecoder, r *row, s *Sample) (err error) {
	prompt := r.value
	if _, bare := r.text(); !bare {
		field := dec.promptField
		if !r.has(field) {
			return noPromptField(r, field)
		}
		if prompt = r.get(field); isTokenList(prompt) {
			return fmt.Errorf("%q is a list of token ids; a prompt must be text or messages", field)
		}
	}
	if s.OutputTokens, err = r.anyCount(outputLengthFields...); err != nil {
		return err
	}
	if prompt.isNull() {
		prompt = value{""}
	}
	return dec.readWithHistory(r, prompt.items(), s)
}

func isTokenList(v value) bool {
	items, _ := v.list()
	if len(items) == 0 {
		return false
	}
	switch first := items[0].v.(type) {
	case *fastjson.Value:
		return first.Type() == fastjson.TypeNumber
	case *jsonText:
		return gjson.Parse(first.raw).Type == gjson.Number
	case int32, int64:
		return true
	}
	return false
}
