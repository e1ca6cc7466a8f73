package tokenizer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/ardanlabs/jinja"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/store/hub"
)

// errNoTemplate says that a model has no chat template, as base models do not.
var errNoTemplate = errors.New("the model has no chat template")

// A Template turns a conversation into a model's prompt. It is safe for
// concurrent use.
type Template struct {
	compiled *jinja.Template
	// defaults holds the variables that a caller need not give, such as bos_token.
	defaults map[string]jinja.Value
}

// LoadTemplate reads the chat template of the model that Load would find by
// the same name.
func LoadTemplate(ctx context.Context, name string) (*Template, error) {
	t, err := loadTemplate(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("chat template of %s: %w", name, err)
	}
	return t, nil
}

func loadTemplate(ctx context.Context, name string) (*Template, error) {
	m, err := findModel(name)
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, file := range []string{"tokenizer_config.json", "chat_template.jinja"} {
		data, err := m.read(ctx, file)
		// Without the Hub, a file that the cache lacks may not exist at all.
		unknown := errors.Is(err, hub.ErrOffline) || errors.Is(err, hub.ErrUnreachable)
		if err != nil && !isAbsent(err) && (!unknown || files["tokenizer_config.json"] == "") {
			return nil, err
		}
		files[file] = string(data)
	}
	config := cmp.Or(files["tokenizer_config.json"], "{}")
	if !json.Valid([]byte(config)) {
		return nil, errors.New("tokenizer_config.json is not JSON")
	}
	return parseTemplate(files["chat_template.jinja"], gjson.Parse(config).Map())
}

func parseTemplate(source string, config map[string]gjson.Result) (t *Template, err error) {
	defer survive(&err)
	listed := config["chat_template"]
	source = cmp.Or(source, listed.Str, listed.Get(`#(name=="default").template`).Str)
	if source == "" {
		return nil, errNoTemplate
	}
	t = &Template{defaults: map[string]jinja.Value{
		"add_generation_prompt": jinja.NewBool(true), "tools": jinja.None(), "documents": jinja.None(),
	}}
	for key, value := range config {
		if token := cmp.Or(value.Str, value.Get("content").Str); strings.HasSuffix(key, "_token") && token != "" {
			t.defaults[key] = jinja.NewString(token)
		}
	}
	// jinja2 reads every line end as \n, and drops a final one.
	t.compiled, err = jinja.Compile(strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n"))
	return t, err
}

// Render returns the prompt for a JSON object of the template's variables:
// "messages" and any others, such as "tools". The prompt ends with the opening
// of the assistant's turn, unless "add_generation_prompt" is false. Unlike jinja2
// it prints a whole float such as 2.0 as 2.
func (t *Template) Render(variables []byte) (prompt string, err error) {
	defer survive(&err)
	if !json.Valid(variables) {
		return "", errors.New("the chat template's variables are not JSON")
	}
	values := maps.Clone(t.defaults)
	for key, value := range gjson.ParseBytes(variables).Map() {
		values[key] = templateValue(value)
	}
	if prompt, err = t.compiled.RenderValues(values); err != nil {
		return "", fmt.Errorf("chat template: %w", err)
	}
	return prompt, nil
}

// survive turns a panic into an error: the jinja package panics when a
// template uses a value as what it is not.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("chat template: %v", cause)
	}
}

// templateValue keeps the order of keys, which shows in a tool's schema.
func templateValue(v gjson.Result) jinja.Value {
	switch {
	case v.IsObject():
		dict := jinja.NewDict()
		for key, value := range v.ForEach {
			dict.AsDict().Set(key.Str, templateValue(value))
		}
		return dict
	case v.IsArray():
		var items []jinja.Value
		for _, item := range v.ForEach {
			items = append(items, templateValue(item))
		}
		return jinja.NewList(items)
	case v.Type == gjson.Number && !strings.ContainsAny(v.Raw, ".eE"):
		return jinja.NewInt(v.Int())
	}
	return jinja.FromGoValue(v.Value())
}
