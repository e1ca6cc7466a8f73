package prefix

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
)

// irregular lists the keys of models whose cache is not the same keys and values for
// each token in every layer: hybrids with a recurrent state, and layers that share.
var irregular = []string{
	"layers_block_type", "hybrid_override_pattern", "attn_layer_period", "attn_layer_indices", "attn_type_list", "full_attention_interval", "full_attn_idxs",
	"linear_attn_config", "mamba_d_state", "num_kv_shared_layers", "index_head_dim", "global_head_dim", "multi_query", "num_kv_heads", "block_configs",
}

// TokenBytes returns what a token takes in the cache of the model that a Hugging Face
// config.json describes, with keys and values of the model's own type. Layers with a
// sliding window count in full.
func TokenBytes(config []byte) (int, error) {
	if !gjson.ValidBytes(config) {
		return 0, errors.New("it is not JSON")
	}
	root := gjson.ParseBytes(config)
	model := root
	if text := root.Get("text_config"); text.IsObject() {
		model = text
	}
	for _, key := range irregular {
		if value := model.Get(key); value.Bool() || value.Str != "" || value.IsObject() || value.IsArray() {
			return 0, fmt.Errorf("it has %q, so the size of a token does not follow from its layers and heads", key)
		}
	}
	for _, kind := range model.Get("layer_types").Array() {
		if kind.Str != "full_attention" && kind.Str != "sliding_attention" && kind.Str != "chunked_attention" {
			return 0, fmt.Errorf("it has layers of the type %.40q, whose cache is not counted in tokens", kind.Str)
		}
	}
	// The bound keeps the product from overflowing.
	count := func(key string) int {
		if n := model.Get(key).Num; n >= 1 && n <= 1<<16 {
			return int(n)
		}
		return 0
	}
	heads := count("num_attention_heads")
	values := 2 * cmp.Or(count("num_key_value_heads"), heads) * cmp.Or(count("head_dim"), count("hidden_size")/max(heads, 1))
	if latent := count("kv_lora_rank"); latent > 0 {
		// Latent attention keeps one vector for all heads, keys and values alike.
		values = latent + count("qk_rope_head_dim")
	}
	if values *= count("num_hidden_layers"); values == 0 || heads == 0 {
		return 0, errors.New(`it lacks "num_hidden_layers", "num_attention_heads" or "hidden_size"`)
	}
	if cmp.Or(model.Get("dtype").Str, model.Get("torch_dtype").Str, root.Get("dtype").Str, root.Get("torch_dtype").Str) == "float32" {
		return 4 * values, nil
	}
	return 2 * values, nil
}
