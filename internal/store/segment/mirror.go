package segment

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// A mirror is a database whose bbolt works on a file in memory, and which copies
// the pages of each commit to the segment with system calls.
//
// bbolt reads through a mapping. A goroutine that waits for a mapped page of a
// stalled disk cannot be preempted, so the next garbage collection would stop the
// whole process. One that waits in a system call holds up nobody.
//
// To append, bbolt reads only the meta pages, the free list and the last page at
// each level of the tree. The rest of the file in memory is left as holes.
type mirror struct {
	disk diskFile
	// memory and db are nil after a failed update, which leaves them ahead of the disk.
	memory *os.File
	db     *bbolt.DB
	// stored is the last commit that reached the disk.
	stored commitPages
	// untrimmed counts the bytes that memory has gained since it was last emptied.
	untrimmed int64
	buffer    []byte
}

// A diskFile is the segment, as a mirror uses it.
type diskFile interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	syncData() error
}

const (
	metaPages = 2 * pageSize
	// trimSize is how much stored data may linger in memory.
	trimSize = 1 << 20
)

// commitPages is what a mirror must know of one commit to make the next.
type commitPages struct {
	size int64
	// needed holds what bbolt will read again, beginning with the meta pages.
	needed []extent
	// ids has the needed pages of the tree, and their children. bbolt copies on
	// write, so any other page that the next commit leads to is a new one.
	ids map[uint64]bool
}

type extent struct {
	offset int64
	data   []byte
}

// open starts bbolt on the last stored commit, or on an empty file before the first.
func (m *mirror) open() (err error) {
	if m.memory, err = createInMemory(); err != nil {
		return err
	}
	if err = m.trim(); err == nil {
		m.db, err = openBolt(m.memory, false)
	}
	if err != nil {
		m.closeMemory()
	}
	return err
}

// trim leaves in memory only what bbolt needs.
func (m *mirror) trim() error {
	m.untrimmed = 0
	err := cmp.Or(m.memory.Truncate(0), m.memory.Truncate(m.stored.size))
	for _, e := range m.stored.needed {
		_, writeErr := m.memory.WriteAt(e.data, e.offset)
		err = cmp.Or(err, writeErr)
	}
	return err
}

func (m *mirror) update(change func(*bbolt.Tx) error) (size int64, err error) {
	if m.db == nil {
		if err := m.open(); err != nil {
			return 0, err
		}
	}
	usable := false
	defer func() {
		if !usable {
			m.closeMemory()
		}
	}()
	if err := m.db.Update(change); err != nil {
		return 0, err
	}
	next, written, err := m.lastCommit()
	if err != nil {
		return 0, fmt.Errorf("listing the pages of a commit: %w", err)
	}
	if err := m.copyPages(written); err != nil {
		return 0, err
	}
	if err = m.writeMeta(next); err != nil && !errors.Is(err, ErrUnsynced) {
		return 0, err
	}
	m.stored = next
	usable = m.untrimmed < trimSize || m.trim() == nil
	return next.size, err
}

// lastCommit describes the newest commit in memory, and lists the pages it wrote.
func (m *mirror) lastCommit() (commitPages, []Range, error) {
	newest, _ := readMeta(m.memory)
	size := int64(newest.pages) * pageSize
	w := commitWalk{tree: newTree(m.memory, size), old: m.stored.ids, commit: commitPages{size: size, ids: map[uint64]bool{}}}
	w.keep(Range{0, metaPages})
	w.visit(newest.freelist, true)
	if root := w.visit(newest.root, true); w.err == nil {
		var top page
		// A small bucket lies inside the root page.
		if top, _, w.err = w.tree.bucket(root); w.err == nil && le.Uint64(top.head) != 0 {
			w.visit(le.Uint64(top.head), true)
		}
	}
	return w.commit, w.written, w.err
}

// A commitWalk goes through the pages that are new, and those that bbolt needs.
type commitWalk struct {
	tree    *tree
	old     map[uint64]bool
	commit  commitPages
	written []Range
	err     error
}

func (w *commitWalk) visit(id uint64, needed bool) (p page) {
	if w.err != nil || w.old[id] && !needed {
		return p
	}
	if p, w.err = w.tree.page(id); w.err != nil {
		return p
	}
	whole := Range{p.offset, (1 + p.overflow()) * pageSize}
	if !w.old[id] {
		w.written = append(w.written, whole)
	}
	if needed {
		w.commit.ids[id] = true
		w.keep(whole)
	}
	for i := 0; p.flags() == branchPage && i < p.count(); i++ {
		if needed {
			w.commit.ids[p.child(i)] = true
		}
		w.visit(p.child(i), needed && i == p.count()-1)
	}
	return p
}

func (w *commitWalk) keep(r Range) {
	data := make([]byte, r.Size)
	_, w.err = w.tree.r.ReadAt(data, r.Offset)
	w.commit.needed = append(w.commit.needed, extent{r.Offset, data})
}

// copyPages makes pages durable. No stored commit leads to them yet.
func (m *mirror) copyPages(pages []Range) error {
	if m.buffer == nil {
		m.buffer = make([]byte, 256<<10)
	}
	slices.SortFunc(pages, func(a, b Range) int { return cmp.Compare(a.Offset, b.Offset) })
	for len(pages) > 0 {
		run := pages[0]
		for pages = pages[1:]; len(pages) > 0 && pages[0].Offset == run.Offset+run.Size; pages = pages[1:] {
			run.Size += pages[0].Size
		}
		m.untrimmed += run.Size
		_, err := io.CopyBuffer(io.NewOffsetWriter(m.disk, run.Offset), io.NewSectionReader(m.memory, run.Offset, run.Size), m.buffer)
		if err != nil {
			return err
		}
	}
	return m.disk.syncData()
}

func (c commitPages) metas() []byte {
	if c.needed == nil {
		return nil
	}
	return c.needed[0].data
}

// writeMeta makes a commit visible and durable. If that fails it takes the commit
// back, so that its exchanges can be stored elsewhere without being there twice.
func (m *mirror) writeMeta(next commitPages) error {
	before, after, offset := m.stored.metas(), next.metas(), int64(0)
	// Only the page that changed is written, so a torn write leaves the other.
	switch {
	case before == nil:
	case bytes.Equal(before[:pageSize], after[:pageSize]):
		before, after, offset = before[pageSize:], after[pageSize:], pageSize
	default:
		before, after = before[:pageSize], after[:pageSize]
	}
	_, err := m.disk.WriteAt(after, offset)
	visible := err == nil
	if visible {
		err = m.disk.syncData()
	}
	if err == nil || before == nil { // nobody reads a file before its first commit
		return err
	}
	if _, undoErr := m.disk.WriteAt(before, offset); undoErr != nil && visible {
		return fmt.Errorf("%w: %w", ErrUnsynced, err)
	}
	_ = m.disk.syncData() // the first error is reported
	return err
}

func (m *mirror) overwritten() bool {
	want := m.stored.metas()
	got := make([]byte, len(want))
	_, err := m.disk.ReadAt(got, 0)
	return err == nil && !bytes.Equal(got, want)
}

func (m *mirror) closeMemory() {
	if m.db != nil {
		_ = m.db.Close() // what matters is on the disk
	}
	_ = m.memory.Close() // bbolt has closed it, unless it never took it
	m.db, m.memory = nil, nil
}

func (m *mirror) close() {
	m.closeMemory()
	_ = m.disk.Close() // every commit was synced already
}
