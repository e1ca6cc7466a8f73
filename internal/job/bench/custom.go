package bench

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/skip"
)

const customOutputLen = 256

func (c *chooser) custom(ctx context.Context) ([]prompt, error) {
	// A "prompt" field wins, as in vLLM, whatever else the rows look like.
	d, err := c.open(ctx, c.Data.Path, "custom")
	if err != nil {
		var otherErr error
		if d, otherErr = c.open(ctx, c.Data.Path, ""); otherErr != nil {
			return nil, err
		}
	}
	defer d.Close()
	r, err := c.question(ctx, d.Kind())
	if err != nil {
		return nil, err
	}
	ix, err := d.Index()
	if err != nil {
		return nil, err
	}
	return c.take(ctx, c.shuffled(ix, func(int) bool { return true }), c.wanted(), r)
}

// question returns the rule that asks a row's prompt, unfiltered and in the
// model's chat template.
func (c *chooser) question(ctx context.Context, kind string) (rule, error) {
	template, err := c.template(ctx)
	c.templated = template != nil
	return func(ctx context.Context, s datasets.Sample) (prompt, error) {
		if len(s.Turns) == 0 {
			return prompt{}, fmt.Errorf("a row of %s has no prompt of text; `tokentape replay` sends such data", kind)
		}
		if kind == "custom" { // vLLM sends the prompt alone
			s.Turns, s.History = s.Turns[s.History:], 0
		}
		asked := slices.IndexFunc(s.Turns[s.History:], func(t datasets.Turn) bool {
			return t.Role == datasets.User && (strings.TrimSpace(t.Text) != "" || len(t.Images) > 0)
		})
		if asked < 0 {
			return prompt{}, skip.For("empty prompt")
		}
		turns := s.Turns
		switch {
		case c.Data.Dataset == CustomMM:
			turns = opening(s)
		case kind != "custom": // the rest is the reply, or later rounds
			turns = slices.Clone(turns[:s.History+asked+1])
		}
		if template != nil {
			var err error
			if turns, err = c.wrap(template, turns); err != nil {
				return prompt{}, err
			}
		}
		maxTokens := cmp.Or(c.Data.OutputLen, customOutputLen)
		if maxTokens == FromRows {
			if maxTokens = s.OutputTokens; maxTokens == 0 {
				return prompt{}, errNoOutputTokens
			}
		}
		return c.promptOf(ctx, turns, maxTokens)
	}, err
}

// template returns nil where prompts are sent as they are.
func (c *chooser) template(ctx context.Context) (*tokenizer.Template, error) {
	if c.Data.SkipTemplate || c.Data.Dataset == CustomMM || c.Backend.Chats() {
		return nil, nil
	}
	if c.local == nil {
		c.warnf("The prompts were sent without the model's chat template, which needs --tokenizer. --backend openai-chat has the engine apply it.")
		return nil, nil
	}
	template, err := tokenizer.LoadTemplate(ctx, c.Tokenizer)
	if err != nil {
		return nil, fmt.Errorf("%w; --skip-chat-template sends the prompts as they are", err)
	}
	return template, nil
}

// wrap returns one turn whose text is the template's for all of turns.
func (c *chooser) wrap(template *tokenizer.Template, turns []datasets.Turn) ([]datasets.Turn, error) {
	type message struct {
		Role    datasets.Role `json:"role"`
		Content string        `json:"content"`
	}
	var messages []message
	var images []*datasets.Media
	for _, turn := range turns {
		messages, images = append(messages, message{turn.Role, turn.Text}), append(images, turn.Images...)
	}
	list, err := json.Marshal(messages)
	if err != nil {
		return nil, err
	}
	variables, err := sjson.SetRawBytes(c.Data.TemplateVariables, "messages", list)
	if err != nil {
		return nil, err
	}
	text, err := template.Render(variables)
	return load.Text(text, images...).Turns, err
}
