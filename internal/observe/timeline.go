package observe

import (
	"encoding/binary"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dialect"
)

// A series holds times with a number each, as varints: about six bytes an entry
// where an exchange needs sixteen.
type series struct {
	data []byte
	n    int
	last time.Duration
}

func (s *series) add(at time.Duration, value int) {
	s.data = binary.AppendUvarint(binary.AppendVarint(s.data, int64(at-s.last)), uint64(value))
	s.last = at
	s.n++
}

func (s *series) all(yield func(at time.Duration, value int) bool) {
	var at time.Duration
	for rest := s.data; len(rest) > 0; {
		gap, i := binary.Varint(rest)
		value, j := binary.Uvarint(rest[i:])
		if at, rest = at+time.Duration(gap), rest[i+j:]; !yield(at, int(value)) {
			return
		}
	}
}

// A timeline holds the chunks and events of an open reply.
type timeline struct {
	reads, outputs series
	// cut says that no more is added.
	cut bool
}

func (tl *timeline) addRead(at time.Duration, size int) {
	if !tl.cut {
		tl.reads.add(at, size)
	}
}

func (tl *timeline) addOutputs(at time.Duration, outputs []dialect.Output) {
	if tl.cut {
		return
	}
	for _, o := range outputs {
		value := int(o.Choice) << 1
		if o.Reasoning {
			value |= 1
		}
		tl.outputs.add(at, value)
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
	chunks := make([]capture.Chunk, 0, tl.reads.n)
	var last time.Duration
	for at, size := range tl.reads.all {
		if len(chunks) > 0 && at == last {
			chunks[len(chunks)-1].Size += size
			continue
		}
		chunks, last = append(chunks, capture.Chunk{At: since(start, at), Size: size}), at
	}
	return chunks
}

func (tl *timeline) events(start time.Duration) []capture.Event {
	if tl.outputs.n == 0 {
		return nil
	}
	type seen struct {
		at    time.Duration
		after int // the length of events after it
	}
	events := make([]capture.Event, 0, tl.outputs.n)
	latest := make([]seen, 1) // by choice
	for at, value := range tl.outputs.all {
		choice := value >> 1
		if choice >= len(latest) {
			latest = append(latest, make([]seen, choice+1-len(latest))...)
		}
		if before := latest[choice]; before.after > 0 && before.at == at {
			events[before.after-1].Coalesced = true
		}
		events = append(events, capture.Event{At: since(start, at), Choice: int32(choice), Reasoning: value&1 != 0})
		latest[choice] = seen{at, len(events)}
	}
	return events
}
