package segment

import (
	"bytes"
	"io"
	"time"

	"github.com/klauspost/compress/zstd"
)

// A Packer holds the compressors and the table of known pieces. They take
// megabytes, so a writer hands one Packer from each segment to the next.
type Packer struct {
	records, requests, replies packedStream
	pieces                     pieceTable
	// values is the space in which a commit's values are put together.
	values []byte
}

// NewPacker returns a Packer for Create.
func NewPacker() *Packer {
	return &Packer{
		records: newPackedStream(Records), requests: newPackedStream(Requests), replies: newPackedStream(Replies),
		pieces: newPieceTable(),
	}
}

func (p *Packer) streams() []*packedStream {
	return []*packedStream{&p.records, &p.requests, &p.replies}
}

func (p *Packer) reset() {
	for _, s := range p.streams() {
		s.size, s.parts, s.dirty, s.ready, s.collected = 0, 0, false, nil, 0
		s.out.Reset()
	}
	p.pieces.reset()
}

// A packedStream compresses one stream. A frame stays open across commits, so
// that light traffic, with a request or two in each, packs as well as heavy.
//
// Its encoder writes to memory, and so cannot fail.
type packedStream struct {
	stream Stream
	// effort began the present frame. It is one of the next three, of which records
	// and replies have only quick. huffmanOnly does not search for matches.
	effort                       *effort
	thorough, quick, huffmanOnly *effort
	// long says that the bytes now written are those of a long body.
	long bool
	// out holds what is ready, up to collected, and then the present frame's rest.
	out       *bytes.Buffer
	collected int
	// size counts the unpacked bytes so far.
	size int64
	// parts counts the stored parts of the frame that was last stored.
	parts, storedFrame uint32
	dirty              bool
	ready              []output
}

// An output is packed bytes of one frame that wait for a commit.
type output struct {
	frame uint32
	data  []byte
}

type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
	Flush() error
}

// An effort is an encoder, and an allowance that bounds the CPU that it takes.
type effort struct {
	encoder
	// rate is in bytes a second; zero means no limit.
	rate int64
	// paidUntil is when the bytes so far would have come at that rate.
	paidUntil time.Time
}

const (
	// thoroughRate is some 60,000 new tokens a second. Above it, the best search for
	// matches would cost more than all the relaying.
	thoroughRate = 256 << 10
	// quickRate is for long bodies, which would use up thoroughRate at once. Above
	// it even the quick search costs a fifth of their relaying.
	quickRate = 2 << 20
	longBody  = 128 << 10
	// burst is how far ahead of its rate an effort may get.
	burst = 8 * time.Second
)

func newPackedStream(s Stream) packedStream {
	newEffort := func(level zstd.EncoderLevel, rate int64) *effort {
		// These options are valid, and with a concurrency of 1 it starts no goroutine.
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
			zstd.WithWindowSize(int(s.frameSize())), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true)) // or base64 would stay a third larger than its bytes
		return &effort{encoder: e, rate: rate}
	}
	if s != Requests { // prose gains from a better search; times and stream frames hardly do
		return packedStream{stream: s, out: new(bytes.Buffer), quick: newEffort(zstd.SpeedFastest, 0)}
	}
	return packedStream{
		stream: s, out: new(bytes.Buffer),
		thorough:    newEffort(zstd.SpeedBetterCompression, thoroughRate),
		quick:       newEffort(zstd.SpeedFastest, quickRate),
		huffmanOnly: &effort{encoder: &huffmanEncoder{windowSize: s.frameSize()}},
	}
}

// charge counts n bytes against the rate, or refunds them if n is negative.
func (e *effort) charge(n int64) {
	if e.rate > 0 {
		e.paidUntil = e.paidUntil.Add(time.Duration(n) * time.Second / time.Duration(e.rate))
	}
}

func (e *effort) affordable() bool {
	now := time.Now()
	if e.paidUntil.Before(now) {
		e.paidUntil = now
	}
	return e.paidUntil.Sub(now) <= burst
}

// nextEffort chooses for a frame that is about to begin.
func (s *packedStream) nextEffort() *effort {
	switch {
	case s.stream != Requests:
		return s.quick
	case !s.long && s.thorough.affordable():
		return s.thorough
	case s.long && s.quick.affordable():
		return s.quick
	}
	return s.huffmanOnly
}

func (s *packedStream) write(p []byte) Range {
	r, frameSize := Range{s.size, int64(len(p))}, s.stream.frameSize()
	for len(p) > 0 {
		used := s.size % frameSize
		if used == 0 {
			s.effort = s.nextEffort()
			s.effort.Reset(s.out)
		}
		n := min(int64(len(p)), frameSize-used)
		_, _ = s.effort.Write(p[:n])
		s.effort.charge(n)
		p, s.size, s.dirty = p[n:], s.size+n, true
		if used+n == frameSize {
			_ = s.effort.Close()
			s.collect()
		}
	}
	return r
}

func (s *packedStream) flush() {
	if s.dirty {
		_ = s.effort.Flush()
		s.collect()
	}
}

func (s *packedStream) collect() {
	s.ready = append(s.ready, output{uint32((s.size - 1) / s.stream.frameSize()), s.out.Bytes()[s.collected:]})
	s.collected, s.dirty = s.out.Len(), false
}

// forget frees the space of what was ready, once it is stored.
func (s *packedStream) forget() {
	rest := s.out.Bytes()[s.collected:]
	s.out.Reset()
	s.out.Write(rest)
	s.ready, s.collected = nil, 0
}

func (s *packedStream) readySize() (n int) {
	for _, o := range s.ready {
		n += len(o.data)
	}
	return n
}

// nextPart returns the key, still without its number, of a frame's next part.
func (s *packedStream) nextPart(frame uint32) key {
	if frame != s.storedFrame {
		s.storedFrame, s.parts = frame, 0
	}
	s.parts++
	return key{kind: kind(s.stream), frame: frame, part: s.parts - 1}
}
