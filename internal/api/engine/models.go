package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

var kindOfOwner = map[string]dialect.Engine{
	"vllm": dialect.VLLMEngine, "sglang": dialect.SGLangEngine, "llamacpp": dialect.LlamaCppEngine, "tensorrt_llm": dialect.TRTLLMEngine,
	"openai-internal": dialect.OpenAIEngine,
}

// A Model is one entry of the engine's list.
type Model struct {
	ID string
	// Root is the Hub id or path that vLLM loaded under ID; empty elsewhere.
	Root  string
	owner string
	// context is 0 unless the engine lists it, as vLLM and SGLang do.
	context int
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
			models = append(models, Model{id, entry.Get("root").Str, entry.Get("owned_by").Str, int(entry.Get("max_model_len").Int())})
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

// A Description is what an engine says of itself.
type Description struct {
	// Kind is usually unknown for an engine behind a gateway.
	Kind dialect.Engine

	// release is vLLM's major and minor version, or nil.
	release []int
	models  []Model
	// context holds for every model, if the engine has only one.
	context int
}

// Describe asks the routes that tell the kinds of engine apart.
func (c *Client) Describe(ctx context.Context) Description {
	models, err := c.Models(ctx)
	d := Description{Kind: kindOf(models), models: models}
	if err != nil && status(err) == 0 {
		return d // it would not answer the others either
	}
	ask := func(route string) gjson.Result {
		answer, _ := c.probe(ctx, route)
		return gjson.ParseBytes(answer)
	}
	switch d.Kind {
	case dialect.VLLMEngine:
		var major, minor int
		if _, err := fmt.Sscanf(ask("/version").Get("version").Str, "%d.%d", &major, &minor); err == nil {
			d.release = []int{major, minor}
		}
	case dialect.LlamaCppEngine:
		d.context = int(ask("/props").Get("default_generation_settings.n_ctx").Int())
	case dialect.UnknownEngine:
		// TGI and Ollama give the model's publisher as its owner.
		if info := ask("/info"); strings.HasPrefix(info.Get("router").Str, "text-generation") {
			d.Kind, d.context = dialect.TGIEngine, int(info.Get("max_total_tokens").Int())
		} else if ask("/api/version").Get("version").Exists() {
			d.Kind = dialect.OllamaEngine
		}
	}
	return d
}

func kindOf(models []Model) dialect.Engine {
	owners := map[string]bool{}
	for _, model := range models {
		if kind, known := kindOfOwner[model.owner]; known {
			return kind
		}
		owners[model.owner] = true
	}
	// LiteLLM lists every model as OpenAI's. OpenAI gives most of its own to "system".
	if owners["openai"] && owners["system"] {
		return dialect.OpenAIEngine
	}
	return dialect.UnknownEngine
}

// Context returns the most tokens that a prompt and its reply may have together,
// or 0 if the engine does not say.
func (d Description) Context(model string) int {
	for _, m := range d.models {
		if m.ID == model && m.context > 0 {
			return m.context
		}
	}
	if len(d.models) > 0 && d.context == 0 {
		return d.models[0].context // vLLM lists an adapter after its base, with no length
	}
	return d.context
}

func (d Description) releasedBefore(major, minor int) bool {
	return d.release != nil && slices.Compare(d.release, []int{major, minor}) < 0
}

// HonoursCacheSalt reports whether that field alone is sure to keep a request
// from the cache. vLLM's Messages API took it and ignored it until mid-2026, and so
// did releases of SGLang.
func (d Description) HonoursCacheSalt(api *dialect.Dialect) bool {
	return d.Kind == dialect.VLLMEngine && !d.releasedBefore(0, 10) && api != dialect.Messages
}

// IgnoresIgnoreEOS reports whether the engine is known to take that field and
// pay it no heed.
func (d Description) IgnoresIgnoreEOS(api *dialect.Dialect) bool {
	return d.Kind == dialect.VLLMEngine && d.releasedBefore(0, 15) && api == dialect.Responses
}
