package segment

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A NewerError is the error for a segment that a later release wrote.
type NewerError struct {
	Format uint64
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("it has capture format %d, and this release reads up to %d: upgrade tokentape", e.Format, Format)
}

// A File is a segment as it was when it was opened, even if it is live.
type File struct {
	// Blocks is the index, in order of First.
	Blocks []Block
	// Fault says why the index or the runs may be incomplete; nil if they are whole.
	Fault error

	// id stands for the File in an Unpacker, which must not keep it alive.
	id   uint64
	name string
	file *os.File
	runs []entry
	// parts is sorted by kind, frame and part.
	parts []entry
	// pinned holds, by number, the values that a live writer may move.
	pinned map[uint32][]byte
	// meta is that of the commit that was listed. Of its values, the settled ones
	// are before the last leaf. Both counts are 0 if they had to be salvaged.
	meta            meta
	values, settled uint32
}

// Open reads a segment's index. It takes no lock, so a writer never waits for it.
// If a sealed segment was rewritten since path was listed, it opens the new one.
func Open(path string) (*File, error) {
	// Opening a FIFO would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	file, err := openShared(path)
	if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(path, SealedSuffix) {
		if next, ok := Successor(path); ok {
			path = next
			file, err = openShared(path)
		}
	}
	if err != nil {
		return nil, err
	}
	f := &File{id: rand.Uint64(), name: filepath.Base(path), file: file}
	entries, err := f.snapshot()
	if err == nil {
		err = f.sort(entries)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return f, nil
}

// snapshot lists the values of the last commit that f does not have as settled. The
// commit after it leaves its pages alone, so a list is sound if no other has ended by
// the time it is made.
func (f *File) snapshot() ([]entry, error) {
	for range 1000 {
		before, intact := readMeta(f.file)
		info, err := f.file.Stat()
		if err != nil {
			return nil, err
		}
		t, fault := listValues(f.file, info.Size(), before, intact, f.settled)
		f.pinned = map[uint32][]byte{}
		if fault == nil && !strings.HasSuffix(f.name, SealedSuffix) {
			for _, e := range t.entries[t.lastLeaf:] {
				f.pinned[e.number], _ = t.read(e.offset, int64(e.size)) // a failed read fails its checksum later
			}
		}
		if after, stillIntact := readMeta(f.file); after != before || stillIntact != intact {
			continue
		}
		if f.meta = before; fault == nil {
			f.values, f.settled = uint32(t.declared), f.settled+uint32(t.lastLeaf)
			return t.entries, nil
		}
		f.values, f.settled = 0, 0
		entries := newTree(f.file, info.Size()).salvage()
		if len(entries) > 0 {
			f.Fault = fault
			return entries, nil
		}
		if errors.Is(fault, errTree) && t.declared == 0 {
			fault = errors.New("it is a bbolt database, but not a segment")
		}
		return nil, fault
	}
	return nil, errors.New("it changes too fast to be read")
}

// sort files the entries by kind. It passes over kinds that a later release
// may add without changing the format.
func (f *File) sort(entries []entry) error {
	for _, e := range entries {
		if e.kind.isStream() {
			f.parts = append(f.parts, e)
			continue
		}
		payload, err := f.payload(e)
		switch {
		case err != nil:
		case e.kind == formatKind:
			s := NewScanner(payload)
			if format := s.Uint(); format > Format {
				return &NewerError{format}
			}
		case e.kind == runKind:
			f.runs = append(f.runs, e)
		case e.kind == indexKind:
			var blocks []Block
			if blocks, err = parseIndex(payload); err == nil {
				f.Blocks = append(f.Blocks, blocks...)
			}
		}
		f.Fault = cmp.Or(f.Fault, err)
	}
	slices.SortStableFunc(f.Blocks, func(a, b Block) int { return cmp.Compare(a.First, b.First) })
	slices.SortFunc(f.parts, func(a, b entry) int { return comparePart(a, b.key) })
	return nil
}

func comparePart(e entry, k key) int {
	return cmp.Or(cmp.Compare(e.kind, k.kind), cmp.Compare(e.frame, k.frame), cmp.Compare(e.part, k.part))
}

func (f *File) payload(e entry) ([]byte, error) {
	value, ok := f.pinned[e.number]
	if !ok {
		value = make([]byte, e.size)
		if _, err := f.file.ReadAt(value, e.offset); err != nil {
			return nil, err
		}
	}
	return checkedPayload(e.bytes(), value)
}

// Runs returns the payloads that were given to AddRun, oldest first.
func (f *File) Runs() ([][]byte, error) {
	payloads := make([][]byte, len(f.runs))
	for i, e := range f.runs {
		var err error
		if payloads[i], err = f.payload(e); err != nil {
			return nil, err
		}
	}
	return payloads, nil
}

// Span returns the earliest and the latest start, or false if there is none.
func (f *File) Span() (first, last int64, ok bool) {
	if len(f.Blocks) == 0 {
		return 0, 0, false
	}
	latest := slices.MaxFunc(f.Blocks, func(a, b Block) int { return cmp.Compare(a.Last, b.Last) })
	return f.Blocks[0].First, latest.Last, true
}

// Check reads every value, and the whole file if its name has a checksum.
func (f *File) Check() error {
	for _, e := range f.parts {
		if _, err := f.payload(e); err != nil {
			return err
		}
	}
	name, sealed := ParseName(f.name)
	if !sealed {
		return nil
	}
	sum, err := fileChecksum(f.file)
	if err == nil && sum != name.Checksum {
		err = errors.New("it has changed since it was sealed")
	}
	return err
}

func fileChecksum(r io.ReaderAt) (uint32, error) {
	sum := crc32.New(castagnoli)
	_, err := io.CopyBuffer(sum, io.NewSectionReader(r, 0, maxOffset), make([]byte, 128<<10))
	return sum.Sum32(), err
}

// sealedName returns the name that the file is to have for good.
func (f *File) sealedName(stem string) (Name, error) {
	info, err := f.file.Stat()
	if err != nil {
		return Name{}, err
	}
	name := Name{Stem: stem, First: info.ModTime(), Last: info.ModTime()}
	if first, last, ok := f.Span(); ok {
		name.First, name.Last = time.Unix(0, first), time.Unix(0, last)
	}
	name.Checksum, err = fileChecksum(f.file)
	return name, err
}

// Close releases the file.
func (f *File) Close() error { return f.file.Close() }
