package socket

import (
	"errors"
	"io"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func newLoop(t testing.TB, pause time.Duration) *Loop {
	l, err := NewLoop(pause)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return l
}

func TestLoopHandsAStreamBackWithNothingLost(t *testing.T) {
	l := newLoop(t, 0)
	c, peer := kind{}.connect(t)
	got := ""
	for range 3 {
		peer.Send("a")
		err := l.Serve(c, func(p []byte, _ Stamp) bool {
			got += string(p)
			_, _ = io.WriteString(peer, "b")
			return false
		})
		if err != nil {
			t.Fatal(err)
		}
		b, err := c.Read()
		if err != nil {
			t.Fatal(err)
		}
		got += string(b.Bytes)
		b.Release()
	}
	if got != "ababab" {
		t.Errorf("got %q", got)
	}
}

// An edge-triggered reader that stops at a short read hangs in these cases.
func TestLoopSeesTheEndThatCameWithTheLastBytes(t *testing.T) {
	for want, end := range map[error]func(*sockettest.Peer){
		io.EOF:          func(p *sockettest.Peer) { p.Close() },
		unix.ECONNRESET: (*sockettest.Peer).Reset,
	} {
		l := newLoop(t, 0)
		c, peer := kind{}.connect(t)
		peer.Send("last")
		end(peer)
		sockettest.Eventually(t, "the end arrives", c.HungUp)
		got := ""
		err := l.Serve(c, func(p []byte, _ Stamp) bool { got += string(p); return true })
		if got != "last" || !errors.Is(err, want) {
			t.Errorf("got %q and %v, want %v", got, err, want)
		}
	}
}

func TestShutdownEndsOneStreamOfAPausingLoop(t *testing.T) {
	l := newLoop(t, time.Millisecond)
	const streams = 40
	conns, peers := make([]*Conn, streams), make([]*sockettest.Peer, streams)
	reads, ended := make(chan int, streams), make(chan int)
	for i := range conns {
		conns[i], peers[i] = kind{}.connect(t)
		go func() {
			_ = l.Serve(conns[i], func([]byte, Stamp) bool { reads <- i; return true })
			ended <- i
		}()
	}
	for i := range conns {
		for j := i; j < min(i+4, streams); j++ {
			peers[j].Send("x")
			if got := <-reads; got != j {
				t.Fatalf("stream %d got the bytes of %d", got, j)
			}
		}
		conns[i].Shutdown()
		if got := <-ended; got != i {
			t.Fatalf("stream %d ended, not %d", got, i)
		}
	}
}

// BenchmarkChunk passes one chunk at a time from the writing peer to a reader.
func BenchmarkChunk(b *testing.B) {
	for name, read := range map[string]func(*Conn, func([]byte, Stamp) bool){
		"loop": func(c *Conn, take func([]byte, Stamp) bool) { _ = newLoop(b, 0).Serve(c, take) },
		"goroutine": func(c *Conn, take func([]byte, Stamp) bool) {
			for more := true; more; {
				buffer, err := c.Read()
				if more = err == nil; more {
					more = take(buffer.Bytes, buffer.At)
					buffer.Release()
				}
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			c, peer := kind{}.connect(b)
			chunk, left := make([]byte, 200), b.N
			b.ReportAllocs()
			b.ResetTimer()
			_, _ = peer.Write(chunk)
			read(c, func([]byte, Stamp) bool {
				left--
				_, err := peer.Write(chunk)
				return err == nil && left > 0
			})
		})
	}
}

func TestArrival(t *testing.T) {
	now := time.Now()
	previous := now.Add(-time.Second)
	for name, c := range map[string]struct {
		wall int64
		want Stamp
	}{
		"stamped":            {now.UnixNano() - 5000, Stamp{now.Add(-5000), true}},
		"no stamp":           {0, Stamp{now, false}},
		"clock set back":     {now.Add(time.Hour).UnixNano(), Stamp{now, false}},
		"clock set ahead":    {now.Add(-time.Hour).UnixNano(), Stamp{now, false}},
		"as old as the last": {previous.UnixNano() - 10, Stamp{previous.Add(1), true}},
	} {
		if got := arrival(now, c.wall, previous); !got.Equal(c.want.Time) || got.Kernel != c.want.Kernel {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
