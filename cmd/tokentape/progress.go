package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/tokentape/tokentape/replay"
)

const (
	plainProgressEvery = 10 * time.Second
	barWidth           = 20
)

// A progress shows how a replay is going: a live bar on a terminal, and
// elsewhere a plain line now and then. Its show method fits replay.Options.OnProgress.
type progress struct {
	out io.Writer
	// columns gives the terminal's width. It is nil where there is no terminal.
	columns func() int
	// drawn is the length of the bar now on the screen.
	drawn int
	// printed is the run's elapsed time at the last plain line.
	printed time.Duration
	// endless says that the run has no share done to show.
	endless bool
}

func newProgress() *progress {
	p := &progress{out: os.Stderr}
	if stderrIsTerminal() {
		p.columns = func() int {
			if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 0 {
				return width
			}
			return 80
		}
	}
	return p
}

func (p *progress) show(now replay.Progress) {
	line := describeProgress(now)
	if p.endless {
		line = describeCounts(now)
	}
	if p.columns == nil {
		if now.Over || now.Elapsed-p.printed >= plainProgressEvery {
			fmt.Fprintln(p.out, line)
			p.printed = now.Elapsed
		}
		if now.Over {
			p.printed = 0
		}
		return
	}
	if filled := int(now.Share * barWidth); !p.endless {
		line = "[" + strings.Repeat("=", filled) + strings.Repeat(" ", barWidth-filled) + "] " + line
	}
	// A line that wraps could not be drawn over.
	width := p.columns() - 1
	line = line[:min(len(line), width)]
	fmt.Fprintf(p.out, "\r%-*s", min(p.drawn, width), line)
	p.drawn = len(line)
	if now.Over {
		fmt.Fprintln(p.out)
		p.drawn = 0
	}
}

func describeProgress(now replay.Progress) string {
	var line strings.Builder
	if now.Runs > 1 {
		fmt.Fprintf(&line, "run %d/%d: ", now.Run, now.Runs)
	}
	fmt.Fprintf(&line, "%3d%%  %s", int(now.Share*100), describeCounts(now))
	return line.String()
}

func describeCounts(now replay.Progress) string {
	return fmt.Sprintf("%s  %d done, %d failed, %d in flight", now.Elapsed.Round(time.Second), now.Ended, now.Failed, now.Sent-now.Ended)
}

func stderrIsTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }
