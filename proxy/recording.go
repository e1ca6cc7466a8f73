package proxy

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/wire/observe"
)

// recording takes exchanges from the relays to the disk, and never blocks a relay.
type recording struct {
	recorder *observe.Recorder
	writer   *capture.Writer
	sampler  *sampler
	log      zerolog.Logger

	warnOfLoss, warnOfDrop, warnOfPanic, warnOfSpill, warnOfWebSocket sync.Once

	webSockets atomic.Int64
}

// startRecording gives every exchange to count, and the sampled ones to the capture.
func startRecording(o Options, rules *identity.Rules, count func(*capture.Exchange)) (*recording, error) {
	s := settings.Settings{Record: "full", TextLabels: strings.Join(rules.TextLabels(), ",")}
	var shapeKey []byte
	if len(o.ShapeKey) > 0 {
		shapeKey, s.Record = o.ShapeKey, "shape"
	}
	if o.Sample < 1 {
		s.Sample = o.Sample
	}
	// Half of the buffer is for open exchanges, half for those that wait for the disk.
	half := (o.Buffer + 1) / 2
	writer, err := capture.Create(o.Capture, capture.Run{Kind: capture.ProxyRun, Settings: s.Map()}, capture.WriterOptions{
		Buffer: half, MaxSize: o.MaxSize, MaxAge: o.MaxAge, SealEvery: o.SealEvery,
		Shipper: o.Shipper, KeepTrying: true, Log: o.Log,
	})
	if err != nil {
		return nil, err
	}
	r := &recording{writer: writer, sampler: newSampler(o.Sample), log: o.Log}
	r.recorder = observe.NewRecorder(observe.Options{
		Buffer: half, ShapeKey: shapeKey, KeepCredentials: o.KeepCredentials, Identity: rules,
		Finished: count, Filter: r.sampler.keeps, Sink: r.store, Panicked: r.panicked,
		Spill: spool.In(o.Capture), SpillFailed: r.spillFailed, SlowUploads: true, Drain: r.drain,
	})
	return r, nil
}

func (r *recording) begin(req observe.Request) *observe.Tap {
	tap := r.recorder.Begin(req)
	if tap == nil {
		r.drop()
		r.warnOfDrop.Do(func() {
			r.log.Warn().Msg("decoding has fallen behind the traffic: exchanges are served but not recorded; the metrics count them")
		})
	}
	return tap
}

// drop counts an exchange that never reached store, if it would have been stored.
func (r *recording) drop() {
	if r.sampler.draw() {
		r.writer.Update(func(run *capture.Run) { run.Dropped++ })
	}
}

// countWebSocket counts a connection whose traffic the capture lacks.
func (r *recording) countWebSocket() {
	r.webSockets.Add(1)
	r.writer.Update(func(run *capture.Run) { run.WebSockets++ })
	r.warnOfWebSocket.Do(func() {
		r.log.Warn().Msg("a WebSocket is relayed but not recorded; with --websocket refuse, clients such as Codex use HTTP instead")
	})
}

func (r *recording) panicked(err error) {
	r.drop()
	r.warnOfPanic.Do(func() {
		r.log.Error().Err(err).Msg("a bug in tokentape kept an exchange from being recorded: please report it; the metrics count further ones")
	})
}

func (r *recording) spillFailed(err error) {
	r.warnOfSpill.Do(func() {
		r.log.Warn().Err(err).Msg("cannot use a temporary file in the capture's folder: bodies that do not fit in the buffer are lost; the metrics count them")
	})
}

// drain keeps a backlog of large exchanges from overflowing the writer's queue.
// A disk that fails is not waited for: the writer sheds, and logs why.
func (r *recording) drain() {
	if !r.writer.Stats().Failing {
		_ = r.writer.Flush()
	}
}

func (r *recording) store(x *capture.Exchange) {
	if x.Lost != (capture.Lost{}) && x.Outcome == capture.OK {
		r.warnOfLoss.Do(func() {
			r.log.Warn().Msg("an exchange did not fit in the recording buffer and is kept in part: raise --buffer, of which a request may take three eighths and a reply a quarter; the metrics count further ones")
		})
	}
	r.writer.Write(x)
}

func (r *recording) close() error {
	r.recorder.Close()
	err := r.writer.Close()
	stats := r.writer.Stats()
	r.log.Info().Int64("written", stats.Written).Int64("dropped", stats.Dropped).Int64("websockets", r.webSockets.Load()).Msg("stopped recording")
	return err
}
