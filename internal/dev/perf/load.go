//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is a number of streams that start evenly spaced.
type load struct {
	streams, chunks int
	gap             time.Duration // between the chunks of a stream
	spacing         time.Duration // between starts; 0 is all at once
	tls             *tls.Config   // nil for plain HTTP
}

// steady is 1,000 streams of 20 chunks a second, for ten seconds.
func (r *rig) steady() load {
	return load{streams: r.scaled(1000), chunks: max(10, r.scaled(200)), gap: 50 * time.Millisecond, spacing: time.Millisecond}
}

func (l load) body(i int) string {
	return fmt.Sprintf(`{"model":"clock","messages":[{"role":"user","content":"%s"}],"stream":true,"max_tokens":%d,"gap_ms":%d}`,
		prose(rand.New(rand.NewPCG(uint64(i), 0)), 200), l.chunks, l.gap.Milliseconds())
}

var vocabulary = func() []string {
	rng, words := rand.New(rand.NewPCG(1, 1)), make([]string, 4096)
	for i := range words {
		for range 1 + rng.IntN(3) {
			words[i] += string([]byte{"bcdfghlmnprstvw"[rng.IntN(15)], "aeiou"[rng.IntN(5)]})
		}
	}
	return words
}()

// prose returns text that repeats no phrase, so the store can deduplicate nothing.
func prose(rng *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(vocabulary[rng.IntN(1+rng.IntN(len(vocabulary)))])
		text.WriteByte(' ')
	}
	return text.String()
}

func post(conn net.Conn, in *bufio.Reader, body string) (*http.Response, error) {
	_, err := fmt.Fprintf(conn, "POST /v1/chat/completions HTTP/1.1\r\nHost: clock\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if err != nil {
		return nil, err
	}
	return readOK(in)
}

func readOK(in *bufio.Reader) (*http.Response, error) {
	resp, err := http.ReadResponse(in, nil)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("status %s", resp.Status)
	}
	return resp, err
}

var contentKey = []byte(`"content":"`)

// drive sends the load to addr and returns, for each chunk, the milliseconds from
// the engine's write to its arrival in our kernel. A lost chunk is an error.
func (l load) drive(addr string) ([]float64, error) {
	delays := make([][]float64, l.streams)
	var group errgroup.Group
	began := time.Now()
	for i := range l.streams {
		time.Sleep(time.Until(began.Add(time.Duration(i) * l.spacing)))
		group.Go(func() (err error) {
			delays[i], err = l.readStream(addr, i)
			return err
		})
	}
	err := group.Wait()
	return slices.Concat(delays...), err
}

func (l load) readStream(addr string, i int) ([]float64, error) {
	conn, err := (&net.Dialer{Control: askForStamps}).Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute + time.Duration(l.chunks)*l.gap))
	stamped := newStampedReader(conn)
	conn = stampedConn{conn, stamped}
	if l.tls != nil {
		conn = tls.Client(conn, l.tls)
	}
	resp, err := post(conn, bufio.NewReader(conn), l.body(i))
	if err != nil {
		return nil, err
	}
	delays := make([]float64, 0, l.chunks)
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if _, rest, ok := bytes.Cut(lines.Bytes(), contentKey); ok {
			text, _, _ := bytes.Cut(rest, []byte{'"'})
			written, _ := strconv.ParseInt(string(text[bytes.IndexByte(text, ' ')+1:]), 10, 64)
			delays = append(delays, millis(stamped.arrived-written))
		}
	}
	if lines.Err() == nil && len(delays) != l.chunks {
		return nil, fmt.Errorf("stream %d has %d of %d chunks", i, len(delays), l.chunks)
	}
	return delays, lines.Err()
}

// driveUnstreamed sends n requests of 2 KB over 32 connections.
func driveUnstreamed(addr string, n int) error {
	const connections = 32
	var group errgroup.Group
	for c := range connections {
		group.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			in, rng := bufio.NewReader(conn), rand.New(rand.NewPCG(uint64(c), 2))
			for i := c; i < n; i += connections {
				_ = conn.SetDeadline(time.Now().Add(time.Minute))
				resp, err := post(conn, in, `{"model":"clock","messages":[{"role":"user","content":"`+prose(rng, 1980)+`"}]}`)
				if err != nil {
					return err
				}
				if _, err := io.Copy(io.Discard, resp.Body); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

var unixNanos = regexp.MustCompile(`\b\d{19}\b`)

// clocks finds the times that the engine wrote into a reply.
func clocks(text []byte) []int64 {
	var times []int64
	for _, digits := range unixNanos.FindAll(text, -1) {
		t, _ := strconv.ParseInt(string(digits), 10, 64)
		times = append(times, t)
	}
	return times
}

// A stampedReader notes when the kernel received the bytes of its last read. It
// is written apart from the product's reader, whose times it is used to judge.
type stampedReader struct {
	conn    syscall.RawConn
	control [64]byte
	arrived int64 // Unix nanoseconds
}

// A stampedConn reads through a stampedReader.
type stampedConn struct {
	net.Conn
	stamped *stampedReader
}

func (c stampedConn) Read(p []byte) (int, error) { return c.stamped.Read(p) }

func askForStamps(_, _ string, conn syscall.RawConn) (err error) {
	if failed := conn.Control(func(fd uintptr) {
		err = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_TIMESTAMPNS, 1)
	}); failed != nil {
		return failed
	}
	return err
}

func newStampedReader(conn net.Conn) *stampedReader {
	raw, _ := conn.(*net.TCPConn).SyscallConn()
	return &stampedReader{conn: raw}
}

func (s *stampedReader) Read(p []byte) (n int, err error) {
	var controlLen int
	if failed := s.conn.Read(func(fd uintptr) bool {
		n, controlLen, _, _, err = syscall.Recvmsg(int(fd), p, s.control[:], 0)
		return err != syscall.EAGAIN
	}); failed != nil {
		return 0, failed
	}
	switch {
	case err != nil:
		return 0, err
	case n == 0:
		return 0, io.EOF
	case controlLen == 0:
		s.arrived = time.Now().UnixNano()
	default:
		stamp := s.control[syscall.CmsgLen(0):]
		s.arrived = int64(binary.NativeEndian.Uint64(stamp))*1e9 + int64(binary.NativeEndian.Uint64(stamp[8:]))
	}
	return n, nil
}
