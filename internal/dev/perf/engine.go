//go:build linux

package main

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fasthttp"

	"github.com/tokentape/tokentape/internal/timeheap"
)

// The clock engine answers chat requests. The text of each chunk is the Unix
// time, in nanoseconds, at which it is written, and the first chunk's begins with
// the time at which the kernel received the request. A request's max_tokens is
// the number of chunks, and its gap_ms the time before each. A request that is too
// large to parse cheaply has them in a header in their place: see pacing.

// usualGap is for a client that cannot send gap_ms.
const usualGap = 50 * time.Millisecond

type clockStream struct {
	conn    net.Conn
	id      uint64
	arrived int64
	due     time.Time
	sent    int
	pacing
}

// A pacing says how the engine streams a reply.
type pacing struct {
	chunks, perWrite int
	gap              time.Duration // between writes
	noUsage          bool
	usageApart       bool // in a frame of its own, as stream_options asks
}

const pacingHeader, pacingForm = "X-Pacing", "%d %d %d %t"

func (p pacing) header() string {
	return fmt.Sprintf(pacingHeader+": "+pacingForm+"\r\n", p.chunks, p.perWrite, p.gap, p.noUsage)
}

func pacingOf(body []byte) pacing {
	fields := gjson.GetManyBytes(body, "max_tokens", "max_completion_tokens", "gap_ms", "stream_options.include_usage")
	p := pacing{chunks: int(max(fields[0].Int(), fields[1].Int())), perWrite: 1, gap: usualGap, usageApart: fields[3].Bool()}
	if fields[2].Exists() {
		p.gap = time.Duration(fields[2].Int()) * time.Millisecond
	}
	return p
}

// A pacer writes every stream from one thread, since a timer for each would take
// more of the machine than the contenders do.
type pacer struct {
	mu      sync.Mutex
	added   *sync.Cond
	streams timeheap.Heap[*clockStream]
}

func serveClock(args []string) error {
	l, err := (&net.ListenConfig{Control: askForStamps}).Listen(context.Background(), "tcp", args[0])
	if err != nil {
		return err
	}
	p := &pacer{}
	p.added = sync.NewCond(&p.mu)
	go p.run()
	for {
		conn, err := l.Accept()
		if err != nil {
			return err
		}
		go p.answer(conn)
	}
}

const jsonHead = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"

func (p *pacer) answer(conn net.Conn) {
	defer conn.Close()
	stamped := newStampedReader(conn)
	in := bufio.NewReaderSize(stamped, 32<<10)
	var req fasthttp.Request
	dice := rand.New(rand.NewPCG(rand.Uint64(), 0))
	for req.Reset(); req.Header.Read(in) == nil; req.Reset() {
		var asked pacing
		var err error
		if text := req.Header.Peek(pacingHeader); text != nil {
			_, _ = fmt.Sscanf(string(text), pacingForm, &asked.chunks, &asked.perWrite, &asked.gap, &asked.noUsage)
			_, err = in.Discard(req.Header.ContentLength())
		} else if err = req.ContinueReadBody(in, 0); gjson.GetBytes(req.Body(), "stream").Bool() {
			asked = pacingOf(req.Body())
		}
		switch {
		case err != nil:
			return
		case !req.Header.IsPost():
			const models = `{"data":[{"id":"clock"}]}`
			fmt.Fprintf(conn, jsonHead, len(models), models)
		case asked.perWrite == 0:
			body := fmt.Sprintf(`{"id":"chatcmpl-%016x","object":"chat.completion","created":1767225600,"model":"clock",`+
				`"choices":[{"index":0,"message":{"role":"assistant","content":"%s"},"finish_reason":"stop"}],`+
				`"usage":{"prompt_tokens":450,"completion_tokens":50,"total_tokens":500}}`, dice.Uint64(), prose(dice, 240))
			fmt.Fprintf(conn, jsonHead, len(body), body)
		default:
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
			p.add(&clockStream{conn: conn, id: dice.Uint64(), arrived: stamped.arrived, due: time.Now().Add(asked.gap), pacing: asked})
		}
	}
}

func (p *pacer) add(s *clockStream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams.Add(time.Duration(s.due.UnixNano()), 0, s)
	p.added.Signal()
}

func (p *pacer) run() {
	runtime.LockOSThread()
	var frame, chunk []byte
	for {
		s := p.next()
		frame = frame[:0]
		for i := 0; i == 0 || i < s.perWrite && s.sent < s.chunks; i++ {
			s.sent++
			frame = s.appendFrame(frame)
		}
		chunk = append(strconv.AppendInt(chunk[:0], int64(len(frame)), 16), "\r\n"...)
		chunk = append(append(chunk, frame...), "\r\n"...)
		if s.sent >= s.chunks {
			chunk = append(chunk, "0\r\n\r\n"...)
		}
		if _, err := s.conn.Write(chunk); err == nil && s.sent < s.chunks {
			s.due = s.due.Add(s.gap)
			p.add(s)
		}
	}
}

// next waits until a stream is due.
func (p *pacer) next() *clockStream {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		if len(p.streams) == 0 {
			p.added.Wait()
			continue
		}
		wait := time.Until(p.streams[0].Value.due)
		if wait <= 0 {
			return p.streams.Next().Value
		}
		// Go's own timers would bunch the chunks of each millisecond.
		nap := syscall.NsecToTimespec(int64(min(wait, time.Millisecond)))
		p.mu.Unlock()
		_ = syscall.Nanosleep(&nap, nil)
		p.mu.Lock()
	}
}

func (s *clockStream) appendFrame(b []byte) []byte {
	b = strconv.AppendUint(append(b, `data: {"id":"chatcmpl-`...), s.id, 16)
	b = append(b, `","object":"chat.completion.chunk","created":1767225600,"model":"clock","choices":[{"index":0,"delta":{"content":"`...)
	if s.sent == 1 {
		b = strconv.AppendInt(b, s.arrived, 10)
	}
	b = strconv.AppendInt(append(b, ' '), time.Now().UnixNano(), 10)
	if s.sent < s.chunks {
		return append(b, "\"},\"finish_reason\":null}]}\n\n"...)
	}
	b = append(b, `"},"finish_reason":"length"}]`...)
	if s.usageApart {
		b = append(b, "}\n\ndata: {\"choices\":[]"...)
	}
	if !s.noUsage {
		b = fmt.Appendf(b, `,"usage":{"prompt_tokens":50,"completion_tokens":%d}`, s.sent)
	}
	return append(b, "}\n\ndata: [DONE]\n\n"...)
}
