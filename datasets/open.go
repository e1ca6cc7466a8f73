package datasets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/store/hub"
)

// Options settle what a source's content leaves open. The zero value suits
// most sources.
type Options struct {
	// Format is one of Kinds. If empty, the kind is recognised from the first row.
	Format string
	// PromptField names the field or column of a custom prompt, in place of
	// "prompt". In a speech dataset it names the transcript.
	PromptField string
	// Config and Split choose a part of a Hub dataset or of a folder. They may
	// be empty where there is a default or only one.
	Config, Split string
	// Progress, if not nil, is told of downloads and of the split that is read.
	Progress io.Writer
	// Synthetic shapes the sources "random" and "prefix_repetition".
	Synthetic Synthetic
}

var errUnknownKind = errors.New("not a known kind of dataset")

// Open opens a file, a folder, "hf:owner/name", "random" or
// "prefix_repetition". It reads up to the first usable row, and fails if there
// is none. ctx also governs all later reading of the Dataset.
func Open(ctx context.Context, source string, o Options) (*Dataset, error) {
	d := &Dataset{ctx: ctx, options: o, skipped: map[string]int{}}
	if o.Format != "" {
		if d.kind = kindNamed(o.Format); d.kind == nil {
			return nil, fmt.Errorf("unknown format %q; the formats of datasets are %s", o.Format, strings.Join(Kinds(), ", "))
		}
	}
	if err := d.locate(source); err != nil {
		return nil, err
	}
	if err := d.findFirstSample(source); err != nil {
		return nil, err
	}
	return d, nil
}

// locate sets d.rows, and d.kind if the layout of the source shows it.
func (d *Dataset) locate(source string) error {
	if k := kindNamed(source); k != nil && k.generate != nil {
		return d.useGenerator(k)
	}
	if d.kind != nil && d.kind.generate != nil {
		return fmt.Errorf("%s is generated and reads no file: give %q as the source", d.kind.name, d.kind.name)
	}
	if id, ok := strings.CutPrefix(source, hubPrefix); ok {
		return d.useHub(id)
	}
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist) && hub.IsDataset(source):
		return fmt.Errorf("%s: %w; a dataset on the Hub is named %s%s", source, errors.Unwrap(err), hubPrefix, source)
	case err != nil:
		return fmt.Errorf("%s: %w", source, errors.Unwrap(err))
	case info.IsDir():
		return d.useFolder(source)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file; a dataset is read more than once, so save it first", source)
	case kaldiListOf(source) != "":
		return d.useKaldi(kaldiListOf(source))
	}
	d.useFiles([]*file{localFile(source)})
	return nil
}

func (d *Dataset) useFiles(files []*file) {
	d.rows = func(yield func(*row, error) bool) {
		for _, f := range files {
			opening := f != files[0] && d.options.Format == ""
			for r, err := range d.rowsOf(f) {
				// Read as one, Mooncake's milliseconds would pass for Bailian's seconds.
				if opening && err == nil && d.kind != nil && recognise(r, d.options) != d.kind {
					err = r.wrap(fmt.Errorf("this file is not %s like those before it; name one file, or a folder of one kind", d.kind.name))
				}
				if opening = false; !yield(r, err) || err != nil {
					return
				}
			}
		}
	}
}

func (d *Dataset) rowsOf(f *file) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		was, err := f.readSpeechList(d.ctx, func(r *row) bool { return yield(r, nil) })
		if err != nil {
			yield(nil, err)
		} else if !was {
			f.rows(d.ctx, d.isHeader)(yield)
		}
	}
}

// findFirstSample settles the kind and the origin of times.
func (d *Dataset) findFirstSample(source string) error {
	var (
		dec     = &rowDecoder{Dataset: d, opening: true}
		skipped = skip.Counts{}
		example error
		rows    int
	)
	defer dec.close()
	for r, err := range d.rows {
		if err != nil {
			return err
		}
		if d.kind == nil {
			if d.kind = recognise(r, d.options); d.kind == nil {
				return r.wrap(fmt.Errorf("%w: %w, or the kind with --format", errUnknownKind, noPromptField(r, "prompt")))
			}
		}
		if rows++; rows == 1 {
			d.inspectFirstRow(r)
		}
		for s, err := range dec.samples(r) {
			if err == nil {
				err = r.wrap(usable(&s))
			}
			if !skipped.Add(err) {
				d.origin = s.At
				return err
			}
			if example == nil {
				example = err
			}
		}
	}
	switch {
	case rows == 0:
		return fmt.Errorf("%s has no rows", source)
	case example == nil:
		return fmt.Errorf("%s is of the kind %s, and records no call of a model", source, d.kind.name)
	}
	return fmt.Errorf("%s has no usable row (%s); the first is %s", source, skipped, example.Error())
}

// timeFields are the names under which prompt files keep a time, in any unit.
var timeFields = []string{"timestamp", "tstamp", "time", "ts", "datetime", "start_time", "arrival_time", "arrived_at", "created", "created_at", "delay"}

// inspectFirstRow decides whether the source is timed and where its prompts are,
// and warns of the fields that are not used.
func (d *Dataset) inspectFirstRow(r *row) {
	d.timed = d.kind.timed && (d.kind.timeless == nil || !d.kind.timeless(r))
	if r != nil && !d.kind.speech {
		d.settlePromptField(r)
		d.noteUnusedText(r)
	}
}
