package hub

import (
	"context"
	"fmt"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
)

const cardName = "README.md"

// A cardConfig is one entry of "configs" in the YAML header of a dataset's README.
type cardConfig struct {
	Name    string               `yaml:"config_name"`
	Default bool                 `yaml:"default"`
	Dir     string               `yaml:"data_dir"`
	Files   oneOrMany[cardFiles] `yaml:"data_files"`
}

type cardFiles struct {
	Split string            `yaml:"split"`
	Globs oneOrMany[string] `yaml:"path"`
}

// UnmarshalYAML takes a bare pattern as the training split.
func (f *cardFiles) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*f = cardFiles{"train", []string{node.Value}}
		return nil
	}
	type plain cardFiles
	return node.Decode((*plain)(f))
}

type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode((*[]T)(l))
	}
	*l = make([]T, 1)
	return node.Decode(&(*l)[0])
}

var cardHeader = regexp.MustCompile(`(?s)^\x{FEFF}?\s*---\s*?\n(.*?)\n---`)

func (c *Client) readCard(ctx context.Context, r Repo) ([]cardConfig, error) {
	path, err := c.Download(ctx, r.File(cardName))
	if err != nil {
		return nil, err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseCard(text)
}

func parseCard(text []byte) ([]cardConfig, error) {
	header := cardHeader.FindSubmatch(text)
	if header == nil {
		return nil, nil
	}
	var card struct {
		Configs []cardConfig `yaml:"configs"`
	}
	if err := yaml.Unmarshal(header[1], &card); err != nil {
		return nil, fmt.Errorf("the header of its %s: %w; name one file after the id", cardName, err)
	}
	return card.Configs, nil
}
