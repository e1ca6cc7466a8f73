package main

import (
	"bytes"
	"fmt"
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
		replay:                         {"language:[fr]", "model:"},
		replay + " --language de":      {"language:[de]", "language:[de]"},
		bench:                          {"language:[fr]", "language:[en]"},
		bench + " --audio-language de": {"language:[de]", "language:[de]"},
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
	if out, err := exec.Command("tokentape", "import", r.dir+"/sent", "--language", "fr").CombinedOutput(); err == nil || !bytes.Contains(out, []byte("--language is for a speech dataset")) {
		t.Errorf("a capture took --language: %v, %s", err, out)
	}
}
