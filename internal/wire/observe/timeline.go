package observe

import (
	"encoding/binary"
	"iter"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A series holds pairs of numbers as varints of their differences from the pair
// before. A token then takes about 7 bytes where an exchange needs 32.
type series struct {
	data []byte
	n    int
	a, b int64
}

func (s *series) add(a, b int64) {
	s.data = binary.AppendVarint(binary.AppendVarint(s.data, a-s.a), b-s.b)
	s.a, s.b = a, b
	s.n++
}

func (s *series) all(yield func(a, b int64) bool) {
	var a, b int64
	for rest := s.data; len(rest) > 0; {
		da, i := binary.Varint(rest)
		db, j := binary.Varint(rest[i:])
		if a, b, rest = a+da, b+db, rest[i+j:]; !yield(a, b) {
			return
		}
	}
}

// A timeline holds the chunks and events of an open reply.
type timeline struct {
	// reads holds times and sizes. Those with one time are one chunk.
	reads series
	// outputs holds the index of a chunk, and a choice above two bits for a blank
	// and one for reasoning.
	outputs    series
	chunkCount int
	// cut says that no more is added.
	cut bool
}

func (tl *timeline) addRead(at time.Duration, size int) {
	if tl.cut {
		return
	}
	if tl.chunkCount == 0 || int64(at) != tl.reads.a {
		tl.chunkCount++
	}
	tl.reads.add(int64(at), int64(size))
}

// addOutputs takes those that the last read completed.
func (tl *timeline) addOutputs(outputs []dialect.Output) {
	if tl.cut {
		return
	}
	for _, o := range outputs {
		value := int64(o.Choice)<<3 | int64(o.Blank)<<1
		if o.Reasoning {
			value |= 1
		}
		tl.outputs.add(int64(tl.chunkCount-1), value)
	}
}

// eachOutput yields what addOutputs took, after the index of its chunk.
func (tl *timeline) eachOutput(oneChoice bool) iter.Seq2[int64, dialect.Output] {
	return func(yield func(int64, dialect.Output) bool) {
		for chunk, value := range tl.outputs.all {
			o := dialect.Output{Choice: int32(value >> 3), Blank: dialect.Blank(value >> 1 & 3), Reasoning: value&1 != 0}
			if oneChoice {
				o.Choice = 0
			}
			if !yield(chunk, o) {
				return
			}
		}
	}
}

func (tl *timeline) held() int { return cap(tl.reads.data) + cap(tl.outputs.data) }

// since turns a time that was observed into an offset from the start.
func since(start, at time.Duration) time.Duration {
	return max((at - start).Round(time.Microsecond), time.Microsecond)
}

func (tl *timeline) chunks(start time.Duration) []capture.Chunk {
	if tl.reads.n == 0 {
		return nil
	}
	chunks := make([]capture.Chunk, 0, tl.chunkCount)
	var last int64
	for at, size := range tl.reads.all {
		if len(chunks) > 0 && at == last {
			chunks[len(chunks)-1].Size += int(size)
			continue
		}
		chunks, last = append(chunks, capture.Chunk{At: since(start, time.Duration(at)), Size: int(size)}), at
	}
	return chunks
}

func (tl *timeline) events(chunks []capture.Chunk, oneChoice bool) []capture.Event {
	type seen struct {
		chunk int64
		after int // the length of events after it
	}
	events := make([]capture.Event, 0, tl.outputs.n)
	latest := make([]seen, 1) // by choice
	for chunk, o := range tl.eachOutput(oneChoice) {
		if o.Blank != 0 {
			continue
		}
		choice := int(o.Choice)
		if choice >= len(latest) {
			latest = append(latest, make([]seen, choice+1-len(latest))...)
		}
		if before := latest[choice]; before.after > 0 && before.chunk == chunk {
			events[before.after-1].Coalesced = true
		}
		events = append(events, capture.Event{At: chunks[chunk].At, Choice: o.Choice, Reasoning: o.Reasoning})
		latest[choice] = seen{chunk, len(events)}
	}
	if len(events) == 0 {
		return nil
	}
	return events
}
