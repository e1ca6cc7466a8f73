package tokenizer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

func TestLoad(t *testing.T) {
	h := hubtest.New(t)
	h.Setenv(t)
	file := edited(t, "bytelevel")
	h.AddModel("org/chat", hubtest.Repo{Files: map[string][]byte{"tokenizer.json": file, "tokenizer_config.json": []byte(`{"chat_template":"x"}`)}})
	h.AddModel("org/gated", hubtest.Repo{Gated: true})
	h.AddModel("org/old", hubtest.Repo{Files: map[string][]byte{"tokenizer.model": nil}})
	saved := filepath.Join(t.TempDir(), "saved in notepad.json")
	if err := os.WriteFile(saved, append([]byte("\uFEFF"), file...), 0o600); err != nil {
		t.Fatal(err)
	}

	want := mustLoad(t, "testdata/bytelevel").Encode("the reply")
	for _, name := range []string{saved, "org/chat", "hf:org/chat"} {
		if got := mustLoad(t, name).Encode("the reply"); !slices.Equal(got, want) {
			t.Errorf("%s gives %v, want %v", name, got, want)
		}
	}
	for name, want := range map[string]string{
		"org/gated":             "gated",
		"org/old":               "has no tokenizer.json",
		"org/typo":              "no such repository",
		"testdata":              "has no tokenizer.json",
		"models/tokenizer.json": "no such file",
		"testdata/reference.py": "not a tokenizer.json",
	} {
		if _, err := Load(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}

	for _, offline := range []string{"", "1"} {
		t.Setenv("HF_HUB_OFFLINE", offline)
		if _, err := LoadTemplate(t.Context(), "org/chat"); err != nil {
			t.Errorf("with HF_HUB_OFFLINE=%s: %v", offline, err)
		}
	}
}
