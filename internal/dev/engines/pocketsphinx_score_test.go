package engines

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// sclite returns the word error rate that NIST's scorer gives to transcripts by their ids.
func sclite(t *testing.T, references, transcripts map[string]string) float64 {
	t.Helper()
	dir := t.TempDir()
	for name, texts := range map[string]map[string]string{"ref": references, "hyp": transcripts} {
		var lines []byte
		for id, text := range texts {
			lines = fmt.Appendf(lines, "%s (%s)\n", strings.Join(strings.Fields(text), " "), id)
		}
		if err := os.WriteFile(filepath.Join(dir, name), lines, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.Command(testenv.Program(t, "sctk"), "sclite", "-r", "ref", "trn", "-h", "hyp", "trn", "-i", "rm", "-o", "rsum", "stdout")
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	// Sentences and words, then correct, substituted, deleted, inserted and all errors.
	sum := regexp.MustCompile(`Sum +\| +\d+ +(\d+) +\|(?: +\d+){4} +(\d+)`).FindStringSubmatch(string(out))
	if err != nil || sum == nil {
		t.Fatalf("sclite: %v\n%s", err, out)
	}
	words, _ := strconv.ParseFloat(sum[1], 64)
	wrong, _ := strconv.ParseFloat(sum[2], 64)
	t.Logf("sclite: %v errors in %v words", wrong, words)
	if wrong == 0 {
		t.Fatal("without errors, any count would agree")
	}
	return wrong / words
}

// eachClip returns what f makes of the clips of a LibriSpeech subset, by their ids.
func eachClip(t *testing.T, subset string, f func(path, reference string) string) map[string]string {
	results := map[string]string{}
	lists, _ := filepath.Glob(filepath.Join(subset, "*", "*", "*.trans.txt"))
	for _, list := range lists {
		for line := range strings.Lines(string(readFile(t, list))) {
			id, reference, _ := strings.Cut(line, " ")
			results[id] = f(filepath.Join(filepath.Dir(list), id+".flac"), reference)
		}
	}
	return results
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestPocketsphinxIsScoredAsByNIST(t *testing.T) {
	const clips, seconds = 4, 21.21 // 339,360 samples at 16 kHz
	testenv.Program(t, "sctk")
	subset := testenv.Data(t, "asr/LibriSpeech/test-clean")
	usual, narrow := newPocketsphinx(t), newPocketsphinx(t, "-beam", "1e-30")
	heardBy := func(p *pocketsphinx) map[string]string {
		return eachClip(t, subset, func(path, _ string) string {
			text, err := p.hear(readFile(t, path))
			if err != nil {
				t.Fatal(err)
			}
			return text
		})
	}
	references := eachClip(t, subset, func(_, reference string) string { return reference })
	wer, change := sclite(t, references, heardBy(usual)), sclite(t, heardBy(usual), heardBy(narrow))
	check := func(name string, r result, wer float64) {
		t.Helper()
		if s := r.summary; r.count("completed") != clips || math.Abs(s.Get("audio_seconds").Num-seconds) > 1e-3 || math.Abs(s.Get("wer").Num-wer) > 1e-4 {
			t.Errorf("%s: got %s, want %d, %v and %v", name, s.Get("[completed,audio_seconds,wer]"), clips, seconds, wer)
		}
	}

	engine := newTarget(t, usual.serve(t))
	for _, backend := range []string{"openai-audio", "openai-chat"} {
		recorded := engine.record(t, func(url string) {
			proxied := target{engine.binary, url}
			check("benchmark, "+backend, proxied.send(t, "benchmark", "--backend", backend, "--audio-dataset-name", subset, "--num-of-req", "4"), wer)
		})
		// The proxy has no references, and also sees the trial request.
		lengths := map[float64]bool{}
		for _, x := range recorded.exchanges {
			if x.Speech != nil {
				lengths[x.Speech.Duration.Seconds()] = true
			}
		}
		if !lengths[10.435] || !lengths[3.275] || !lengths[2.085] || !lengths[5.415] {
			t.Errorf("the proxy found clips of %v seconds in %s", lengths, backend)
		}
		check("replay, "+backend, engine.send(t, "replay", subset, "--backend", backend), wer)
	}

	recorded := engine.record(t, func(url string) {
		eachClip(t, subset, func(path, _ string) string {
			upload(t, url, path)
			return ""
		})
	})
	check("record and replay", target{engine.binary, narrow.serve(t)}.replay(t, recorded, "--speed", "1000"), change)
}
