package hub

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"
)

const (
	barEvery  = 100 * time.Millisecond
	lineEvery = 5 * time.Second
	barWidth  = 20
	clearLine = "\r\x1b[K"
)

func (c *Client) notef(format string, args ...any) {
	if c.Progress != nil {
		fmt.Fprintf(c.Progress, format+"\n", args...)
	}
}

// A progressBar shows how much of one file the cache holds while more is downloaded.
type progressBar struct {
	out      io.Writer
	terminal bool
	name     string
	// Of size bytes, held were there before and fetched have come since.
	size, held, fetched int64
	shown               time.Time
	// drawn says that the bar is on the screen.
	drawn bool
}

func (c *Client) newProgressBar(name string, size, held int64) *progressBar {
	// The name comes from the Hub, and may hold terminal escape sequences.
	quoted := strconv.Quote(name)
	m := &progressBar{out: io.Discard, name: quoted[1 : len(quoted)-1], size: size, held: held, shown: time.Now()}
	if c.Progress != nil {
		m.out = c.Progress
	}
	if file, ok := c.Progress.(*os.File); ok {
		m.terminal = term.IsTerminal(int(file.Fd()))
	}
	return m
}

func (m *progressBar) add(n int64) {
	m.fetched += n
	done := min(m.held+m.fetched, m.size)
	switch since := time.Since(m.shown); {
	case m.terminal && since >= barEvery:
		// A line that wraps could not be drawn over.
		name, bar := []rune(m.name), strings.Repeat("=", int(barWidth*done/m.size))
		fmt.Fprintf(m.out, "%s%s [%-*s] %s", clearLine, string(name[max(0, len(name)-32):]), barWidth, bar, m.share(done))
		m.drawn = true
	case since >= lineEvery:
		fmt.Fprintf(m.out, "downloading %s: %s\n", m.name, m.share(done))
	default:
		return
	}
	m.shown = time.Now()
}

// pause frees the line for the program's other messages.
func (m *progressBar) pause() {
	if m.drawn {
		fmt.Fprint(m.out, clearLine)
	}
	m.drawn = false
}

// finish is silent about clips and images, which come by the thousand.
func (m *progressBar) finish() {
	if m.fetched > 0 && !isMedia(m.name) {
		fmt.Fprintf(m.out, "downloaded %s: %s\n", m.name, m.share(m.fetched))
	}
}

func (m *progressBar) share(n int64) string {
	return humanize.Bytes(uint64(n)) + " of " + humanize.Bytes(uint64(m.size))
}
