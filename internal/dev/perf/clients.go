//go:build linux

package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
)

//go:embed client.py
var pythonClient string

// clientErrors holds a client's errors, in milliseconds, against the engine's clock.
type clientErrors struct {
	cpuPerChunk     float64
	itl, ttft, late []float64
}

func measureErrors(l load, used cost, seen []observation) (clientErrors, error) {
	v := clientErrors{cpuPerChunk: microsEach(used.cpu, l.streams*l.chunks)}
	if len(seen) != l.streams {
		return v, fmt.Errorf("saw %d of %d streams", len(seen), l.streams)
	}
	for _, s := range seen {
		truth := clocks([]byte(s.Text))
		if len(s.Chunks) != l.chunks || len(truth) != l.chunks+1 {
			return v, fmt.Errorf("saw %d chunks and %d clocks in a stream of %d", len(s.Chunks), len(truth), l.chunks)
		}
		arrived, written := truth[0], truth[1:]
		v.late = append(v.late, millis(s.Sent-s.Due))
		v.ttft = append(v.ttft, math.Abs(millis((s.Chunks[0]-s.Due)-(written[0]-arrived))))
		for i := 1; i < l.chunks; i++ {
			v.itl = append(v.itl, math.Abs(millis((s.Chunks[i]-s.Chunks[i-1])-(written[i]-written[i-1]))))
		}
	}
	return v, nil
}

func (r *rig) replay(l load, batch string) (cost, []observation, error) {
	out := r.fresh("replayed")
	args := []string{r.tokentape, "replay", batch, "--base-url", "http://" + r.engine, "--out", out}
	if l.spacing > 0 {
		args = append(args, "--request-rate", fmt.Sprint(1/l.spacing.Seconds()), "--burstiness", "inf")
	}
	used, err := r.command(nil, args...)
	if err != nil {
		return used, nil, err
	}
	var seen []observation
	err = readWhole(out, l.streams, func(x *capture.Exchange) {
		s := observation{Due: x.Due.UnixNano(), Sent: x.Start.UnixNano(), Text: string(x.Reply.Body)}
		for _, event := range x.Reply.Events {
			s.Chunks = append(s.Chunks, x.Start.Add(event.At).UnixNano())
		}
		seen = append(seen, s)
	})
	return used, seen, err
}

// A client sends the batch file as the load says.
type client func(l load, batch string) (cost, []observation, error)

func (r *rig) peer(program ...string) client {
	return func(l load, batch string) (cost, []observation, error) {
		var out bytes.Buffer
		spacing := strconv.FormatFloat(l.spacing.Seconds(), 'f', -1, 64)
		used, err := r.command(&out, append(program, "http://"+r.engine+"/v1/chat/completions", batch, spacing)...)
		var seen []observation
		for lines := json.NewDecoder(&out); err == nil && lines.More(); {
			seen = append(seen, observation{})
			err = lines.Decode(&seen[len(seen)-1])
		}
		return used, seen, err
	}
}

func (r *rig) clientContest(title string, l load, columns []string, figures func(clientErrors) []float64) error {
	var batch bytes.Buffer
	for i := range l.streams {
		fmt.Fprintf(&batch, `{"custom_id":"%d","method":"POST","url":"/v1/chat/completions","body":%s}`+"\n", i, l.body(i))
	}
	if err := os.WriteFile(r.path("batch.jsonl"), batch.Bytes(), 0o600); err != nil {
		return err
	}
	enter := func(name string, send client) contender {
		return contender{name, func() ([]float64, error) {
			used, seen, err := send(l, r.path("batch.jsonl"))
			if err != nil {
				return nil, err
			}
			v, err := measureErrors(l, used, seen)
			if err != nil {
				return nil, err
			}
			return figures(v), nil
		}}
	}
	return r.contest(title, columns,
		enter("tokentape, recording", r.replay),
		enter("Plain Go", r.peer(r.self, "as-client")),
		enter("Python", r.peer(r.python, "-c", pythonClient)))
}

func (r *rig) clients() error {
	l := r.steady()
	return r.clientContest(fmt.Sprintf("Reading %d streams of 20 chunks a second", l.streams), l,
		[]string{"CPU, µs a chunk", "ITL error p50, ms", "ITL error p99, ms"},
		func(v clientErrors) []float64 {
			return []float64{v.cpuPerChunk, percentile(v.itl, 50), percentile(v.itl, 99)}
		})
}

func (r *rig) burst() error {
	l := load{streams: r.scaled(1000), chunks: 5, gap: 200 * time.Millisecond}
	return r.clientContest(fmt.Sprintf("Starting %d streams at once", l.streams), l,
		[]string{"TTFT error p50, ms", "TTFT error p99, ms"},
		func(v clientErrors) []float64 { return []float64{percentile(v.ttft, 50), percentile(v.ttft, 99)} })
}

func (r *rig) lateness() error {
	l := load{streams: r.scaled(2500), chunks: 4, gap: 50 * time.Millisecond, spacing: 2 * time.Millisecond}
	return r.clientContest("Sending 500 requests a second", l,
		[]string{"Lateness p50, ms", "Lateness p99, ms"},
		func(v clientErrors) []float64 { return []float64{percentile(v.late, 50), percentile(v.late, 99)} })
}
