package engines

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// pocketsphinx hears FLAC. It remembers each clip's transcript, as it is no faster than real time.
type pocketsphinx struct {
	flac, program string
	flags         []string
	heard         sync.Map
}

func newPocketsphinx(t *testing.T, flags ...string) *pocketsphinx {
	return &pocketsphinx{flac: testenv.Program(t, "flac"), program: testenv.Program(t, "pocketsphinx_continuous"), flags: flags}
}

func (p *pocketsphinx) hear(clip []byte) (string, error) {
	if text, ok := p.heard.Load(string(clip)); ok {
		return text.(string), nil
	}
	decode := exec.Command(p.flac, "--silent", "--decode", "--stdout", "--force-raw-format", "--endian=little", "--sign=signed", "-")
	decode.Stdin = bytes.NewReader(clip)
	samples, err := decode.Output()
	if err != nil {
		return "", fmt.Errorf("not FLAC: %w", err)
	}
	hear := exec.Command(p.program, append([]string{"-infile", "/dev/stdin", "-logfn", os.DevNull, "-fwdflat", "no"}, p.flags...)...)
	hear.Stdin = bytes.NewReader(samples)
	out, err := hear.Output()
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(string(out))
	p.heard.Store(string(clip), text)
	return text, nil
}

// serve puts the recogniser behind OpenAI's routes for transcriptions and chats.
func (p *pocketsphinx) serve(t *testing.T) string {
	answer := func(w http.ResponseWriter, clip io.Reader, reply func(text string) object) {
		data, readErr := io.ReadAll(clip)
		text, err := p.hear(data)
		if err = errors.Join(readErr, err); err != nil {
			http.Error(w, err.Error(), http.StatusUnsupportedMediaType)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply(text))
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":[{"id":"en-us"}]}`) })
	routes.HandleFunc("POST /v1/audio/transcriptions", func(w http.ResponseWriter, r *http.Request) {
		clip, _, err := r.FormFile("file")
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		defer clip.Close()
		answer(w, clip, func(text string) object { return object{"text": text} })
	})
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a part of a clip is refused below
		_, encoded, _ := strings.Cut(gjson.GetBytes(body, `messages.0.content.#(type=="audio_url").audio_url.url`).Str, ",")
		answer(w, base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)), func(text string) object {
			return object{"choices": []object{{"index": 0, "message": object{"role": "assistant", "content": text}, "finish_reason": "stop"}}}
		})
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func upload(t *testing.T, url, path string) {
	// Writes to a bytes.Buffer do not fail.
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	file, _ := form.CreateFormFile("file", filepath.Base(path))
	_, _ = file.Write(readFile(t, path))
	_ = form.Close()
	resp, err := client.Post(url+"/v1/audio/transcriptions", form.FormDataContentType(), &body)
	t.Logf("%s: %s", filepath.Base(path), readBody(t, resp, err))
}

func TestPocketsphinx(t *testing.T) {
	speaker := testenv.Data(t, "asr/LibriSpeech/test-clean/1089")
	production := newTarget(t, newPocketsphinx(t).serve(t))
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
			candidate := target{production.binary, newPocketsphinx(t, c.flags...).serve(t)}.replay(t, recorded, "--greedy", "--runs", "2", "--speed", "1000")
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
