package capture

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A merger merges segments by start. It opens each segment, and each block, only
// when its first start is reached, and lets go of it after its last.
type merger struct {
	reader   *Reader
	query    Query
	hits     hits
	unpacker *segment.Unpacker
	decoder  decoder
	cursors  cursorHeap
	// segments counts the open ones.
	segments int
}

// An openSegment is a source that is being merged.
type openSegment struct {
	*source
	file *segment.File
	// cursors counts those that still need the file.
	cursors int
}

// A cursor stands in one block, at the record that starts at start. Until its
// block is loaded it also stands for the blocks after it.
type cursor struct {
	segment *openSegment
	block   int
	loaded  bool
	start   int64
	record  []byte
	rest    segment.Scanner
	// left counts the block's records from the present one on.
	left int
}

type cursorHeap []*cursor

func (h cursorHeap) Len() int      { return len(h) }
func (h cursorHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *cursorHeap) Push(c any)   { *h = append(*h, c.(*cursor)) }

// Less breaks ties by where the records lie, so every read has the same order.
func (h cursorHeap) Less(i, j int) bool {
	a, b := h[i], h[j]
	if a.start != b.start {
		return a.start < b.start
	}
	return cmp.Or(cmp.Compare(a.segment.rank, b.segment.rank), cmp.Compare(a.place().Offset, b.place().Offset)) < 0
}

func (h *cursorHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return c
}

func (c *cursor) place() segment.Block { return c.segment.file.Blocks[c.block] }

func newMerger(r *Reader, q Query) *merger {
	return &merger{reader: r, query: q, unpacker: segment.NewUnpacker()}
}

// merge takes sources in order of their first start.
func (m *merger) merge(ctx context.Context, sources []*source) iter.Seq2[*Exchange, error] {
	return func(yield func(*Exchange, error) bool) {
		defer func() {
			for len(m.cursors) > 0 {
				m.popCursor()
			}
		}()
		for len(sources) > 0 || len(m.cursors) > 0 {
			if ctx.Err() != nil {
				yield(nil, context.Cause(ctx))
				return
			}
			if len(sources) > 0 && (len(m.cursors) == 0 || sources[0].first <= m.cursors[0].start) {
				if err := m.open(sources[0]); err != nil {
					yield(nil, err)
					return
				}
				sources = sources[1:]
			} else if c := m.cursors[0]; !c.loaded {
				m.load(c)
			} else if x := m.take(c); x != nil && !yield(x, nil) {
				return
			}
		}
	}
}

func (m *merger) open(s *source) error {
	f, err := s.open()
	switch {
	case fatal(err):
		return fmt.Errorf("reading %s: %w", s.path, err)
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("it was deleted while the capture was being read")
	}
	if err != nil {
		m.reader.noteDamage(s.path, err, func(l *damageLog) { l.whole = true })
		return nil
	}
	if f.Fault != nil {
		m.reader.noteDamage(s.path, f.Fault, func(l *damageLog) { l.uncounted = true })
	}
	open := &openSegment{source: s, file: f}
	if m.queueBlock(open, 0); open.cursors == 0 {
		s.release(f)
		return nil
	}
	m.segments++
	m.sizeCache()
	return nil
}

// sizeCache makes room for the frames in which the open segments stand and, if
// bodies are read, for the earlier turns that their requests point back to.
func (m *merger) sizeCache() {
	if m.query.RequestBodies || m.query.ReplyBodies {
		m.unpacker.Share(min(32+2*m.segments, 96)<<20, 4*m.segments)
	} else {
		m.unpacker.Share(min(2<<20+m.segments*(64<<10), 32<<20), m.segments)
	}
}

// queueBlock adds a cursor for the first block, from the given one on, that the
// query concerns.
func (m *merger) queueBlock(s *openSegment, from int) {
	for i := from; i < len(s.file.Blocks); i++ {
		if b := s.file.Blocks[i]; b.Count > 0 && m.query.overlaps(b.First, b.Last) && !s.read.covers(b, b.Last) && m.hits.inBlock(s.source, i) {
			s.cursors++
			heap.Push(&m.cursors, &cursor{segment: s, block: i, start: b.First, left: b.Count})
			return
		}
	}
}

