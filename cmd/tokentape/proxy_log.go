package main

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
)

// A logQueue keeps a log whose reader has stopped, such as a full pipe, from
// stopping whoever writes to it. Past its capacity it drops lines.
type logQueue struct {
	lines   chan []byte // nil ends them
	dropped atomic.Int64
	done    chan struct{}
}

// newLogQueue passes lines to out. Once out has caught up, it calls report with
// the number of lines that it dropped meanwhile.
func newLogQueue(out io.Writer, report func(dropped int64)) *logQueue {
	q := &logQueue{lines: make(chan []byte, 1000), done: make(chan struct{})}
	go func() {
		defer close(q.done)
		for line := <-q.lines; line != nil; line = <-q.lines {
			_, _ = out.Write(line) // there is nowhere to report a failure
			if len(q.lines) == 0 && q.dropped.Load() > 0 {
				report(q.dropped.Swap(0))
			}
		}
	}()
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped.Add(1)
	}
	return len(line), nil
}

// close gives the queued lines two seconds to be written.
func (q *logQueue) close() {
	timeout := time.After(2 * time.Second)
	select {
	case q.lines <- nil:
	case <-timeout:
		return
	}
	select {
	case <-q.done:
	case <-timeout:
	}
}

// newLog logs to out, which leads to stderr: JSON for a collector, columns for a person.
func newLog(out io.Writer) zerolog.Logger {
	if stderrIsTerminal() {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(out).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}
