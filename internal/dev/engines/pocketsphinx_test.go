package engines

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// servePocketsphinx puts the recogniser behind OpenAI's route for transcriptions, for FLAC.
func servePocketsphinx(t *testing.T, flags ...string) string {
	flac, sphinx := testenv.Program(t, "flac"), testenv.Program(t, "pocketsphinx_continuous")
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":[{"id":"en-us"}]}`) })
	routes.HandleFunc("POST /v1/audio/transcriptions", func(w http.ResponseWriter, r *http.Request) {
		clip, _, err := r.FormFile("file")
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		defer clip.Close()
		decode := exec.Command(flac, "--silent", "--decode", "--stdout", "--force-raw-format", "--endian=little", "--sign=signed", "-")
		decode.Stdin = clip
		samples, err := decode.Output()
		if err != nil {
			http.Error(w, "not FLAC", http.StatusUnsupportedMediaType)
			return
		}
		hear := exec.Command(sphinx, append([]string{"-infile", "/dev/stdin", "-logfn", os.DevNull, "-fwdflat", "no"}, flags...)...)
		hear.Stdin = bytes.NewReader(samples)
		text, err := hear.Output()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(object{"text": strings.TrimSpace(string(text))})
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func upload(t *testing.T, url, path string) {
	clip, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// Writes to a bytes.Buffer do not fail.
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", filepath.Base(path))
	_, _ = file.Write(clip)
	_ = form.Close()
	resp, err := client.Post(url+"/v1/audio/transcriptions", form.FormDataContentType(), &body)
	t.Logf("%s: %s", filepath.Base(path), readBody(t, resp, err))
}

func TestPocketsphinx(t *testing.T) {
	speaker := testenv.Data(t, "asr/LibriSpeech/test-clean/1089")
	production := newTarget(t, servePocketsphinx(t))
	// The two shortest clips, since it hears no faster than real time.
	recorded := production.record(t, func(url string) {
		upload(t, url, filepath.Join(speaker, "134686", "1089-134686-0001.flac"))
		upload(t, url, filepath.Join(speaker, "134691", "1089-134691-0000.flac"))
	})
	for name, c := range map[string]struct {
		flags       []string
		status      int
		least, most float64
	}{
		"unchanged":   {},
		"narrow beam": {[]string{"-beam", "1e-20"}, exitWorse, 0.5, 2},
	} {
		t.Run(name, func(t *testing.T) {
			candidate := target{production.binary, servePocketsphinx(t, c.flags...)}.replay(t, recorded, "--greedy", "--runs", "2", "--speed", "1000")
			wer := candidate.summary.Get("wer")
			if !wer.Exists() || wer.Num < c.least || wer.Num > c.most || candidate.count("wer_recorded_share") != 1 ||
				!strings.Contains(candidate.warnings(), "against the recorded transcript") {
				t.Errorf("the word error rate is %s, with the warnings %s", wer, candidate.warnings())
			}
			status, got := production.gate(t, recorded, candidate, "wer>+0.05")
			if status != c.status || strings.Contains(got.Raw, `"output_length"`) {
				t.Errorf("exit status %d, with %s", status, got.Raw)
			}
		})
	}
}
