//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// A load is a number of streams that start evenly spaced.
type load struct {
	streams, chunks int
	gap             time.Duration // between the chunks of a stream
	spacing         time.Duration // between starts; 0 is all at once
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
	dice, words := rand.New(rand.NewPCG(1, 1)), make([]string, 4096)
	for i := range words {
		for range 1 + dice.IntN(3) {
			words[i] += string([]byte{"bcdfghlmnprstvw"[dice.IntN(15)], "aeiou"[dice.IntN(5)]})
		}
	}
	return words
}()

// prose returns text that repeats no phrase, so the store can deduplicate nothing.
func prose(dice *rand.Rand, size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(vocabulary[dice.IntN(1+dice.IntN(len(vocabulary)))])
		text.WriteByte(' ')
	}
	return text.String()
}

func post(conn net.Conn, in *bufio.Reader, body string) (*http.Response, error) {
	_, err := fmt.Fprintf(conn, "POST /v1/chat/completions HTTP/1.1\r\nHost: clock\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if err != nil {
		return nil, err
	}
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
	resp, err := post(conn, bufio.NewReader(stamped), l.body(i))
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
			in, dice := bufio.NewReader(conn), rand.New(rand.NewPCG(uint64(c), 2))
			for i := c; i < n; i += connections {
				_ = conn.SetDeadline(time.Now().Add(time.Minute))
				resp, err := post(conn, in, `{"model":"clock","messages":[{"role":"user","content":"`+prose(dice, 1980)+`"}]}`)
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