// load reads the block of c, which is at the top of the heap and stays there.
func (m *merger) load(c *cursor) {
	m.queueBlock(c.segment, c.block+1)
	data, err := m.read(c.segment, segment.Records, []segment.Range{c.place().Range})
	if err != nil {
		m.dropBlock(c, err)
		return
	}
	c.loaded, c.rest = true, segment.NewScanner(data)
	m.advance(c)
}

// advance moves c, the top of the heap, to its next record.
func (m *merger) advance(c *cursor) {
	if c.left == 0 {
		m.popCursor()
		return
	}
	c.start += int64(c.rest.Uint())
	if c.record = c.rest.Bytes(); c.rest.Err() != nil {
		m.dropBlock(c, c.rest.Err())
		return
	}
	heap.Fix(&m.cursors, 0)
}

// dropBlock gives up the rest of the block at the top of the heap.
func (m *merger) dropBlock(c *cursor, cause error) {
	m.reader.noteDamage(c.segment.path, cause, func(l *damageLog) { l.blocks[c.place().Offset] = c.left })
	m.popCursor()
}

func (m *merger) popCursor() {
	s := heap.Pop(&m.cursors).(*cursor).segment
	if s.cursors--; s.cursors == 0 {
		s.release(s.file)
		m.segments--
	}
}

// take consumes the record at the top of the heap. It returns nil if the query
// does not select it.
func (m *merger) take(c *cursor) *Exchange {
	var selected *Exchange
	if m.query.takesStart(c.start) && !c.segment.read.covers(c.place(), c.start) && m.hits.inRecord(c.segment.source, c.record) {
		x, refs, err := m.decoder.exchange(c.record, c.start)
		if err != nil {
			m.dropBlock(c, err)
			return nil
		}
		if m.query.matches(x) {
			x.Run, selected = c.segment.run, x
			m.fill(c.segment, x, refs)
		}
	}
	c.left--
	m.advance(c)
	return selected
}

// fill reads the bodies that the query asks for.
func (m *merger) fill(s *openSegment, x *Exchange, refs references) {
	body := func(stream segment.Stream, ref reference, lost *bool) []byte {
		data, err := m.body(s, stream, ref)
		if err != nil {
			*lost = true
			m.reader.noteDamage(s.path, err, func(l *damageLog) { l.bodies[x.Number] = true })
		}
		return data
	}
	if m.query.RequestBodies {
		x.Request.Body = body(segment.Requests, refs.request, &x.Lost.RequestBody)
		x.Request.Shape = body(segment.Requests, refs.shape, &x.Lost.RequestBody)
	}
	if m.query.ReplyBodies {
		x.Reply.Body = body(refs.replyStream, refs.reply, &x.Lost.ReplyBody)
	}
}

func (m *merger) body(s *openSegment, stream segment.Stream, ref reference) ([]byte, error) {
	if !ref.present {
		return nil, nil
	}
	var ranges []segment.Range
	for scanner := segment.NewScanner(ref.ranges); scanner.Len() > 0; {
		ranges = append(ranges, scanner.Range())
	}
	data, err := m.read(s, stream, ranges)
	if err == nil && segment.Checksum(data) != ref.checksum {
		return nil, errors.New("a body does not match its checksum")
	}
	return data, err
}

func (m *merger) read(s *openSegment, stream segment.Stream, ranges []segment.Range) ([]byte, error) {
	var size int64
	for _, r := range ranges {
		if size += r.Size; size > maxBody {
			return nil, segment.ErrMalformed
		}
	}
	// Caps the buffer allocated for a size that a damaged record may overstate.
	const maxPrealloc = 32 << 20
	data := make([]byte, 0, min(size, maxPrealloc))
	for _, r := range ranges {
		var err error
		if data, err = m.unpacker.Append(data, s.file, stream, r); err != nil {
			return nil, err
		}
	}
	return data, nil
}
