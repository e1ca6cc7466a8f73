package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestShapeKeyIsTheSameHoweverItWasSaved(t *testing.T) {
	const want = "0123456789abcdef"
	file := filepath.Join(t.TempDir(), "key")
	for _, saved := range []string{want, want + "\n", "\ufeff" + want + "\r\n"} {
		if err := os.WriteFile(file, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if key, err := shapeKey(file); string(key) != want {
			t.Errorf("%q gave %q (%v)", saved, key, err)
		}
	}
}
