package main

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

func TestWordErrorsFromReplayToShow(t *testing.T) {
	r := newBenchRig(t)
	clips := map[string][2]string{
		"brown.wav": {"MISTER BROWN PAID TWENTY FIVE DOLLARS IN NINETEEN NINETY", "Mr. Brown paid $25 in 1990."},
		"cat.wav":   {"THE GREY CAT SAT ON THE MAT ALL DAY", "The gray bat sat on mat all day long, long."},
	}
	files := map[string]string{"model/normalizer.json": `{"grey": "gray"}`}
	for name, texts := range clips {
		files[name] = "RIFF\x64\x1f\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data\x40\x1f\x00\x00" + strings.Repeat("\x00", 8000)
		files["clips.jsonl"] += fmt.Sprintf(`{"audio_filepath":%q,"text":%q}`+"\n", name, texts[0])
	}
	for name, text := range files {
		path := filepath.Join(r.dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	engine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if _, file, err := req.FormFile("file"); err == nil {
			fmt.Fprintf(w, `{"text":%q}`, clips[file.Filename][1])
		} else {
			fmt.Fprint(w, `{"data":[{"id":"whisper","root":"./model"}]}`)
		}
	}))
	defer engine.Close()
	run := func(command string, patterns ...string) string {
		t.Helper()
		output, _ := r.run("tokentape " + command)
		r.printed(output, patterns...)
		return output
	}

	replay := "replay clips.jsonl --base-url " + engine.URL
	run(replay+" --out basic", `^Word error rate \(%\): +61.11`, `^Normalizer: +basic`)
	run(replay+" --out english --normalizer english --json out.json", `^Word error rate \(%\): +26.67`, `normalizer.json of ./model`)
	result, _ := os.ReadFile(filepath.Join(r.dir, "out.json"))
	if got := gjson.GetBytes(result, "[substitutions,deletions,insertions,reference_words]").Raw; got != "[1,1,2,15]" {
		t.Errorf("substitutions, deletions, insertions and words are %s", got)
	}
	run("bench --backend openai-audio --audio-dataset-name clips.jsonl -n 2 --skip-tokenizer-init --normalizer english --spellings model/normalizer.json --base-url "+engine.URL,
		`^Word error rate \(%\): +26.67`)

	worst := run("report english --sort wer", `Worst clips`, `cat.wav .* 0.444 +4 in 9 words: 1 substituted, 1 deleted, 2 inserted.*\n.*brown.wav .* 0.000`)
	id := regexp.MustCompile(`(\S+) +cat.wav`).FindStringSubmatch(worst)
	if id == nil {
		t.FailNow()
	}
	run("show english "+id[1], `^`+regexp.QuoteMeta(
		"  reference   the gray cat sat on the mat all day *    *\n"+
			"  transcript  the gray bat sat on *   mat all day long long\n"+
			"                       S          D               I    I\n"))
}
