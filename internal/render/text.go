package render

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const (
	absent = "n/a"
	// The most characters shown of what a client or an engine wrote.
	nameLength    = 60
	messageLength = 200
	warningLength = 1000
	wrapWidth     = 100
)

// Printable makes text from outside safe for a terminal. It keeps line feeds and
// tabs, and replaces the other control characters, and the bidirectional
// controls that would reorder what follows.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Plain is Printable on one line, cut to at most limit characters.
func Plain(text string, limit int) string {
	var line strings.Builder
	for _, r := range text {
		if limit--; limit < 0 {
			line.WriteString("...")
			break
		}
		if unicode.IsSpace(r) {
			r = ' '
		}
		line.WriteRune(r)
	}
	return Printable(line.String())
}

// PlainName is Plain for a name from outside, such as a model's.
func PlainName(text string) string { return Plain(text, nameLength) }

// PlainWarning is Plain for a sentence of ours that may quote text from outside.
func PlainWarning(text string) string { return Plain(text, warningLength) }

// Decimal writes a number with that many places, or n/a.
func Decimal(n measure.Number, places int) string {
	if !n.Known() {
		return absent
	}
	return strconv.FormatFloat(float64(n), 'f', places, 64)
}

func percent(share measure.Number, places int) string {
	if !share.Known() {
		return absent
	}
	return Decimal(100*share, places) + "%"
}

// Seconds writes a time in seconds, to the millisecond.
func Seconds(d time.Duration) string { return Decimal(measure.Number(d.Seconds()), 3) }

// Columns aligns rows of cells that hold no tab or line break.
func Columns(rows [][]string) string {
	var padded, trimmed strings.Builder
	aligned := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(aligned, strings.Join(row, "\t"))
	}
	_ = aligned.Flush()
	for line := range strings.Lines(padded.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// A Section is a table or a list of sentences, in plain text for any format.
type Section struct {
	// Title is empty for the tables of the sides and of the figures.
	Title string
	// Rows begin with the table's headings.
	Rows  [][]string
	Notes []string
}

// Sections writes some of a result's sections as text, each after an empty line.
func Sections(w io.Writer, sections ...Section) error {
	var p page
	for _, s := range sections {
		p.section(s)
	}
	return p.flush(w)
}

// A page buffers text, so that only flush can fail.
type page struct{ strings.Builder }

func (p *page) printf(format string, args ...any) { fmt.Fprintf(p, format, args...) }

func (p *page) section(s Section) {
	if len(s.Rows)+len(s.Notes) == 0 {
		return
	}
	p.printf("\n")
	if s.Title != "" {
		p.printf("%s:\n", s.Title)
	}
	p.WriteString(Columns(s.Rows))
	for _, note := range s.Notes {
		p.wrap("- ", "  ", PlainWarning(note))
	}
}

// wrap breaks text between words. Its first line begins with first, and the others with later.
func (p *page) wrap(first, later, text string) { p.wrapWithin(wrapWidth, first, later, text) }

func (p *page) wrapWithin(width int, first, later, text string) {
	p.printf("%s\n", strings.Join(Fill(strings.Fields(text), width, first, later), "\n"))
}

// Fill joins words into lines of at most width characters, of which the first begins with
// first, and the others with later. A longer word gets a line of its own.
func Fill(words []string, width int, first, later string) (lines []string) {
	line, empty := first, true
	for _, word := range words {
		if !empty && utf8.RuneCountInString(line+word) >= width {
			lines = append(lines, line)
			line, empty = later, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	return append(lines, line)
}

func (p *page) flush(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}
