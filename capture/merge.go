package capture

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io/fs"
	"iter"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A pass merges segments by start. It opens each segment, and each block, only
// when its first start is reached, and lets go of it after its last.
type pass struct {
	reader   *Reader
	query    Query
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

// Less breaks ties by where the records lie, so every pass has the same order.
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

func newPass(r *Reader, q Query) *pass {
	return &pass{reader: r, query: q, unpacker: segment.NewUnpacker()}
}

// merge takes sources in order of their first start.
func (p *pass) merge(sources []*source) iter.Seq2[*Exchange, error] {
	return func(yield func(*Exchange, error) bool) {
		defer func() {
			for len(p.cursors) > 0 {
				p.retire()
			}
		}()
		for len(sources) > 0 || len(p.cursors) > 0 {
			if len(sources) > 0 && (len(p.cursors) == 0 || sources[0].first <= p.cursors[0].start) {
				if err := p.open(sources[0]); err != nil {
					yield(nil, err)
					return
				}
				sources = sources[1:]
			} else if c := p.cursors[0]; !c.loaded {
				p.load(c)
			} else if x := p.take(c); x != nil && !yield(x, nil) {
				return
			}
		}
	}
}

func (p *pass) open(s *source) error {
	f, err := s.open()
	switch {
	case fatal(err):
		return fmt.Errorf("reading %s: %w", s.path, err)
	case errors.Is(err, fs.ErrNotExist):
		err = errors.New("it was deleted while the capture was being read")
	}
	if err != nil {
		p.reader.note(s.path, err, func(l *damageLog) { l.whole = true })
		return nil
	}
	if f.Fault != nil {
		p.reader.note(s.path, f.Fault, func(l *damageLog) { l.uncounted = true })
	}
	open := &openSegment{source: s, file: f}
	if p.queueBlock(open, 0); open.cursors == 0 {
		s.release(f)
		return nil
	}
	p.segments++
	p.sizeCache()
	return nil
}

// sizeCache makes room for the frames in which the open segments stand and, if
// bodies are read, for the earlier turns that their requests point back to.
func (p *pass) sizeCache() {
	if p.query.RequestBodies || p.query.ReplyBodies {
		p.unpacker.Share(min(32+2*p.segments, 96)<<20, 4*p.segments)
	} else {
		p.unpacker.Share(min(2<<20+p.segments*(64<<10), 32<<20), p.segments)
	}
}

// queueBlock adds a cursor for the first block, from the given one on, that the
// query concerns.
func (p *pass) queueBlock(s *openSegment, from int) {
	for i := from; i < len(s.file.Blocks); i++ {
		if b := s.file.Blocks[i]; b.Count > 0 && p.query.overlaps(b.First, b.Last) {
			s.cursors++
			heap.Push(&p.cursors, &cursor{segment: s, block: i, start: b.First, left: b.Count})
			return
		}
	}
}

// load reads the block of c, which is at the top of the heap and stays there.
func (p *pass) load(c *cursor) {
	p.queueBlock(c.segment, c.block+1)
	data, err := p.read(c.segment, segment.Records, []segment.Range{c.place().Range})
	if err != nil {
		p.lose(c, err)
		return
	}
	c.loaded, c.rest = true, segment.NewScanner(data)
	p.advance(c)
}

// advance moves c, the top of the heap, to its next record.
func (p *pass) advance(c *cursor) {
	if c.left == 0 {
		p.retire()
		return
	}
	c.start += int64(c.rest.Uint())
	if c.record = c.rest.Bytes(); c.rest.Err() != nil {
		p.lose(c, c.rest.Err())
		return
	}
	heap.Fix(&p.cursors, 0)
}

// lose gives up the rest of the block at the top of the heap.
func (p *pass) lose(c *cursor, cause error) {
	p.reader.note(c.segment.path, cause, func(l *damageLog) { l.blocks[c.place().Offset] = c.left })
	p.retire()
}

func (p *pass) retire() {
	s := heap.Pop(&p.cursors).(*cursor).segment
	if s.cursors--; s.cursors == 0 {
		s.release(s.file)
		p.segments--
	}
}

// take consumes the record at the top of the heap. It returns nil if the query
// does not select it.
func (p *pass) take(c *cursor) *Exchange {
	var selected *Exchange
	if p.query.overlaps(c.start, c.start) {
		x, refs, err := p.decoder.exchange(c.record, c.start)
		if err != nil {
			p.lose(c, err)
			return nil
		}
		if p.query.matches(x) {
			x.Run, selected = c.segment.run, x
			p.fill(c.segment, x, refs)
		}
	}
	c.left--
	p.advance(c)
	return selected
}

// fill reads the bodies that the query asks for.
func (p *pass) fill(s *openSegment, x *Exchange, refs references) {
	body := func(stream segment.Stream, ref reference, lost *bool) []byte {
		data, err := p.body(s, stream, ref)
		if err != nil {
			*lost = true
			p.reader.note(s.path, err, func(l *damageLog) { l.bodies[x.Number] = true })
		}
		return data
	}
	if p.query.RequestBodies {
		x.Request.Body = body(segment.Requests, refs.request, &x.Lost.RequestBody)
		x.Request.Shape = body(segment.Requests, refs.shape, &x.Lost.RequestBody)
	}
	if p.query.ReplyBodies {
		x.Reply.Body = body(refs.replyStream, refs.reply, &x.Lost.ReplyBody)
	}
}

func (p *pass) body(s *openSegment, stream segment.Stream, ref reference) ([]byte, error) {
	if !ref.present {
		return nil, nil
	}
	var ranges []segment.Range
	for scanner := segment.NewScanner(ref.ranges); scanner.Len() > 0; {
		ranges = append(ranges, scanner.Range())
	}
	data, err := p.read(s, stream, ranges)
	if err == nil && segment.Checksum(data) != ref.checksum {
		return nil, errors.New("a body does not match its checksum")
	}
	return data, err
}

func (p *pass) read(s *openSegment, stream segment.Stream, ranges []segment.Range) ([]byte, error) {
	var size int64
	for _, r := range ranges {
		if size += r.Size; size > maxBody {
			return nil, segment.ErrMalformed
		}
	}
	// Past this much, the slice grows only as the bytes turn out to be there.
	const trusted = 32 << 20
	data := make([]byte, 0, min(size, trusted))
	for _, r := range ranges {
		var err error
		if data, err = p.unpacker.Append(data, s.file, stream, r); err != nil {
			return nil, err
		}
	}
	return data, nil
}
