package proxy

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

// For a real soak: go test ./proxy -run Soak -v -soak 10m -timeout 0
var soakFor = flag.Duration("soak", 2*time.Second, "how long TestSoak sends traffic")

// A soak request's id decides its body and its reply, so that the engine, the
// client and the reader of the capture can each check every byte.
func soakRequest(id int) string {
	padding := strings.Repeat(fmt.Sprint(id, " "), id%7*id%11*500)
	if id%agentEvery == 0 {
		padding = agentHistory(id)
	}
	return fmt.Sprintf(`{"model":"%d","stream":true,"messages":[{"role":"user","content":"%s"}]}`, id, padding)
}

// agentEvery is how many requests there are for each of an agent's size.
const agentEvery = 13

// agentHistory returns 400 KB and more. An agent's next turn repeats it and adds
// 4 KB, and after four turns another agent, with text of its own, takes over.
func agentHistory(id int) string {
	agent, turn := id/agentEvery/4, id/agentEvery%4
	rng := rand.New(rand.NewPCG(uint64(agent), 0))
	var text []byte
	for len(text) < 400_000+turn*4000 {
		text = append(strconv.AppendUint(text, rng.Uint64N(50_000), 36), ' ')
	}
	return string(text)
}

func soakReply(id int) (frames []string) {
	for i := range id % 23 {
		frames = append(frames, token(fmt.Sprint(id, "/", i)))
	}
	return append(frames, finish)
}

type soak struct {
	t                       *testing.T
	sent, whole, left, lost atomic.Int64
}

func (s *soak) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	id, _ := strconv.Atoi(req.Header.Get("Id"))
	if body, err := io.ReadAll(req.Body); err == nil && string(body) != soakRequest(id) {
		s.t.Errorf("request %d arrived changed", id)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, frame := range soakReply(id) {
		time.Sleep(10 * time.Millisecond)
		if _, err := io.WriteString(w, frame); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
	}
}

// restartEngine serves on addr, dying and coming back, until stop is closed.
func (s *soak) restartEngine(addr string, stop <-chan struct{}) (lives int) {
	for stopped := false; !stopped; time.Sleep(20 * time.Millisecond) {
		l, err := net.Listen("tcp", addr)
		if err != nil {
			continue // some client has the port for a moment
		}
		lives++
		server := &http.Server{Handler: s}
		go func() { _ = server.Serve(l) }()
		select {
		case <-stop:
			stopped = true
		case <-time.After(min(*soakFor/3, 5*time.Second)):
		}
		_, _ = server.Close(), l.Close()
	}
	return lives
}

// converse sends requests on one connection for as long as it lasts.
func (s *soak) converse(addr string, until time.Time) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	for in := bufio.NewReader(conn); time.Now().Before(until); {
		id := int(s.sent.Add(1))
		_ = conn.SetDeadline(time.Now().Add(sockettest.Patience))
		body := soakRequest(id)
		if _, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a\r\nId: %d\r\nContent-Length: %d\r\n\r\n%s", chatPath, id, len(body), body); err != nil {
			return err
		}
		if id%17 == 0 {
			s.left.Add(1)
			return nil
		}
		resp, err := http.ReadResponse(in, nil)
		if err != nil {
			return err
		}
		want, limit := strings.Join(soakReply(id), ""), int64(1<<20)
		if id%5 == 0 {
			limit = rand.Int64N(int64(len(want)))
		}
		got, err := io.ReadAll(io.LimitReader(resp.Body, limit))
		switch {
		case resp.StatusCode == http.StatusBadGateway:
			s.lost.Add(1)
			time.Sleep(10 * time.Millisecond)
		case !strings.HasPrefix(want, string(got)):
			return fmt.Errorf("reply %d arrived changed: %q", id, got)
		case errors.Is(err, io.ErrUnexpectedEOF):
			s.lost.Add(1)
		case int64(len(got)) == limit:
			s.left.Add(1)
		case err != nil || string(got) != want:
			return fmt.Errorf("reply %d ended after %d of %d bytes: %w", id, len(got), len(want), err)
		default:
			s.whole.Add(1)
			continue
		}
		return nil
	}
	return nil
}

type usage struct{ goroutines, descriptors, heapMiB int }

func measureUsage() usage {
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	descriptors, _ := os.ReadDir("/proc/self/fd")
	return usage{runtime.NumGoroutine(), len(descriptors), int(memory.HeapAlloc >> 20)}
}

func TestSoak(t *testing.T) {
	s := &soak{t: t}
	engine, _ := testenv.Addr(t)
	r := start(t, Options{Upstream: engine})
	sockettest.Eventually(t, "the proxy serves", r.serving.Load)
	before := measureUsage()

	stop, lives := make(chan struct{}), make(chan int)
	go func() { lives <- s.restartEngine(engine, stop) }()
	var clients sync.WaitGroup
	until := time.Now().Add(*soakFor)
	for range 16 {
		clients.Go(func() {
			for time.Now().Before(until) && !t.Failed() {
				if err := s.converse(r.addr, until); err != nil {
					t.Error(err)
				}
			}
		})
	}
	clients.Wait()
	close(stop)
	t.Logf("%d lives of the engine; %d sent: %d whole, %d cancelled, %d failed", <-lives, s.sent.Load(), s.whole.Load(), s.left.Load(), s.lost.Load())

	var after usage
	defer func() { t.Logf("before %+v, after %+v", before, after) }()
	sockettest.Eventually(t, "every request is counted and nothing is left over", func() bool {
		stats := r.recording.writer.Stats()
		if stats.Written+stats.Dropped != s.sent.Load() {
			return false
		}
		time.Sleep(100 * time.Millisecond)
		after = measureUsage()
		// The compressors and the live segment's index of pieces stay.
		return after.goroutines <= before.goroutines && after.descriptors <= before.descriptors &&
			after.heapMiB <= before.heapMiB+48 && r.recording.recorder.Held() == 0
	})
	if err := r.stop(); err != nil {
		t.Fatal(err)
	}
	s.checkCapture(r.options.Capture)
}

func (s *soak) checkCapture(dir string) {
	reader, err := capture.Open(dir)
	if err != nil {
		s.t.Fatal(err)
	}
	defer reader.Close()
	var recorded, ok, agents, bodiless int64
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			s.t.Fatal(err)
		}
		if recorded++; x.Lost.RequestBody {
			// A client that leaves, or whose engine dies, may not finish its upload.
			if bodiless++; x.Outcome == capture.OK {
				s.t.Errorf("a request of %d bytes was answered, but its body was not kept", x.Request.Size)
			}
			continue
		}
		id, _ := strconv.Atoi(x.Model)
		want := strings.Join(soakReply(id), "")
		if x.Outcome == capture.OK {
			if ok++; id%agentEvery == 0 {
				agents++
			}
		} else {
			want = want[:min(len(want), len(x.Reply.Body))]
		}
		if string(x.Request.Body) != soakRequest(id) || string(x.Reply.Body) != want {
			s.t.Errorf("exchange %d (%s) was recorded changed", id, x.Outcome)
		}
	}
	dropped := reader.Runs()[0].Dropped
	s.t.Logf("%d recorded, %d of them ok (%d of an agent's size) and %d without the request's body; %d dropped", recorded, ok, agents, bodiless, dropped)
	if recorded+dropped != s.sent.Load() || ok+dropped < s.whole.Load() {
		s.t.Error("the capture does not account for what was sent")
	}
}
