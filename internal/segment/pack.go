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
}

// NewPacker returns a Packer for Create.
func NewPacker() *Packer {
	return &Packer{newPackedStream(Records), newPackedStream(Requests), newPackedStream(Replies), newPieceTable()}
}

func (p *Packer) streams() []*packedStream {
	return []*packedStream{&p.records, &p.requests, &p.replies}
}

func (p *Packer) reset() {
	for _, s := range p.streams() {
		s.size, s.parts, s.dirty, s.ready = 0, 0, false, nil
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
	// encoder is the one that began the present frame.
	encoder         encoder
	thorough, hasty encoder
	// paidUntil is when the bytes given to thorough would have come at thoroughRate.
	paidUntil time.Time
	out       *bytes.Buffer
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
	// These options are valid, and with a concurrency of 1 it starts no goroutine.
	thorough, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(int(s.frameSize())), zstd.WithEncoderCRC(false),
		zstd.WithAllLitEntropyCompression(true)) // or base64 would stay a third larger than its bytes
	return packedStream{stream: s, thorough: thorough, hasty: &huffmanEncoder{windowSize: s.frameSize()}, out: new(bytes.Buffer)}
}

// New request bytes that come faster than thoroughRate, half a million tokens a
// second, are media or a flood. The search for matches gains nothing on the one,
// and would cost more than all the relaying of the other.
const (
	thoroughRate  = 2 << 20 // bytes a second
	thoroughBurst = 8 * time.Second
)

// nextEncoder chooses for a frame that is about to begin.
func (s *packedStream) nextEncoder() encoder {
	if s.stream != Requests {
		return s.thorough
	}
	now := time.Now()
	if s.paidUntil.Before(now) {
		s.paidUntil = now
	}
	if s.paidUntil.Sub(now) > thoroughBurst {
		return s.hasty
	}
	return s.thorough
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
		if s.encoder == s.thorough {
			s.paidUntil = s.paidUntil.Add(time.Duration(n) * time.Second / thoroughRate)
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
	s.ready = append(s.ready, output{uint32((s.size - 1) / s.stream.frameSize()), bytes.Clone(s.out.Bytes())})
	s.out.Reset()
	s.dirty = false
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
