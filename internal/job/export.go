package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/render/export"
)

// An ExportFormat is what an Export writes.
type ExportFormat string

// The formats.
const (
	JSONLines ExportFormat = "jsonl"
	CSV       ExportFormat = "csv"
	Parquet   ExportFormat = "parquet"
	Mooncake  ExportFormat = "mooncake"
)

// An Export writes exchanges for other tools.
type Export struct {
	Selection
	Format ExportFormat
	// NoBodies leaves them out of JSONLines, the only format that has them.
	NoBodies bool
	// Notef is told what the output lacks, or only estimates.
	Notef func(format string, args ...any)
}

// Run writes the selected exchanges of the locations to w. Of a damaged capture it
// writes what can be read, and then fails.
func (e Export) Run(ctx context.Context, w io.Writer, locations []string) error {
	e.ReplyBodies = e.Format == JSONLines && !e.NoBodies
	e.RequestBodies = e.ReplyBodies || e.Format == Mooncake
	c, err := Select(ctx, locations, e.Selection)
	if err != nil {
		return err
	}
	defer c.Close()
	defer LowerGCPercent()()
	CatchSIGPIPE()
	var withoutSession, estimated int
	exchanges := query.Filter(c.WithSessions(ctx), func(x *capture.Exchange) bool {
		if x.Session == "" && x.Dialect != "" {
			withoutSession++
		}
		if x.Usage.Input.Source == capture.Estimated || x.Usage.Output.Source == capture.Estimated {
			estimated++
		}
		return true
	})
	written, err := e.write(w, c.Read(ctx), exchanges)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return nil // the reader, such as head, has had enough
	case err != nil:
		return fmt.Errorf("exporting: %w", err)
	case written == 0 && e.Narrows():
		e.Notef("No exchange was exported. Widen the selection, or leave it out to see what the capture holds.")
	case written == 0:
		e.Notef("No exchange was exported.")
	case estimated > 0 && (e.Format == CSV || e.Format == Parquet):
		e.Notef("Rows with a token count that is an estimate: %d of %d. --format jsonl says which, under token_sources.", estimated, written)
	}
	for _, warning := range append(c.SessionWarnings(withoutSession), c.MissingNotes(e.Query)...) {
		e.Notef("%s", warning)
	}
	for _, damage := range c.Damage() {
		e.Notef("%s", damage)
	}
	return DamageError(len(c.Damage()))
}

// Narrows reports whether s leaves out any exchange by its time or fields.
func (s *Selection) Narrows() bool {
	return len(s.Where) > 0 || s.Path != "" || s.Model != "" || !s.Since.IsZero() || !s.Until.IsZero()
}

// write takes a table's columns from records, which are the exchanges without their sessions.
func (e Export) write(w io.Writer, records, exchanges query.Exchanges) (written int, err error) {
	switch e.Format {
	case JSONLines:
		return export.Lines(w, exchanges)
	case Mooncake:
		return e.writeMooncake(w, exchanges)
	}
	columns, err := export.Columns(records)
	if err != nil {
		return 0, err
	}
	if e.Format == Parquet {
		return export.Parquet(w, columns, exchanges)
	}
	return export.CSV(w, columns, exchanges)
}

func (e Export) writeMooncake(w io.Writer, exchanges query.Exchanges) (int, error) {
	counts, err := export.Mooncake(w, exchanges)
	if counts.Skipped > 0 {
		e.Notef("Requests left out for having failed, or having no prompt length or no output: %d.", counts.Skipped)
	}
	if counts.Estimated > 0 {
		e.Notef("Lines with a length that is an estimate: %d of %d.", counts.Estimated, counts.Written)
	}
	if counts.Unshared > 0 {
		e.Notef("Lines that share no block because the prompt was not kept: %d of %d.", counts.Unshared, counts.Written)
	}
	return counts.Written, err
}
