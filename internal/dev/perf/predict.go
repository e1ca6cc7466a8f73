//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var keptRecordings = flag.String("recordings", "", "`folder` in which the part predict keeps what real engines did; an engine found there is judged again and not run")

// A realEngine is one that plan's predictions are checked on.
type realEngine struct {
	name  string
	start func(testenv.T, ...string) string
	// prompt is the length of filler that the engine counts as about 170 tokens.
	prompt float64
	// histograms says that the engine's queue time is in /metrics, and not in its replies.
	histograms bool
}

var realEngines = []realEngine{
	{name: "llama.cpp", start: testenv.MidLlama, prompt: 34},
	{name: "vLLM", start: testenv.MidVLLM, prompt: 170, histograms: true},
}

// An engineRecord lists what one engine did. Its file is written last, beside the captures.
type engineRecord struct {
	Engine string
	Runs   []recordedRun
	// Goodput has the limits of the sweeps, which scaled the trace of the first light run.
	Goodput []string
	// MaxScales has each sweep's answer, or 0 if it found none in time.
	MaxScales []float64

	dir string
}

// A recordedRun is one replay of a load. Its capture is the folder of that Name.
type recordedRun struct {
	Name, Kind string
	// Share is the offered load as a share of the capacity.
	Share float64
	// Planted has the trace's ids of the long prompts.
	Planted []string `json:",omitempty"`
	// Histograms is nil where the replies have the engine's times.
	Histograms *engineSeconds `json:",omitempty"`
}

// engineSeconds are summed over requests, by the engine's own clock.
type engineSeconds struct{ Queue, Prefill float64 }

const recordingFile = "recording.json"

// predict checks plan, and the split of report --slowest, against real engines with
// 8 slots and 256 tokens a step. It takes about 16 minutes, and an idle machine.
//
// A burst gives an engine's capacity. Then three loads of Poisson arrivals take turns: a
// light one at 50%, a heavy one at 80%, and another mix at 70% of its own capacity, with
// prompts twice as long and replies half as long. plan fits only the light runs, in
// copies without the engine's own times, and predicts each other run from its arrivals
// and lengths. The most load is the highest scale of a light trace at which 90% of the
// requests meet limits on TTFT and TPOT.
//
// Prompts of seven times the mean length are planted in further runs, and every stream
// that ran from such a prompt's arrival to its first token should name it. Queue times
// are held against llama.cpp's timings for each request, and against vLLM's /metrics
// for each run's mean.
func (r *rig) predict() error {
	var recordings []*engineRecord
	for _, engine := range realEngines {
		rec, err := r.recordingOf(engine, filepath.Join(cmp.Or(*keptRecordings, r.path("recordings")), engine.name))
		if err != nil {
			return fmt.Errorf("%s: %w", engine.name, err)
		}
		recordings = append(recordings, rec)
	}
	return r.judge(recordings)
}

// recordingOf reads the recording in dir, or makes it.
func (r *rig) recordingOf(engine realEngine, dir string) (*engineRecord, error) {
	rec, file := &engineRecord{Engine: engine.name, dir: dir}, filepath.Join(dir, recordingFile)
	data, err := os.ReadFile(file)
	if err == nil {
		log.Printf("%s: taking the recording in %s", engine.name, dir)
		return rec, json.Unmarshal(data, rec)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		return nil, fmt.Errorf("%s holds a recording that was cut short; remove it", dir)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	err = testenv.With(func(t testenv.T) error {
		log.Printf("%s: starting", engine.name)
		return (&recorder{rig: r, engineRecord: rec, real: engine, url: engine.start(t)}).record()
	})
	if err != nil {
		return nil, err
	}
	if data, err = json.MarshalIndent(rec, "", "  "); err != nil {
		return nil, err
	}
	return rec, os.WriteFile(file, data, 0o644)
}
