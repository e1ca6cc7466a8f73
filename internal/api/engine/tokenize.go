package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/tidwall/gjson"
)

// A Tokenizer is an engine's tokenize route. It adds no special tokens.
type Tokenizer struct {
	client *Client
	model  string
	form   tokenizeForm
}

// A tokenizeForm is one engine's spelling of the route.
type tokenizeForm struct {
	route, textKey, idsPath string
	detokenize              string
}

var tokenizeForms = []tokenizeForm{
	{"/tokenize", "prompt", "tokens", "/detokenize"},       // vLLM
	{"/tokenize", "content", "tokens", "/detokenize"},      // llama.cpp
	{"/v1/tokenize", "prompt", "tokens", "/v1/detokenize"}, // SGLang
	{"/tokenize", "inputs", "#.id", ""},                    // TGI
}

// Tokenizer finds the engine's tokenize route by trying each known form.
func (c *Client) Tokenizer(ctx context.Context, model string) (*Tokenizer, error) {
	for _, form := range tokenizeForms {
		t := &Tokenizer{c, model, form}
		// llama.cpp answers vLLM's form with 200 and no tokens.
		ids, err := t.Encode(ctx, "hello")
		if len(ids) > 0 {
			return t, nil
		}
		if err != nil && status(err) == 0 {
			return nil, err
		}
	}
	return nil, errors.New("the engine has no tokenize route")
}

// Encode returns the ids of text.
func (t *Tokenizer) Encode(ctx context.Context, text string) ([]int, error) {
	answer, err := t.post(ctx, t.form.route, map[string]any{t.form.textKey: text, "add_special_tokens": false})
	if err != nil {
		return nil, err
	}
	var ids []int
	for _, id := range answer.Get(t.form.idsPath).Array() {
		ids = append(ids, int(id.Int()))
	}
	return ids, nil
}

// Decode returns the text of ids. TGI cannot.
func (t *Tokenizer) Decode(ctx context.Context, ids []int) (string, error) {
	if t.form.detokenize == "" {
		return "", errors.New("the engine has no detokenize route")
	}
	answer, err := t.post(ctx, t.form.detokenize, map[string]any{"tokens": ids})
	if err != nil {
		return "", err
	}
	for _, key := range []string{"prompt", "content", "text"} {
		if text := answer.Get(key); text.Type == gjson.String {
			return text.Str, nil
		}
	}
	return "", fmt.Errorf("the answer to POST %s holds no text", t.form.detokenize)
}

func (t *Tokenizer) post(ctx context.Context, route string, fields map[string]any) (gjson.Result, error) {
	if t.model != "" {
		fields["model"] = t.model
	}
	body, err := json.Marshal(fields)
	if err != nil {
		return gjson.Result{}, err
	}
	answer, err := t.client.call(ctx, http.MethodPost, route, body)
	return gjson.ParseBytes(answer), err
}
