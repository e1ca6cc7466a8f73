package tokenizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// LoadSpellings reads the table of British and American spellings that Whisper
// models bring: a normalizer.json, a folder that holds one, or a model on the Hub.
func LoadSpellings(ctx context.Context, name string) (spellings map[string]string, err error) {
	m, err := findModel(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	file := "normalizer.json"
	if info, err := os.Stat(name); err == nil && !info.IsDir() && m.tokenizerFile != "tokenizer.json" {
		file = m.tokenizerFile
	}
	data, err := m.read(ctx, file)
	if isAbsent(err) {
		err = errors.New("it has no normalizer.json")
	} else if err == nil && (json.Unmarshal(data, &spellings) != nil || len(spellings) == 0) {
		err = fmt.Errorf(`%s is not a JSON object of words, such as {"colour": "color"}`, file)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return spellings, nil
}
