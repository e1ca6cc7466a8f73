package engines

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

const (
	// espeak-ng writes a header of 44 bytes, and then 16-bit mono at 22,050 Hz.
	espeakHeader, espeakSecond = 44, 2 * 22050
	espeakDelay, espeakLead    = 150 * time.Millisecond, 200 * time.Millisecond
)

func espeak(program, text string) ([]byte, error) {
	cmd := exec.Command(program, "--stdout", "--stdin")
	cmd.Stdin = strings.NewReader(text)
	return cmd.Output()
}

// serveEspeak sends the header, after espeakDelay as much audio as plays for espeakLead,
// and after the stall the rest.
func serveEspeak(t *testing.T, stall time.Duration) string {
	program, routes := testenv.Program(t, "espeak-ng"), http.NewServeMux()
	routes.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"data":[{"id":"tiny"}]}`) })
	routes.HandleFunc("POST /v1/audio/speech", func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Input string }
		_ = json.NewDecoder(r.Body).Decode(&request) // no input gives no audio
		wav, err := espeak(program, request.Input)
		cut := espeakHeader + int(espeakLead*espeakSecond/time.Second)
		if err != nil || len(wav) < cut {
			http.Error(w, fmt.Sprint("too little audio: ", err), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "audio/wav")
		for i, piece := range [][]byte{wav[:espeakHeader], wav[espeakHeader:cut], wav[cut:]} {
			time.Sleep([]time.Duration{0, espeakDelay, stall}[i])
			_, _ = w.Write(piece)
			_ = http.NewResponseController(w).Flush()
		}
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func TestEspeak(t *testing.T) {
	const stall, sentence = 1200 * time.Millisecond, "The birch canoe slid on the smooth planks."
	wav, err := espeak(testenv.Program(t, "espeak-ng"), sentence)
	if err != nil {
		t.Fatal(err)
	}
	seconds := float64(len(wav)-espeakHeader) / espeakSecond
	check := func(name string, r result, requests float64, underrun time.Duration) {
		t.Helper()
		get := func(key string) float64 { return r.summary.Get(key).Num }
		t.Logf("%s: %.4f s of audio, first sound %.1f ms, underrun %.1f ms", name, get("audio_seconds"), get("median_ttfs_ms"), get("median_underrun_ms"))
		// A first piece that is read late shortens the underrun by as much as it adds to TTFS.
		if math.Abs(get("audio_seconds")-requests*seconds) > 1e-3 || math.Abs(get("rtfx")*get("duration")-requests*seconds) > 1e-2 ||
			get("median_ttfs_ms") < float64(espeakDelay.Milliseconds()) || !r.summary.Get("mean_underrun_ms").Exists() ||
			get("mean_ttfs_ms")+get("mean_underrun_ms") < float64((espeakDelay+underrun).Milliseconds()) {
			t.Errorf("%s of %g times %.4f s: %s", name, requests, seconds, r.summary.Raw)
		}
	}

	steady := newTarget(t, serveEspeak(t, 0))
	stalling := target{steady.binary, serveEspeak(t, stall)}
	recorded := steady.record(t, func(url string) {
		if c := post(t, url+"/v1/audio/speech", object{"input": sentence, "voice": "en"}); !bytes.Equal(c.reply, wav) {
			t.Error("the proxy changed the audio")
		}
	})
	check("proxy", recorded, 1, 0)
	// A salt would be spoken, and make the audio longer.
	replayed := stalling.replay(t, recorded, "--cache", "salt", "--runs", "2")
	check("replay", replayed, 2, stall-espeakLead)
	if status, got := steady.gate(t, recorded, replayed, "mean_underrun_ms>500"); status != exitWorse {
		t.Errorf("compare: exit status %d, with %s", status, got.Raw)
	}

	prompts := filepath.Join(t.TempDir(), "prompts.jsonl")
	if err := os.WriteFile(prompts, []byte(`{"prompt":"`+sentence+`"}`+"\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	benched := stalling.send(t, "bench", "--backend", "openai-audio-speech", "--dataset-name", "custom", "--dataset-path", prompts,
		"--num-prompts", "3", "--skip-tokenizer-init", "--goodput", "underrun:100")
	check("bench", benched, 3, stall-espeakLead)
	if good := benched.summary.Get("request_goodput"); good.Raw != "0" {
		t.Errorf("with stalls, the goodput is %s", good.Raw)
	}
}
