package dialect

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Settings holds a request's numbers, booleans and audio formats by their dotted paths.
type Settings map[string]json.RawMessage

// A key can be content as much as a value can, and a number can be a user's id,
// so only the names below are settings, at the top or in one of these objects.
// Those of tools are left out: a fill has no tools, and OpenAI then refuses them.
var (
	settingObjects = []string{
		"stream_options", "options", "parameters", "sampling_params", "chat_template_kwargs", "thinking",
	}
	settingNames = strings.Fields(`
		stream include_usage continuous_usage_stats stream_include_usage stream_continuous_usage_stats
		max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict num_predict
		min_tokens min_new_tokens ignore_eos n best_of use_beam_search length_penalty seed priority
		temperature top_p top_k min_p typical_p top_n do_sample
		frequency_penalty presence_penalty repetition_penalty repeat_penalty repeat_last_n
		mirostat mirostat_tau mirostat_eta dry_multiplier xtc_probability n_keep
		logprobs top_logprobs prompt_logprobs return_logprob n_probs echo details return_full_text
		return_token_ids return_progress return_documents cache_prompt raw num_ctx store
		add_generation_prompt continue_final_message add_special_tokens skip_special_tokens
		think enable_thinking budget_tokens dimensions truncate truncate_prompt_tokens speed sample_rate`)
)

func isSetting(path, value string) bool {
	const maxNumber = 24
	if parent, name, nested := strings.Cut(path, "."); nested {
		if !slices.Contains(settingObjects, parent) {
			return false
		}
		path = name
	}
	if path == "response_format" || path == "stream_format" {
		return slices.Contains(speechFormats, value)
	}
	v := gjson.Parse(value)
	return slices.Contains(settingNames, path) && len(value) <= maxNumber && (v.IsBool() || v.Type == gjson.Number) && valid(value)
}

// Settings returns those of a request that has no Content-Encoding.
func (d *Dialect) Settings(contentType string, body []byte) Settings {
	settings := Settings{}
	keep := func(path, value string) {
		if isSetting(path, value) {
			settings[strings.Clone(path)] = json.RawMessage(value)
		}
	}
	if f, err := readForm(contentType, body); err == nil {
		for _, fd := range f.fields {
			if fd.file == "" {
				keep(fd.name, strings.ToLower(view(body[fd.start:fd.end])))
			}
		}
	} else if _, root, err := d.parse(d.withoutHistory(body)); err == nil {
		root.ForEach(func(key, v gjson.Result) bool {
			if keep(key.Str, v.Raw); v.IsObject() {
				v.ForEach(func(name, v gjson.Result) bool {
					keep(key.Str+"."+name.Str, v.Raw)
					return true
				})
			}
			return true
		})
	}
	return settings
}

// sorted skips what is no setting, since settings may come from a file.
func (s Settings) sorted(yield func(path, value string) bool) {
	for _, path := range slices.Sorted(maps.Keys(s)) {
		if value := string(s[path]); isSetting(path, value) && !yield(path, value) {
			return
		}
	}
}
