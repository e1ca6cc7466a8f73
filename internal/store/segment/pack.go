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
	clear(p.pieces.rows)
}

// A packedStream compresses one stream. A frame stays open across commits, so
// that light traffic, with a request or two in each, packs as well as heavy.
//
// Its encoder writes to memory, and so cannot fail.
type packedStream struct {
	stream Stream
	// encoder began the present frame. It is one of the next two: full zstd, which
	// searches for matches, or entropy coding alone.
	encoder               encoder
	matching, huffmanOnly encoder
	// paidUntil is when the bytes given to matching would have come at matchingRate.
	paidUntil time.Time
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

func newPackedStream(s Stream) packedStream {
	level := zstd.SpeedFastest
	if s == Requests {
		level = zstd.SpeedBetterCompression // prose gains from it; times and stream frames hardly do
	}
	// These options are valid, and with a concurrency of 1 it starts no goroutine.
	matching, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(int(s.frameSize())), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true)) // or base64 would stay a third larger than its bytes
	return packedStream{stream: s, matching: matching, huffmanOnly: &huffmanEncoder{windowSize: s.frameSize()}, out: new(bytes.Buffer)}
}

// New request bytes that come faster than matchingRate, some 60,000 tokens a
// second, are media or a flood. The search for matches gains nothing on the one,
// and would cost more than all the relaying of the other.
const (
	matchingRate  = 256 << 10 // bytes a second
	matchingBurst = 8 * time.Second
)

// charge counts n bytes against matchingRate, or refunds them if n is negative.
func (s *packedStream) charge(n int64) {
	s.paidUntil = s.paidUntil.Add(time.Duration(n) * time.Second / matchingRate)
}

// nextEncoder chooses for a frame that is about to begin.
func (s *packedStream) nextEncoder() encoder {
	if s.stream != Requests {
		return s.matching
	}
	now := time.Now()
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	if s.paidUntil.Sub(now) > matchingBurst {
		return s.huffmanOnly
	}
	return s.matching
}

func (s *packedStream) write(p []byte) Range {
	r, frameSize := Range{s.size, int64(len(p))}, s.stream.frameSize()
	for len(p) > 0 {
		used := s.size % frameSize
		if used == 0 {
			s.encoder = s.nextEncoder()
			s.encoder.Reset(s.out)
		}
		n := min(int64(len(p)), frameSize-used)
		_, _ = s.encoder.Write(p[:n])
		if s.encoder == s.matching {
			s.charge(n)
		}
		p, s.size, s.dirty = p[n:], s.size+n, true
		if used+n == frameSize {
			_ = s.encoder.Close()
			s.collect()
		}
	}
	return r
}

func (s *packedStream) flush() {
	if s.dirty {
		_ = s.encoder.Flush()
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
