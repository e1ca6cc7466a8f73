package main

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/render"
)

func stderrIsTerminal() bool { return term.IsTerminal(int(os.Stderr.Fd())) }

// newLog logs to out, which leads to stderr: JSON for a collector, columns for a person.
func newLog(out io.Writer) zerolog.Logger {
	if stderrIsTerminal() {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly}
	}
	return zerolog.New(out).Level(zerolog.InfoLevel).With().Timestamp().Logger()
}

// notef tells the user, on stderr, what a command found or is doing.
func notef(format string, args ...any) {
	fmt.Fprintln(os.Stderr, render.Printable(fmt.Sprintf(format, args...)))
}
