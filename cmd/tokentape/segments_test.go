package main

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestSegmentsAreSentWithTheirLanguage(t *testing.T) {
	r := newBenchRig(t)
	r.write("long.flac", string(r.fixture("internal/api/audio/testdata/plain.flac")))
	r.write("live.webm", string(r.fixture("internal/api/audio/testdata/live.webm")))
	r.write("rows.json", `{"audio_filepath":"long.flac","offset":0.5,"duration":0.25,"text":"il pleut","language":"French"}
{"audio_filepath":"live.webm","text":"go home"}`)
	// The hash of `flac -d --skip=4000 --until=6000 plain.flac`.
	part, webm := "9917edacf851", shortHash(r.fixture("internal/api/audio/testdata/live.webm"))
	const (
		replay = "tokentape replay rows.json --base-url http://localhost:PORT --model M --out sent --json -"
		bench  = "tokentape bench --backend openai-audio --audio-dataset-name rows.json --base-url http://localhost:PORT --model M --num-prompts 2 --json -"
	)
	for command, languages := range map[string][2]string{
		replay:                          {"language:[fr]", "model:"},
		replay + " --audio-language de": {"language:[de]", "language:[de]"},
		bench:                           {"language:[fr]", "language:[en]"},
		bench + " --audio-language de":  {"language:[de]", "language:[de]"},
	} {
		output, sent := r.run(command)
		r.printed(output, `"\w*audio\w*": 1.5\b`)
		var got []string
		for request := range sent {
			got = append(got, request)
		}
		for i, clip := range []string{part, webm} {
			want := fmt.Sprintf("%s map[%s", clip, languages[i])
			if !slices.ContainsFunc(got, func(request string) bool { return strings.HasPrefix(request, want) }) {
				t.Errorf("%s: no %s among %q", command, want, got)
			}
		}
	}
	if out, err := exec.Command("tokentape", "import", r.dir+"/sent", "--audio-language", "fr").CombinedOutput(); err == nil || !bytes.Contains(out, []byte("--audio-language is for a speech dataset")) {
		t.Errorf("a capture took --audio-language: %v, %s", err, out)
	}
}

func TestARefusedLanguageHasARemedy(t *testing.T) {
	r := newBenchRig(t)
	r.write("a.flac", string(r.fixture("internal/api/audio/testdata/plain.flac")))
	r.write("rows.json", `{"audio":"a.flac","text":"go home","locale":"kab"}`)
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if req.FormValue("language") == "kab" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprint(w, `{"text":"go home"}`)
	}))
	defer engine.Close()
	const bench = "bench --backend openai-audio --audio-dataset-name rows.json --num-prompts 1"
	for _, command := range []string{"replay rows.json", bench, bench + " --num-warmups 1"} {
		for extra, refused := range map[string]bool{`{}`: true, `{"language": null}`: false} {
			cmd := exec.Command("tokentape", append(strings.Fields(command), "--base-url", engine.URL, "--model", "M", "--extra-body", extra)...)
			cmd.Dir, cmd.Env = r.dir, append(cmd.Environ(), "HF_HUB_OFFLINE=1")
			out, err := cmd.CombinedOutput()
			if (err != nil) != refused || bytes.Contains(out, []byte(`--extra-body '{"language": null}'`)) != refused {
				t.Errorf("%s with %s: %v\n%s", command, extra, err, out)
			}
		}
	}
}
