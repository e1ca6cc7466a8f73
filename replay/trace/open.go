package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/store/unpack"
)

// Open builds a trace from sources, each a capture, a trace file, a dataset as
// datasets.Open takes it, or "-". Captures are merged by the clock; every other
// source starts when the trace does.
//
// Open reads what it needs of the sources into temporary files, so a broken one
// is found before anything is sent, and later changes to them do no harm. The
// caller must close the Trace.
func Open(ctx context.Context, sources []string, o Options) (*Trace, error) {
	if len(sources) == 0 {
		return nil, errors.New("a trace needs a source")
	}
	b, err := load.NewBuilder(ctx, load.Options(o))
	if err != nil {
		return nil, err
	}
	var t *load.Trace
	if i := slices.Index(sources, stdinName); i >= 0 && slices.Contains(sources[i+1:], stdinName) {
		err = errors.New(`the source "-" is named twice, and standard input can be read only once`)
	} else if err = addSources(ctx, b, sources); err == nil {
		t, err = b.Trace(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Spool.Close())
	}
	return (*Trace)(t), nil
}

// A Source is something that Open read. All captures together are one.
type Source struct {
	Name string
	// Kind is "capture", "trace" or one of datasets.Kinds.
	Kind string
	// Skipped counts the rows or exchanges that were left out, by reason.
	Skipped map[string]int
}

// Sources returns what Open read.
func (t *Trace) Sources() (sources []Source) {
	for _, s := range t.inner().Sources() {
		sources = append(sources, Source{s.Name, s.Kind, s.Skipped})
	}
	return sources
}

// Formats returns the values that Options.Format can have.
func Formats() []string {
	return append([]string{load.CaptureKind, load.TraceKind}, datasets.Kinds()...)
}

const stdinName = "-"

func addSources(ctx context.Context, b *load.Builder, names []string) error {
	var captures, others []string
	for _, name := range names {
		if b.Format == load.CaptureKind || b.Format == "" && name != stdinName && capture.Is(name) {
			captures = append(captures, name)
		} else {
			others = append(others, name)
		}
	}
	b.Merges = len(names) > 1
	warnOfTwins(b, captures, overlap, "so its requests are sent once; --scale 2 doubles the sessions")
	warnOfTwins(b, others, sameFile, "so each of its prompts is sent twice and hits the prefix cache; --scale 2 makes copies that differ")
	if captures != nil {
		if err := b.AddCaptures(ctx, captures); err != nil {
			return err
		}
	}
	for _, name := range others {
		if err := addFile(ctx, b, name); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	return nil
}

// addFile reads a trace file or a dataset.
func addFile(ctx context.Context, b *load.Builder, name string) error {
	if name == stdinName {
		if b.Stdin == nil {
			return errors.New(`there is no standard input to read for the source "-"`)
		}
		return addStream(ctx, b, "stdin", b.Stdin, false)
	}
	info, err := os.Stat(name)
	if b.Format != load.TraceKind && (err != nil || info.IsDir()) {
		return b.AddDataset(ctx, name, name)
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	// A pipe may keep a read waiting.
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	return addStream(ctx, b, name, file, info != nil && info.Mode().IsRegular())
}

// addStream reads in, which can be opened again by its name if it is a regular file.
func addStream(ctx context.Context, b *load.Builder, name string, in io.Reader, regular bool) error {
	content, err := unpack.Open(ctx, in)
	switch {
	case err != nil:
		return fmt.Errorf("reading %s: %w", name, err)
	case b.Format == load.TraceKind || b.Format == "" && holdsTrace(content.Head):
		file, err := newReader(ctx, name, content, b.Spool)
		if err != nil {
			return err
		}
		err = b.AddTrace(ctx, name, file.requests, file.scaling())
		for _, warning := range file.head.Warnings {
			b.Warnf("%s", warning)
		}
		return err
	case regular:
		return b.AddDataset(ctx, name, name)
	}

	// A dataset is read more than once, so a piped one is saved first.
	file, err := spool.Create()
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return fmt.Errorf("saving %s: %w", name, err)
	}
	if err := b.AddDataset(ctx, name, file.Path()); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), file.Path(), name))
	}
	return nil
}
