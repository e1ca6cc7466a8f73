package observe

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// fakeDisk is a file in memory. before, if not nil, runs ahead of each read and write.
type fakeDisk struct {
	before  func(write bool) error
	mu      sync.Mutex
	data    []byte
	written int
}

func (d *fakeDisk) open() (spool.Disk, error) { return d, nil }
func (d *fakeDisk) Close() error              { return nil }

func (d *fakeDisk) access(write bool, do func() int) (int, error) {
	if d.before != nil {
		if err := d.before(write); err != nil {
			return 0, err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return do(), nil
}

func (d *fakeDisk) ReadAt(p []byte, at int64) (int, error) {
	return d.access(false, func() int { return copy(p, d.data[at:]) })
}

func (d *fakeDisk) WriteAt(p []byte, at int64) (int, error) {
	return d.access(true, func() int {
		d.data = append(d.data, make([]byte, max(0, int(at)+len(p)-len(d.data)))...)
		d.written += len(p)
		return copy(d.data[at:], p)
	})
}

func (d *fakeDisk) Truncate(size int64) error {
	_, err := d.access(true, func() int { d.data = d.data[:size]; return 0 })
	return err
}

// record returns, in order, the exchanges that play begins and ends.
func record(t *testing.T, o Options, play func(r *Recorder)) (got []*capture.Exchange) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		o.Sink = func(x *capture.Exchange) {
			mu.Lock()
			defer mu.Unlock()
			got = append(got, x)
		}
		r := NewRecorder(o)
		play(r)
		if r.Close(); r.Held() != 0 {
			t.Errorf("%d bytes are still held", r.Held())
		}
	})
	slices.SortFunc(got, func(x, y *capture.Exchange) int { return int(x.Number) - int(y.Number) })
	return got
}

func settle() {
	time.Sleep(2 * batchDelay)
	synctest.Wait()
}

func longQuestion(i, size int) string {
	return strings.Replace(question, "three", strings.Repeat(fmt.Sprintf("secret%03d ", i), size/10), 1)
}

// agents plays 4 MB of requests and 4 MB of replies, all open at once and ending together.
func agents(whileOpen func()) func(r *Recorder) {
	return func(r *Recorder) {
		taps := make([]*Tap, 20)
		for i := range taps {
			taps[i] = script{body: longQuestion(i, 200_000)}.begin(r)
			settle()
		}
		for i := range 1000 {
			for _, tap := range taps {
				tap.Body(at(time.Duration(i+1)*20*ms), true, []byte(token(i)))
			}
			if i%20 == 0 {
				settle()
			}
		}
		whileOpen()
		for _, tap := range taps {
			tap.Body(at(time.Minute), true, []byte(finish(0)+done))
			tap.End(at(time.Minute), Complete, "")
		}
	}
}

func TestSpillingChangesNothing(t *testing.T) {
	for _, key := range [][]byte{nil, []byte("key")} {
		want := record(t, Options{ShapeKey: key}, agents(func() {}))
		disk := new(fakeDisk)
		got := record(t, Options{ShapeKey: key, Buffer: 1 << 20, Spill: disk.open}, agents(func() {
			disk.mu.Lock()
			defer disk.mu.Unlock()
			if len(disk.data) < 1<<20 || bytes.Contains(disk.data, []byte("secret")) {
				t.Errorf("the file has %d bytes, or is readable", len(disk.data))
			}
		}))
		for i, x := range got {
			a, _ := json.Marshal(x)
			b, _ := json.Marshal(want[i])
			if x.Lost != (capture.Lost{}) || !bytes.Equal(a, b) {
				t.Fatalf("key %q: exchange %d lost %+v, or differs", key, i, x.Lost)
			}
		}
		if len(got) != 20 || len(disk.data) > 0 {
			t.Errorf("%d exchanges, and %d bytes left in the file", len(got), len(disk.data))
		}
	}
}

// The file is encrypted, so this reads it back as the recorder would.
func TestShapeModeSpillsNoContent(t *testing.T) {
	record(t, Options{ShapeKey: []byte("key"), Buffer: 1 << 20, Spill: new(fakeDisk).open}, func(r *Recorder) {
		var taps []*Tap
		for i := range 12 {
			tap := script{body: longQuestion(i, []int{50_000, 200_000}[i%2])}.begin(r)
			for j := range 600 {
				tap.Body(at(time.Duration(j)*ms), true, []byte(text("secret")))
			}
			taps = append(taps, tap)
			settle()
		}
		extents := 0
		for _, tap := range taps {
			tap.mu.Lock()
			parcels := tap.parked.all()
			for _, p := range append(parcels[:], &tap.upload.parcel) {
				for _, e := range p.extents {
					data := make([]byte, e.Size)
					if err := r.overflow.Read(data, e); err != nil || bytes.Contains(data, []byte("secret")) {
						t.Errorf("content was written, or: %v", err)
					}
					extents++
				}
			}
			tap.mu.Unlock()
			tap.End(at(time.Minute), Complete, "")
		}
		if extents == 0 {
			t.Error("nothing was spilled")
		}
	})
}

