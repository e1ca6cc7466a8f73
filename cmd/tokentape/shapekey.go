package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
)

// shapeKey returns the key of --shape-key-file, or a random one if file is empty.
func shapeKey(file string) ([]byte, error) {
	if file == "" {
		return []byte(rand.Text()), nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("reading --shape-key-file: %w", err)
	}
	// Editors and secret stores disagree about a byte order mark and a final line break.
	key := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if len(key) < 16 {
		return nil, fmt.Errorf("the key in %s has %d bytes, and one under 16 could be guessed; make one with: openssl rand -hex 32", file, len(key))
	}
	return key, nil
}
