package hub

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

// huggingface_hub, which comes with tokenizers, checks both the layout of the
// cache and the local Hub that the other tests rely on.
const throughPython = `
import sys, huggingface_hub as hub
endpoint, cache = sys.argv[1:]
ours = hub.hf_hub_download("org/model", "ours.bin", cache_dir=cache, endpoint=endpoint, local_files_only=True)
hub.hf_hub_download("org/model", "theirs.bin", cache_dir=cache, endpoint=endpoint)
assert not hub.scan_cache_dir(cache).warnings
sys.stdout.buffer.write(open(ours, "rb").read())
`

func TestCacheIsSharedWithPython(t *testing.T) {
	t.Parallel()
	h, c := newClient(t)
	ours, theirs := noise(1000), noise(2000)
	h.AddModel("org/model", hubtest.Repo{Files: map[string][]byte{"ours.bin": ours, "theirs.bin": theirs}})
	mustDownload(t, c, modelFile("ours.bin"))

	// Python tells the Hub from its CDN by the host's name alone.
	endpoint := strings.Replace(h.URL, "127.0.0.1", "localhost", 1)
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "-c", throughPython, endpoint, c.Cache)
	cmd.Env = []string{"HF_HOME=" + h.Home, "HF_ENDPOINT=" + endpoint, "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_PROGRESS_BARS=1"}
	cmd.Stderr = t.Output()
	if got, err := cmd.Output(); err != nil || !bytes.Equal(got, ours) {
		t.Fatalf("Python read %d bytes of our file: %v", len(got), err)
	}
	c.Offline = true
	if _, got := mustDownload(t, c, modelFile("theirs.bin")); !bytes.Equal(got, theirs) {
		t.Error("wrong bytes from Python's file")
	}
}
