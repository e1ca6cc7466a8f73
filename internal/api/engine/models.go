package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

var kindOfOwner = map[string]dialect.Engine{
	"vllm": dialect.VLLMEngine, "sglang": dialect.SGLangEngine, "llamacpp": dialect.LlamaCppEngine, "tensorrt_llm": dialect.TRTLLMEngine,
	"openai": dialect.OpenAIEngine, "openai-internal": dialect.OpenAIEngine,
}

// A Model is one entry of the engine's list.
type Model struct {
	ID string
	// Root is the Hub id or path that vLLM loaded under ID; empty elsewhere.
	Root  string
	owner string
}

// Models returns what GET /v1/models lists.
func (c *Client) Models(ctx context.Context) ([]Model, error) {
	answer, err := c.get(ctx, "/v1/models")
	if err != nil {
		return nil, err
	}
	var models []Model
	for _, entry := range gjson.GetBytes(answer, "data").Array() {
		if id := entry.Get("id").Str; id != "" {
			models = append(models, Model{id, entry.Get("root").Str, entry.Get("owned_by").Str})
		}
	}
	return models, nil
}

// FirstModel returns the model to use when the user named none.
func (c *Client) FirstModel(ctx context.Context) (Model, error) {
	models, err := c.Models(ctx)
	switch {
	case status(err) != 0:
		return Model{}, fmt.Errorf("asking the engine for its model: %w; name one with --model", err)
	case err != nil:
		return Model{}, err
	case len(models) == 0:
		return Model{}, errors.New("the engine lists no model; name one with --model")
	}
	return models[0], nil
}

// Kind tells the engine's family from what it says of itself. One behind a
// gateway is usually Unknown.
func (c *Client) Kind(ctx context.Context) dialect.Engine {
	models, _ := c.Models(ctx)
	for _, model := range models {
		if kind, known := kindOfOwner[model.owner]; known {
			return kind
		}
	}
	// TGI and Ollama give the model's publisher as its owner.
	if info, err := c.probe(ctx, "/info"); err == nil && strings.HasPrefix(gjson.GetBytes(info, "router").Str, "text-generation") {
		return dialect.TGIEngine
	}
	if version, err := c.probe(ctx, "/api/version"); err == nil && gjson.GetBytes(version, "version").Exists() {
		return dialect.OllamaEngine
	}
	return dialect.UnknownEngine
}
