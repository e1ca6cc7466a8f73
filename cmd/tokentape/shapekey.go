package main

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func addRecord(cmd *cobra.Command, record *string) {
	*record = "full"
	choiceVar(cmd, record, "record", "keep the bodies, or only their shape and no content", "full", "shape")
}

func addShapeKeyFile(flags *pflag.FlagSet, file *string) {
	flags.StringVar(file, "shape-key-file", "", "hash shapes with the secret in this `file`, of 16 bytes or more; pods or runs agree only if they share it (default a random one)")
}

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
