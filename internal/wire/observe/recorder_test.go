package observe

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// bench runs a recorder on a fake clock, so that a test can let it catch up, and
// checks its bound against the Go heap and not only its own account.
type bench struct {
	*Recorder
	t      *testing.T
	before int64
	mu     sync.Mutex
	got    []*capture.Exchange
}

func withBench(t *testing.T, buffer int64, test func(b *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, before: heap()}
		b.Recorder = NewRecorder(Options{Buffer: buffer, Sink: func(x *capture.Exchange) {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.got = append(b.got, x)
		}})
		defer b.Close()
		test(b)
	})
}

func heap() int64 {
	runtime.GC()
	runtime.GC() // a pool lets go in two steps
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func (b *bench) catchUp() {
	time.Sleep(2 * batchDelay)
	synctest.Wait()
}

// checkBound allows a MiB for the test's own buffers.
func (b *bench) checkBound() {
	b.t.Helper()
	if grown := heap() - b.before; grown > b.options.Buffer+1<<20 || b.Held() > b.options.Buffer {
		b.t.Fatalf("the heap grew by %d bytes and %d are accounted for, of a buffer of %d", grown, b.Held(), b.options.Buffer)
	}
}

func (b *bench) end(taps ...*Tap) []*capture.Exchange {
	b.t.Helper()
	for _, tap := range taps {
		tap.End(at(time.Hour), Complete, "")
	}
	b.catchUp()
	if len(b.got) != len(taps) || b.Held() != 0 {
		b.t.Fatalf("%d of %d exchanges came, and %d bytes are still held", len(b.got), len(taps), b.Held())
	}
	slices.SortFunc(b.got, func(x, y *capture.Exchange) int { return int(x.Number) - int(y.Number) })
	return b.got
}

// stream opens streams and sends each so many tokens and a finish.
func (b *bench) stream(streams, tokens int, request string) []*Tap {
	taps := make([]*Tap, streams)
	for i := range taps {
		taps[i] = script{body: request}.begin(b.Recorder)
	}
	for i := range tokens + 1 {
		frame := []byte(token(i))
		if i == tokens {
			frame = []byte(finish(0))
		}
		for j, tap := range taps {
			tap.Body(at(time.Duration(i+1)*20*ms), true, frame)
			if (i*streams+j)%1000 == 0 {
				b.catchUp()
			}
		}
	}
	b.catchUp()
	b.checkBound()
	return taps
}

func TestLongStreamsAreHeldCompressed(t *testing.T) {
	// 9 MB of replies pass through a buffer of 4 MiB.
	const streams, tokens = 25, 1600
	withBench(t, 4<<20, func(b *bench) {
		got := b.end(b.stream(streams, tokens, question)...)
		var want bytes.Buffer
		for i := range tokens {
			want.WriteString(token(i))
		}
		want.WriteString(finish(0))
		for _, x := range got {
			if x.Lost != (capture.Lost{}) || !bytes.Equal(x.Reply.Body, want.Bytes()) || x.Reply.Events[tokens-1].At != tokens*20*ms {
				t.Fatalf("lost %+v, kept %d of %d bytes", x.Lost, len(x.Reply.Body), want.Len())
			}
		}
	})
}

func TestTenThousandStreams(t *testing.T) {
	withBench(t, defaultBuffer, func(b *bench) {
		for _, x := range b.end(b.stream(10_000, 20, question)...) {
			if x.Lost != (capture.Lost{}) || x.Outcome != capture.OK || len(x.Reply.Events) != 20 {
				t.Fatalf("lost %+v, %s, %d events", x.Lost, x.Outcome, len(x.Reply.Events))
			}
		}
	})
}

func TestWhatIsShedFirst(t *testing.T) {
	const streams = 20
	request := strings.Replace(question, "three", strings.Repeat("x", 20<<10), 1)
	for _, c := range []struct {
		tokens int
		want   capture.Lost // by any stream
	}{
		{20, capture.Lost{}},
		{900, capture.Lost{ReplyBody: true}},
		{2400, capture.Lost{ReplyBody: true, RequestBody: true}},
		{6400, capture.Lost{ReplyBody: true, RequestBody: true, Times: true}},
	} {
		withBench(t, 1400<<10, func(b *bench) {
			var lost capture.Lost
			for _, x := range b.end(b.stream(streams, c.tokens, request)...) {
				lost.ReplyBody = lost.ReplyBody || x.Lost.ReplyBody
				lost.RequestBody = lost.RequestBody || x.Lost.RequestBody
				lost.Times = lost.Times || x.Lost.Times
				if x.Outcome != capture.OK || x.Usage.Output != estimated(c.tokens) || x.Reply.Finish != time.Duration(c.tokens+1)*20*ms {
					t.Errorf("%d tokens: %s, %+v, finish %v", c.tokens, x.Outcome, x.Usage, x.Reply.Finish)
				}
				if x.Lost.ReplyBody != (x.Reply.Body == nil) || x.Lost.RequestBody != (x.Request.Body == nil) || x.Lost.Times != (len(x.Reply.Events) < c.tokens) {
					t.Errorf("%d tokens: %+v is not what was lost", c.tokens, x.Lost)
				}
			}
			if lost != c.want {
				t.Errorf("%d tokens: lost %+v, want %+v", c.tokens, lost, c.want)
			}
		})
	}
}

func TestManyLargeUploads(t *testing.T) {
	const uploads, size, piece = 100, 25 << 20, 256 << 10
	for _, header := range []string{fmt.Sprintf("Content-Length: %d\r\n", size), "Transfer-Encoding: chunked\r\n"} {
		withBench(t, defaultBuffer, func(b *bench) {
			taps := make([]*Tap, uploads)
			for i := range taps {
				taps[i] = b.Begin(Request{Method: "POST", Target: "/upload", Header: []byte(header)})
			}
			data := make([]byte, piece)
			for i := range size / piece {
				for _, tap := range taps {
					tap.RequestBody(data)
				}
				if i%25 == 0 {
					b.checkBound()
				}
			}
			for _, tap := range taps {
				tap.RequestDone()
			}
			kept := 0
			for _, x := range b.end(taps...) {
				if x.Request.Size != size || len(x.Request.Body) != size && (x.Request.Body != nil || !x.Lost.RequestBody) {
					t.Fatalf("size %d, kept %d, lost %+v", x.Request.Size, len(x.Request.Body), x.Lost)
				}
				kept += len(x.Request.Body) / size
			}
			if kept < 2 {
				t.Errorf("%q: only %d uploads were kept", header, kept)
			}
		})
	}
}

func TestRepliesWithoutEnd(t *testing.T) {
	const buffer = 2 << 20
	x64K := strings.Repeat("x", 64<<10)
	for name, c := range map[string]struct {
		header, first, piece string
		want                 capture.Lost
	}{
		"frames":   {sse, "", strings.Repeat(text("a"), 1000), capture.Lost{ReplyBody: true, Times: true}},
		"a frame":  {sse, "data: ", x64K, capture.Lost{ReplyBody: true, Times: true}},
		"an event": {sse, "", "data: " + x64K + "\n", capture.Lost{ReplyBody: true, Times: true}},
		"a body":   {jsonType, `{"a":"`, x64K, capture.Lost{ReplyBody: true, Times: true}},
	} {
		withBench(t, buffer, func(b *bench) {
			tap := script{header: c.header, request: Request{Done: func(*capture.Exchange, dialect.Reply) {}}}.begin(b.Recorder)
			bystander := script{body: question}.begin(b.Recorder)
			tap.Body(at(2*ms), true, []byte(c.first))
			const pieces = 150
			for i := range pieces {
				tap.Body(at(time.Duration(i+3)*ms), true, []byte(c.piece))
				b.catchUp()
			}
			bystander.Body(at(2*ms), true, []byte(text("a")+done))
			b.checkBound()
			got := b.end(tap, bystander)
			if x := got[0]; x.Lost != c.want || x.Reply.Size != int64(len(c.first)+pieces*len(c.piece)) {
				t.Errorf("%s: lost %+v, size %d", name, x.Lost, x.Reply.Size)
			}
			if got[1].Lost != (capture.Lost{}) {
				t.Errorf("%s: another exchange lost %+v", name, got[1].Lost)
			}
		})
	}
}

func TestAFloodCostsOnlyItsOwnReply(t *testing.T) {
	const buffer = 1 << 20
	request := strings.Replace(question, "three", strings.Repeat("x", 2*pageSize), 1)
	x := script{options: Options{Buffer: buffer}, body: request, reads: paced(strings.Repeat(text("a"), buffer/50))}.run(t)
	if want := (capture.Lost{ReplyBody: true, Times: true}); x.Lost != want || x.Model != "m" {
		t.Errorf("lost %+v, and the model is %q", x.Lost, x.Model)
	}
}

func TestGzipBomb(t *testing.T) {
	// 4 GiB in all, of which only the first few MiB may be unzipped.
	member := zipped(strings.Repeat("x", 4<<20))[0]
	bomb := strings.Repeat(member, 1<<10)
	for _, header := range []string{sse, jsonType} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		x := script{
			request: Request{Header: []byte("Content-Encoding: gzip\r\n")}, body: bomb, options: Options{Buffer: 32 << 20},
			header: header + "Content-Encoding: gzip\r\n", reads: paced(bomb),
		}.run(t)
		runtime.ReadMemStats(&after)
		if x.Outcome != capture.Truncated || !x.Lost.ReplyBody || !x.Lost.Times || x.Usage != (capture.Usage{}) || x.Reply.Size != int64(len(bomb)) {
			t.Errorf("%s, lost %+v, %+v, size %d", x.Outcome, x.Lost, x.Usage, x.Reply.Size)
		}
		if total := after.TotalAlloc - before.TotalAlloc; total > 200<<20 {
			t.Errorf("allocated %d MiB", total>>20)
		}
	}
}

