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

// A meter shows how far the download of one file has come. Its goal is the
// ranges asked for so far, as the rest of the file may never be wanted.
type meter struct {
	out              io.Writer
	terminal         bool
	name             string
	size, goal, done int64
	shown            time.Time
}

func (c *Client) newMeter(name string, size int64) *meter {
	// The name comes from the Hub, and must not steer the terminal.
	quoted := strconv.Quote(name)
	m := &meter{out: io.Discard, name: quoted[1 : len(quoted)-1], size: size, shown: time.Now()}
	if c.Progress != nil {
		m.out = c.Progress
	}
	if file, ok := c.Progress.(*os.File); ok {
		m.terminal = term.IsTerminal(int(file.Fd()))
	}
	return m
}

func (m *meter) expect(n int64) {
	m.goal += n
	// Between ranges the line is free for the program's other messages.
	if m.terminal && m.goal == m.done {
		fmt.Fprint(m.out, clearLine)
	}
}

func (m *meter) add(n int64) {
	m.done += n
	switch since := time.Since(m.shown); {
	case m.terminal && since >= barEvery:
		filled := int(barWidth * m.done / m.goal)
		name := []rune(m.name)
		fmt.Fprintf(m.out, "%s%s [%-*s] %s", clearLine, string(name[max(0, len(name)-32):]), barWidth, strings.Repeat("=", filled), m.share(m.goal))
	case since >= lineEvery:
		fmt.Fprintf(m.out, "downloading %s: %s\n", m.name, m.share(m.goal))
	default:
		return
	}
	m.shown = time.Now()
}

func (m *meter) finish() {
	if m.done > 0 {
		fmt.Fprintf(m.out, "downloaded %s: %s\n", m.name, m.share(m.size))
	}
}

func (m *meter) share(of int64) string {
	return humanize.Bytes(uint64(m.done)) + " of " + humanize.Bytes(uint64(of))
}
