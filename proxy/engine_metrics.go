package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/engine"
)

const (
	engineMetricsTimeout = 5 * time.Second
	// An engine that fails to give its metrics is asked less and less often, down to this.
	slowestSampling = 8 * time.Second

	// A proxy runs for months, and readers load all its samples. So after the first
	// minutes it stores only the peaks of each period.
	everyReadingFor = 5 * time.Minute
	samplePeriod    = 10 * time.Second
	// samplesHeld is how many stay in memory, in case the disk has not taken them.
	samplesHeld = 1024
)

// startEngineMetrics reads the engine's metrics on a goroutine and a connection of
// their own, so that an engine which hangs on them holds up no client.
func (p *Proxy) startEngineMetrics() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var sampling sync.WaitGroup
	sampling.Go(func() {
		samples := samplePeaks{began: time.Now(), store: func(sample capture.EngineSample) {
			p.recording.writer.Update(func(run *capture.Run) { addSample(run, sample) })
		}}
		defer samples.flush()
		every, failing := engine.SampleEvery, false
		engine.Sample(ctx, samples.began, p.engineReader(), func(reading capture.EngineSample, err error) time.Duration {
			switch samples.add(reading); {
			case err != nil && !failing:
				p.faults.Warn().Err(err).Msg("cannot read the engine's metrics; trying again")
			case err == nil && failing:
				p.faults.Info().Msg("the engine's metrics can be read now")
			}
			if every = min(2*every, slowestSampling); err == nil {
				every = engine.SampleEvery
			}
			failing = err != nil
			return every
		})
	})
	return func() {
		cancel()
		sampling.Wait()
	}
}

// engineReader looks for the metrics until it finds them, since a sidecar starts
// before its engine. A reading that failed has no values.
func (p *Proxy) engineReader() func(context.Context) (capture.EngineSample, error) {
	var meter *engine.Meter
	return func(ctx context.Context) (reading capture.EngineSample, err error) {
		defer func() {
			if bug := recover(); bug != nil {
				err = fmt.Errorf("a bug in tokentape, please report it: %v", bug)
			}
			if err != nil {
				meter = nil
			}
			// The usual remedy names flags of replay.
			if answer, ok := errors.AsType[*engine.StatusError](err); ok && (answer.Status == http.StatusUnauthorized || answer.Status == http.StatusForbidden) {
				err = fmt.Errorf("%s answered %d, and the proxy has no key of its own", answer.Route, answer.Status)
			}
		}()
		if meter == nil {
			client, err := engine.New(p.pool.URL(), nil, p.pool.TLSConfig())
			if err != nil {
				return reading, err
			}
			if meter, err = client.Within(engineMetricsTimeout).Meter(ctx); err != nil {
				return reading, err
			}
		}
		return meter.Read(ctx)
	}
}

func addSample(run *capture.Run, sample capture.EngineSample) {
	if len(run.Engine) == samplesHeld {
		run.Engine = slices.Delete(run.Engine, 0, samplesHeld/2)
	}
	run.Engine = append(run.Engine, sample)
}

// samplePeaks turns readings into the samples that are stored: one for each period,
// and of a stretch in which the engine is idle or unread only the first and the last.
type samplePeaks struct {
	began time.Time
	store func(capture.EngineSample)

	// peak covers the readings since opened, which is zero if there are none.
	peak   capture.EngineSample
	opened time.Time
	// hits counts the readings that have a share of cache hits, of which peak has the mean.
	hits float64
	// last is the sample before, and withheld says that it was not stored.
	last     capture.EngineSample
	withheld bool
}

func (s *samplePeaks) add(reading capture.EngineSample) {
	peak := &s.peak
	if s.opened.IsZero() {
		s.opened, s.hits, *peak = reading.At, 0, capture.EngineSample{At: reading.At}
	}
	if longest := larger(peak.Waiting, reading.Waiting); longest != peak.Waiting {
		peak.At, peak.Waiting = reading.At, longest
	}
	peak.Running, peak.KVUse = larger(peak.Running, reading.Running), larger(peak.KVUse, reading.KVUse)
	if reading.CacheHits != nil {
		peak.CacheHits = new((orZero(peak.CacheHits)*s.hits + *reading.CacheHits) / (s.hits + 1))
		s.hits++
	}
	// Readings come a little early or late, so the last of a period is known by a margin.
	if reading.At.Sub(s.began) < everyReadingFor || reading.At.Sub(s.opened) > samplePeriod-engine.SampleEvery*3/2 {
		s.flush()
	}
}

// flush ends the period.
func (s *samplePeaks) flush() {
	if s.opened.IsZero() {
		return
	}
	state := stateOf(s.peak)
	repeats := state != engineBusy && !s.last.At.IsZero() && state == stateOf(s.last)
	if !repeats {
		if s.withheld {
			s.store(s.last)
		}
		s.store(s.peak)
	}
	s.last, s.withheld, s.opened = s.peak, repeats, time.Time{}
}

type engineState int

const (
	engineUnread engineState = iota
	engineIdle
	engineBusy
)

func stateOf(s capture.EngineSample) engineState {
	switch {
	case s == capture.EngineSample{At: s.At}:
		return engineUnread
	case orZero(s.Waiting) == 0 && orZero(s.Running) == 0 && s.CacheHits == nil:
		return engineIdle
	}
	return engineBusy
}

func larger(a, b *float64) *float64 {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}

func orZero(v *float64) float64 {
	if v == nil {
		return 0
	}
	return *v
}
