package job

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render"
)

// Verify checks every stored byte of the locations, and writes to w what was lost and
// a verdict. It fails for damage, but not for what was lost while recording.
func Verify(ctx context.Context, w io.Writer, locations []string, notef func(format string, args ...any)) error {
	c, err := Open(ctx, locations, capture.Query{})
	if err != nil {
		return err
	}
	defer c.Close()
	segments, exchanges, err := c.Verify(ctx)
	if err != nil {
		return fmt.Errorf("verifying: %w", err)
	}
	for _, note := range c.MissingNotes(capture.Query{}) {
		notef("%s", note)
	}
	lost, err := measure.CountLosses(c.Selected(ctx))
	if err != nil {
		return fmt.Errorf("verifying: %w", err)
	}
	verdict := "intact"
	if lost != (measure.Losses{}) {
		verdict = "incomplete"
		fmt.Fprintf(w, "lost while recording: %s, %s, the later times of %s\n", english.Plural(lost.RequestBodies, "request body", "request bodies"),
			english.Plural(lost.ReplyBodies, "reply body", "reply bodies"), english.Plural(lost.Times, "reply", "replies"))
	}
	if slices.ContainsFunc(c.Runs(), func(run capture.Run) bool { return run.Dropped > 0 }) {
		verdict = "incomplete"
	}
	for _, damage := range c.Damage() {
		verdict = "readable"
		fmt.Fprintln(w, render.Printable(damage.String()))
	}
	fmt.Fprintf(w, "%s: %s of %s in %s\n", verdict,
		english.Plural(exchanges, "exchange", ""), english.Plural(len(c.Runs()), "run", ""), english.Plural(segments, "segment", ""))
	return DamageError(len(c.Damage()))
}

// MissingNotes tells of the traffic in q's window that the capture lacks: what was not
// recorded, and what was in segments that are gone.
func (c *Capture) MissingNotes(q capture.Query) (notes []string) {
	if missing := measure.Missing(c.Runs(), q); missing > 0 {
		notes = append(notes, fmt.Sprintf("Missing: %s of segments that were deleted, by retention or by hand, or left out.", english.Plural(int(missing), "exchange", "")))
	}
	for _, run := range c.Runs() {
		if run.Dropped > 0 {
			notes = append(notes, fmt.Sprintf("Run %s could not store %s.", run.ID, english.Plural(int(run.Dropped), "exchange", "")))
		}
		if run.WebSockets > 0 {
			notes = append(notes, fmt.Sprintf("Run %s relayed %s, whose traffic is not recorded.", run.ID, english.Plural(int(run.WebSockets), "WebSocket", "")))
		}
	}
	return notes
}

// DamageError ends a command that went on past that many damaged files. It is nil for none.
func DamageError(files int) error {
	if files == 0 {
		return nil
	}
	return fmt.Errorf("found damage in %s", english.Plural(files, "file", ""))
}
