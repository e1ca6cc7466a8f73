package datasets

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// sidecarName matches the files that may describe the clip of the same name.
var sidecarName = regexp.MustCompile(`(?i)\.(txt|lab|json)$`)

// sidecarEndings are most wanted first. The normalised text is LibriTTS's.
var sidecarEndings = []string{".txt", ".TXT", ".normalized.txt", ".lab", ".json"}

// sidecarStems returns what the names of a clip's sidecars begin with: for a.mic.wav
// that is a.mic, a.mic.wav, and the key that WebDataset gives it, a.
func sidecarStems(clip string) []string {
	dir, base := filepath.Split(clip)
	key, _, _ := strings.Cut(base, ".")
	return []string{strings.TrimSuffix(clip, filepath.Ext(clip)), clip, dir + key}
}

// readSidecars sets the fields "text" and "json" from the files beside a clip. load
// returns nil for a file that is not there.
func readSidecars(ctx context.Context, clip string, fields map[string]any, load func(name string) ([]byte, error)) error {
	for _, stem := range sidecarStems(clip) {
		for _, ending := range sidecarEndings {
			field := "text"
			if ending == ".json" {
				field = "json"
			}
			if fields[field] != nil {
				continue
			}
			data, err := load(stem + ending)
			if err == nil && data != nil {
				fields[field], err = parseSidecar(ctx, data, field == "json")
			}
			if err != nil {
				return fmt.Errorf("%.200q: %w", filepath.Base(stem+ending), err)
			}
		}
	}
	return nil
}

func parseSidecar(ctx context.Context, data []byte, isJSON bool) (any, error) {
	text, err := unpack.Open(ctx, bytes.NewReader(data))
	if err == nil {
		data, err = io.ReadAll(io.LimitReader(text, maxListLine+1))
	}
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxListLine:
		return nil, fmt.Errorf("it is larger than %d MiB", maxListLine>>20)
	case !utf8.Valid(data):
		return nil, errNotUTF8
	case !isJSON:
		return strings.Join(strings.Fields(string(data)), " "), nil
	}
	parsed, err := fastjson.ParseBytes(data)
	if err != nil {
		return nil, errors.New("not valid JSON")
	}
	return parsed, nil
}