func TestStalledSink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const buffer, sent = 4 << 20, 3000
		release := make(chan struct{})
		var mu sync.Mutex
		recorded, unmarked := 0, 0
		r := NewRecorder(Options{Buffer: buffer, Sink: func(x *capture.Exchange) {
			if x.Origin == nil {
				<-release
			}
			mu.Lock()
			defer mu.Unlock()
			if recorded++; len(x.Reply.Events) == 0 && !x.Lost.Times {
				unmarked++
			}
		}})
		s := script{body: question, reads: paced(text("a"), done)}
		for range sent {
			s.play(r)
		}
		synctest.Wait()
		if r.Held() > buffer || r.Dropped() == 0 {
			t.Errorf("%d bytes held, %d dropped", r.Held(), r.Dropped())
		}

		called := false
		s.request = Request{Origin: &capture.Origin{}, Done: func(*capture.Exchange, dialect.Reply) { called = true }}
		s.play(r)
		synctest.Wait()
		if !called {
			t.Error("Done waited for other exchanges")
		}
		close(release)
		r.Close()
		if recorded+int(r.Dropped()) != sent+1 || unmarked > 0 || r.Held() != 0 {
			t.Errorf("%d recorded, %d dropped, %d lost times unmarked, %d bytes held", recorded, r.Dropped(), unmarked, r.Held())
		}
	})
}

func TestTapsFromManyGoroutines(t *testing.T) {
	const streams, tokens = 50, 100
	texts := make(chan string, streams)
	r := NewRecorder(Options{})
	var wg sync.WaitGroup
	for range streams {
		tap := script{request: Request{Done: func(_ *capture.Exchange, reply dialect.Reply) { texts <- reply.Text }}}.begin(r)
		wg.Go(func() {
			for range tokens {
				tap.RequestBody([]byte("late"))
				tap.HeldBack()
				runtime.Gosched()
			}
		})
		wg.Go(func() {
			for i := range tokens {
				tap.Body(at(time.Duration(i)*ms), false, []byte(text("ab")))
				runtime.Gosched()
			}
			tap.End(at(time.Second), Complete, "")
			tap.End(at(time.Second), Broken, "")
		})
	}
	wg.Wait()
	r.Close()
	if len(texts) != streams || r.Held() != 0 {
		t.Fatalf("%d calls of Done, %d bytes held", len(texts), r.Held())
	}
	for range streams {
		if got := <-texts; got != strings.Repeat("ab", tokens) {
			t.Fatalf("got the text %q", got)
		}
	}
}