func TestABadDiskCostsOnlyBodies(t *testing.T) {
	for _, fault := range []string{"full", "unreadable", "hung", "hung reads"} {
		var release chan struct{}
		disk := &fakeDisk{before: func(write bool) error {
			switch {
			case fault == "full" && write, fault == "unreadable" && !write:
				return errors.New(fault)
			case fault == "hung", fault == "hung reads" && !write:
				<-release
			}
			return nil
		}}
		var failures atomic.Int64
		o := Options{Buffer: 2 << 20, Spill: disk.open, SlowUploads: true, SpillFailed: func(error) { failures.Add(1) }}
		got := record(t, o, func(r *Recorder) {
			release = make(chan struct{})
			defer close(release)
			began := time.Now()
			agents(func() {})(r)
			if slowed := time.Since(began) - 70*2*batchDelay; slowed > maxSilence+ms {
				t.Errorf("%s: clients waited for %v", fault, slowed)
			}
			r.Close()
		})
		lost := 0
		for i, x := range got {
			if x.Lost.RequestBody {
				lost++
			}
			if x.Outcome != capture.OK || x.Lost.RequestBody != (string(x.Request.Body) != longQuestion(i, 200_000)) ||
				x.Lost.ReplyBody != (int64(len(x.Reply.Body)) != x.Reply.Size) || x.Lost.Times != (len(x.Reply.Events) != 1000) {
				t.Errorf("%s: %s, and %+v is not what was lost", fault, x.Outcome, x.Lost)
			}
		}
		if len(got) != 20 || lost == 0 || failures.Load() == 0 {
			t.Errorf("%s: %d exchanges, %d without a body, %d failures", fault, len(got), lost, failures.Load())
		}
	}
}

func TestABurstWaitsForAHealthyDisk(t *testing.T) {
	disk := &fakeDisk{before: func(bool) error { time.Sleep(ms); return nil }}
	for _, x := range record(t, Options{Buffer: 2 << 20, Spill: disk.open, SlowUploads: true}, func(r *Recorder) {
		var taps []*Tap
		for i := range 40 {
			taps = append(taps, script{body: longQuestion(i, 200_000)}.begin(r))
		}
		for _, tap := range taps {
			tap.End(at(time.Minute), Complete, "")
		}
	}) {
		if x.Lost.RequestBody {
			t.Fatalf("request %d was lost", x.Number)
		}
	}
}

func TestASlowDiskCostsBodiesAndNotTheClientsTime(t *testing.T) {
	disk := &fakeDisk{before: func(bool) error { time.Sleep(100 * ms); return nil }}
	record(t, Options{Buffer: 2 << 20, Spill: disk.open, SlowUploads: true}, func(r *Recorder) {
		began := time.Now()
		var taps []*Tap
		for i := range 100 {
			taps = append(taps, script{body: longQuestion(i, 200_000)}.begin(r))
		}
		if slowed := time.Since(began); slowed > 4100*ms {
			t.Errorf("clients waited for %v", slowed)
		}
		for _, tap := range taps {
			tap.End(at(time.Minute), Complete, "")
		}
	})
}

func TestAHugeRequestHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		var recorded atomic.Int64
		r := NewRecorder(Options{ShapeKey: []byte("key"), Sink: func(*capture.Exchange) { recorded.Add(1) }, CountTokens: func(text string) int {
			if strings.Contains(text, "slow") {
				<-release
			}
			return 1
		}})
		script{body: strings.Replace(question, "three", "slow", 1) + strings.Repeat(" ", hugeSize)}.play(r)
		for i := range 20 {
			script{body: longQuestion(i, i*10_000), reads: paced(text("a"), done)}.play(r)
		}
		if settle(); recorded.Load() != 20 {
			t.Errorf("%d of the 20 were recorded", recorded.Load())
		}
		close(release)
		r.Close()
	})
}

func TestABacklogIsHandedOnAtTheSinksPace(t *testing.T) {
	drains := 0
	record(t, Options{Buffer: 1 << 20, Spill: new(fakeDisk).open, Drain: func() { drains++ }}, agents(func() {}))
	if drains != 20 {
		t.Errorf("%d drains for 20 exchanges that each fill an eighth of the buffer", drains)
	}
}

func TestTheShapeOfARecordingThatIsNotHeld(t *testing.T) {
	const size, contentType = 9_600_000, "multipart/form-data; boundary=b"
	wav := []byte("RIFF....WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data")
	wav = append(binary.LittleEndian.AppendUint32(wav, size), make([]byte, size)...)
	_, _ = rand.NewChaCha8([32]byte{}).Read(wav[44:])
	body := slices.Concat([]byte("--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\"\r\n\r\n"), wav,
		[]byte("\r\n--b\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nm\r\n--b--\r\n"))
	key := []byte("key")
	want, err := shape.NewTaker(key, nil).Take(shape.Source{Request: content.Open(dialect.Transcription, []capture.Header{{Name: "Content-Type", Value: contentType}}, body)})
	if err != nil {
		t.Fatal(err)
	}
	wantJSON, _ := json.Marshal(want)
	for _, framing := range []string{fmt.Sprintf("Content-Length: %d", len(body)), "Transfer-Encoding: chunked"} {
		for _, x := range record(t, Options{ShapeKey: key, Buffer: 24 << 20, Spill: new(fakeDisk).open}, func(r *Recorder) {
			taps := make([]*Tap, 3)
			for i := range taps {
				taps[i] = r.Begin(Request{Method: "POST", Target: "/v1/audio/transcriptions", Header: []byte("Content-Type: " + contentType + "\r\n" + framing + "\r\n")})
			}
			for piece := range slices.Chunk(body, 50_000) {
				for _, tap := range taps {
					tap.RequestBody(piece)
				}
			}
			for _, tap := range taps {
				tap.RequestDone()
				tap.End(at(time.Minute), Complete, "")
			}
		}) {
			if diff := cmp.Diff(string(wantJSON), string(x.Request.Shape)); diff != "" || x.Lost.RequestBody || x.Speech.Duration != 5*time.Minute {
				t.Errorf("%s: lost %+v, %+v, %s", framing, x.Lost, x.Speech, diff)
			}
		}
	}
}
