package trace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	scratch "github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/store/unpack"
)

// A Source is something that Open read. All captures together are one.
type Source struct {
	Name string
	// Kind is "capture", "trace" or one of datasets.Kinds.
	Kind string
	// Skipped counts the rows or exchanges that were left out, by reason.
	Skipped map[string]int

	namesModels, untimed bool
}

func (s *Source) isDataset() bool { return s.Kind != captureKind && s.Kind != traceKind }

const (
	captureKind = "capture"
	traceKind   = "trace"
	stdinName   = "-"
)

// readSources puts each source in the spool, and returns them merged.
func (b *builder) readSources(ctx context.Context, names []string) (requests, error) {
	var captures, others []string
	for _, name := range names {
		if b.Format == captureKind || b.Format == "" && name != stdinName && capture.Is(name) {
			captures = append(captures, name)
		} else {
			others = append(others, name)
		}
	}
	var lists []requests
	if captures != nil {
		source := Source{Name: strings.Join(captures, ", "), Kind: captureKind, Skipped: map[string]int{}}
		list, err := b.readCaptures(ctx, captures, &source)
		if err != nil {
			return nil, err
		}
		lists, b.sources = append(lists, list), append(b.sources, source)
	}
	for _, name := range others {
		source := Source{Name: name, Skipped: map[string]int{}}
		list, err := b.readOther(ctx, &source)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		if len(lists) > 0 {
			list = prefixed(list, strconv.Itoa(len(lists)+1)+":")
		}
		lists, b.sources = append(lists, list), append(b.sources, source)
	}
	return merge(lists), nil
}

// prefixed keeps the IDs of one source apart from another's.
func prefixed(source requests, prefix string) requests {
	return transform(source, func() func(*Request) bool {
		return func(r *Request) bool {
			if r.ID = prefix + r.ID; r.Parent != "" {
				r.Parent = prefix + r.Parent
			}
			return true
		}
	})
}

// readOther reads a trace file or a dataset.
func (b *builder) readOther(ctx context.Context, source *Source) (requests, error) {
	if source.Name == stdinName {
		if b.Stdin == nil {
			return nil, errors.New(`there is no standard input to read for the source "-"`)
		}
		source.Name = "stdin"
		return b.readStream(ctx, b.Stdin, "", source)
	}
	info, err := os.Stat(source.Name)
	if b.Format != traceKind && (err != nil || info.IsDir()) {
		return b.readDataset(ctx, source.Name, source)
	}
	file, err := os.Open(source.Name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A pipe may keep a read waiting.
	defer context.AfterFunc(ctx, func() { _ = file.SetReadDeadline(time.Now()) })()
	if info != nil && info.Mode().IsRegular() {
		return b.readStream(ctx, file, source.Name, source)
	}
	return b.readStream(ctx, file, "", source)
}

// readStream reads in, which can be had again at path unless that is empty.
func (b *builder) readStream(ctx context.Context, in io.Reader, path string, source *Source) (requests, error) {
	content, err := unpack.Open(in)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", source.Name, err)
	}
	switch {
	case b.Format == traceKind || b.Format == "" && holdsTrace(content.Head):
		return b.readTrace(ctx, content, source)
	case path == "":
		return b.readPipedDataset(ctx, content, source)
	}
	return b.readDataset(ctx, path, source)
}

func (b *builder) readTrace(ctx context.Context, content io.Reader, source *Source) (requests, error) {
	source.Kind = traceKind
	file := newReader(source.Name, content, b.spool)
	list, err := b.spool.keep(ctx, b.edit(file.requests, source))
	for _, warning := range file.warnings {
		b.warnf("%s", warning)
	}
	return list, err
}

// readPipedDataset saves a dataset first, since it is read more than once.
func (b *builder) readPipedDataset(ctx context.Context, content io.Reader, source *Source) (requests, error) {
	file, err := scratch.Create()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := io.Copy(file, content); err != nil {
		return nil, fmt.Errorf("saving %s: %w", source.Name, err)
	}
	path := file.Path()
	list, err := b.readDataset(ctx, path, source)
	if err != nil {
		err = errors.New(strings.ReplaceAll(err.Error(), path, source.Name))
	}
	return list, err
}

// Formats returns the values that Options.Format can have.
func Formats() []string { return slices.Concat([]string{captureKind, traceKind}, datasets.Kinds()) }
