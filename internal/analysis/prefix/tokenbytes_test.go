package prefix

import (
	"strings"
	"testing"
)

var configs = []struct {
	name, config string
	bytes        int
	problem      string
}{
	{"Llama 3 8B", `{"num_hidden_layers":32,"num_attention_heads":32,"num_key_value_heads":8,"hidden_size":4096,"torch_dtype":"bfloat16"}`, 128 << 10, ""},
	{"Llama 2 7B", `{"num_hidden_layers":32,"num_attention_heads":32,"hidden_size":4096}`, 512 << 10, ""},
	{"DeepSeek V3", `{"num_hidden_layers":61,"num_attention_heads":128,"num_key_value_heads":128,"hidden_size":7168,"kv_lora_rank":512,"qk_rope_head_dim":64}`, 70272, ""},
	{"nested, with its own head size", `{"dtype":"float32","text_config":{"num_hidden_layers":28,"num_attention_heads":16,"num_key_value_heads":8,"hidden_size":1024,"head_dim":128}}`, 224 << 10, ""},
	{"recurrent layers", `{"num_hidden_layers":2,"num_attention_heads":1,"hidden_size":8,"layer_types":["linear_attention","full_attention"]}`, 0, "linear_attention"},
	{"a hybrid", `{"num_hidden_layers":2,"num_attention_heads":1,"hidden_size":8,"attn_layer_period":8}`, 0, "attn_layer_period"},
	{"another file", `{"version":"1.0"}`, 0, "lacks"},
	{"weights", "GGUF", 0, "not JSON"},
}

func TestTokenBytes(t *testing.T) {
	for _, c := range configs {
		got, err := TokenBytes([]byte(c.config))
		if got != c.bytes || (err == nil) != (c.problem == "") || err != nil && !strings.Contains(err.Error(), c.problem) {
			t.Errorf("%s: got %d and %v, want %d and %q", c.name, got, err, c.bytes, c.problem)
		}
	}
}

func FuzzTokenBytes(f *testing.F) {
	for _, c := range configs {
		f.Add([]byte(c.config))
	}
	f.Fuzz(func(t *testing.T, config []byte) {
		if got, err := TokenBytes(config); (got > 0) != (err == nil) {
			t.Errorf("got %d and %v", got, err)
		}
	})
}
