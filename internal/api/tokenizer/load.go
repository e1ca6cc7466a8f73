package tokenizer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/tokentape/tokentape/internal/store/hub"
)

// maxFileSize is several times that of the largest tokenizer.json in use.
const maxFileSize = 256 << 20

// Load reads a tokenizer from a tokenizer.json, from a folder that holds one,
// or from a model on the Hub.
func Load(ctx context.Context, name string) (*Tokenizer, error) {
	t, err := load(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("tokenizer %s: %w", name, err)
	}
	return t, nil
}

func load(ctx context.Context, name string) (*Tokenizer, error) {
	m, err := findModel(name)
	if err != nil {
		return nil, err
	}
	data, err := m.read(ctx, m.tokenizerFile)
	if isAbsent(err) {
		return nil, errors.New("the model has no tokenizer.json; a SentencePiece or tiktoken file cannot stand in for it")
	} else if err != nil {
		return nil, err
	}
	return parse(data)
}

// modelFiles is a model's folder or, if that is empty, its place on the Hub.
type modelFiles struct {
	folder        string
	repo          hub.Repo
	tokenizerFile string
}

func findModel(name string) (modelFiles, error) {
	m := modelFiles{tokenizerFile: "tokenizer.json"}
	info, statErr := os.Stat(name)
	switch {
	case statErr == nil && info.IsDir():
		m.folder = name
	case statErr == nil:
		m.folder, m.tokenizerFile = filepath.Dir(name), filepath.Base(name)
	default:
		var err error
		if m.repo, err = hub.Model(strings.TrimPrefix(name, "hf:")); err != nil || strings.HasSuffix(name, ".json") {
			return m, errors.Unwrap(statErr)
		}
	}
	return m, nil
}

func (m modelFiles) read(ctx context.Context, name string) ([]byte, error) {
	path := filepath.Join(m.folder, name)
	if m.folder == "" {
		var err error
		if path, err = hub.FromEnv(os.Stderr).Download(ctx, m.repo.File(name)); err != nil {
			return nil, err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileSize {
		return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", name, maxFileSize>>20)
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, hub.ErrNoFile) }
