package job

import (
	"cmp"
	"context"
	"errors"

	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
)

// ModelSpellings looks for a normalizer.json beside the tokenizer, and then with the
// model, which is the engine's first if none is named. It says where it found one.
func ModelSpellings(ctx context.Context, e *engine.Client, tokenizerName, model string) (spellings map[string]string, from string, err error) {
	names := []string{tokenizerName}
	// An engine that lists nothing only leaves one place fewer to look.
	listed, _ := e.Models(ctx)
	for _, m := range listed {
		if model = cmp.Or(model, m.ID); model == m.ID {
			names = append(names, m.Root)
		}
	}
	err = errors.New("no model is named")
	tried := map[string]bool{"": true}
	for _, name := range append(names, model) {
		if !tried[name] {
			if spellings, err = tokenizer.LoadSpellings(ctx, name); err == nil {
				return spellings, name, nil
			}
		}
		tried[name] = true
	}
	return nil, "", err
}
