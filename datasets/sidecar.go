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

// timitSpan is a clip's first and last sample, with which TIMIT begins its transcript.
var timitSpan = regexp.MustCompile(`^0 [1-9]\d{4,5} `)

// sidecarStems returns what the names of a clip's sidecars begin with: a, or a.wav.
func sidecarStems(clip string) []string {
	return []string{strings.TrimSuffix(clip, filepath.Ext(clip)), clip}
}

// beforeDots returns a path up to the first dot of its file's name.
func beforeDots(name string) string {
	dir, base := filepath.Split(name)
	key, _, _ := strings.Cut(base, ".")
	return dir + key
}

// readSidecars sets the fields "text" and "json" from the files beside a clip. load
// returns nil for a file that is not there.
func readSidecars(ctx context.Context, stems []string, fields map[string]any, load func(name string) ([]byte, error)) error {
	for _, stem := range stems {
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
		return timitSpan.ReplaceAllString(strings.Join(strings.Fields(string(data)), " "), ""), nil
	}
	var scanner fastjson.Scanner
	scanner.InitBytes(data)
	if !scanner.Next() {
		return nil, errors.New("not valid JSON")
	}
	parsed, _ := fastjson.ParseBytes(data)
	if parsed == nil {
		return nil, nil // several rows: a manifest that is named like the clip
	}
	return parsed, nil
}
