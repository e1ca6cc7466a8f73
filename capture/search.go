package capture

import (
	"bytes"
	"context"
	"iter"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// Search looks through the records on all cores without decoding them, and returns
// a form of ExchangesContext that reads only what it found. That is every exchange
// whose ID ends in one of the texts, or that has one as a whole id, session, label
// or other field. A few more may be among them. Bodies are not searched.
func (r *Reader) Search(ctx context.Context, texts ...string) func(Query) iter.Seq2[*Exchange, error] {
	return r.search(ctx, Query{}, texts)
}

func (r *Reader) search(ctx context.Context, within Query, texts []string) func(Query) iter.Seq2[*Exchange, error] {
	found := hits{}
	unpackers := make([]*segment.Unpacker, min(runtime.GOMAXPROCS(0), maxSearchers))
	for i := range unpackers {
		unpackers[i] = segment.NewUnpacker()
	}
	for _, s := range r.sourcesOf(within) {
		if h := searchSegment(ctx, s, &within, newPattern(s.run, texts), unpackers); h.blocks == nil || slices.Contains(h.blocks, true) {
			found[s] = h
		}
	}
	return func(q Query) iter.Seq2[*Exchange, error] {
		return func(yield func(*Exchange, error) bool) {
			if ctx.Err() != nil {
				yield(nil, context.Cause(ctx))
				return
			}
			m := newMerger(r, q)
			m.hits = found
			m.merge(ctx, slices.DeleteFunc(r.sourcesOf(q), func(s *source) bool { return found[s] == nil }))(yield)
		}
	}
}

const maxSearchers = 8

// hits limits a merger to what a search found. Nil hits are no limit.
type hits map[*source]*segmentHits

type segmentHits struct {
	pattern
	// blocks marks those with a match, and those that cannot be read, so that the
	// merger reports them. It is nil if the whole segment could not be.
	blocks []bool
}

func (h hits) inBlock(s *source, i int) bool {
	return h == nil || i >= len(h[s].blocks) || h[s].blocks[i]
}

func (h hits) inRecord(s *source, record []byte) bool { return h == nil || h[s].matches(record) }

func searchSegment(ctx context.Context, s *source, within *Query, p pattern, unpackers []*segment.Unpacker) *segmentHits {
	h := &segmentHits{pattern: p}
	f, err := s.open()
	if err != nil {
		return h
	}
	defer s.release(f)
	h.blocks = make([]bool, len(f.Blocks))
	var searchers sync.WaitGroup
	for n, unpacker := range unpackers {
		// Each takes a stretch, since neighbouring blocks share compressed frames.
		from, to := len(f.Blocks)*n/len(unpackers), len(f.Blocks)*(n+1)/len(unpackers)
		searchers.Go(func() {
			var data []byte
			for i := from; i < to && ctx.Err() == nil; i++ {
				if b := f.Blocks[i]; within.overlaps(b.First, b.Last) {
					var err error
					data, err = unpacker.Append(data[:0], f, segment.Records, b.Range)
					h.blocks[i] = err != nil || p.matchesBlock(data, b.Count)
				}
			}
		})
	}
	searchers.Wait()
	return h
}

// A pattern is what a search looks for in the records of one run.
type pattern struct {
	// fields are the texts as a record holds them, each behind its length.
	fields [][]byte
	// endings are those of a slash and the number.
	endings [][]byte
}

func newPattern(run string, texts []string) (p pattern) {
	for _, text := range texts {
		var field encoder
		field.string(text)
		p.fields = append(p.fields, field)
		ending := text
		if head, number, ok := strings.Cut(text, "/"); ok && strings.HasSuffix(run, head) {
			ending = "/" + number
		}
		if digits := strings.TrimPrefix(ending, "/"); digits != "" && strings.Trim(digits, "0123456789") == "" {
			p.endings = append(p.endings, []byte(ending))
		}
	}
	return p
}

func (p *pattern) matchesBlock(data []byte, count int) bool {
	if p.hasField(data) {
		return true
	}
	records := segment.NewScanner(data)
	for i := 0; i < count && len(p.endings) > 0; i++ {
		if records.Uint(); p.hasEnding(records.Bytes()) {
			return true
		}
	}
	return false
}

func (p *pattern) matches(record []byte) bool { return p.hasField(record) || p.hasEnding(record) }

func (p *pattern) hasField(data []byte) bool {
	return slices.ContainsFunc(p.fields, func(field []byte) bool { return bytes.Contains(data, field) })
}

// hasEnding is also true of a malformed record, which the merger then reports.
func (p *pattern) hasEnding(record []byte) bool {
	if len(p.endings) == 0 {
		return false
	}
	number, err := numberOf(record)
	var space [24]byte
	id := strconv.AppendUint(append(space[:0], '/'), number, 10)
	return err != nil || slices.ContainsFunc(p.endings, func(ending []byte) bool { return bytes.HasSuffix(id, ending) })
}

// numberOf passes over the fields that encoder.exchange puts before the number.
func numberOf(record []byte) (uint64, error) {
	const texts, headers, ints = 11, 2, 14
	s := segment.NewScanner(record)
	s.Uint()
	for range texts {
		s.Bytes()
	}
	for range headers {
		for range 2 * s.Count() {
			s.Bytes()
		}
	}
	for range ints {
		s.Uint()
	}
	number := s.Uint()
	return number, s.Err()
}
