package segment

import (
	"bytes"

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
	return &Packer{
		records:  newPackedStream(Records, zstd.SpeedFastest),
		requests: newPackedStream(Requests, zstd.SpeedFastest),
		replies:  newPackedStream(Replies, zstd.SpeedFastest),
		pieces:   newPieceTable(),
	}
}

func (p *Packer) streams() []*packedStream {
	return []*packedStream{&p.records, &p.requests, &p.replies}
}

func (p *Packer) reset() {
	for _, s := range p.streams() {
		s.size, s.parts, s.dirty, s.ready = 0, 0, false, nil
		s.out.Reset()
	}
	clear(p.pieces.known)
}

// A packedStream compresses one stream. A frame stays open across commits, so
// that light traffic, with a request or two in each, packs as well as heavy.
//
// Its encoder writes to memory, and so cannot fail.
type packedStream struct {
	stream  Stream
	encoder *zstd.Encoder
	out     *bytes.Buffer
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

func newPackedStream(s Stream, level zstd.EncoderLevel) packedStream {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(level), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(int(s.frameSize())), zstd.WithEncoderCRC(false))
	return packedStream{stream: s, encoder: encoder, out: new(bytes.Buffer)}
}

func (s *packedStream) write(p []byte) Range {
	r, frameSize := Range{s.size, int64(len(p))}, s.stream.frameSize()
	for len(p) > 0 {
		used := s.size % frameSize
		if used == 0 {
			s.encoder.Reset(s.out)
		}
		n := min(int64(len(p)), frameSize-used)
		_, _ = s.encoder.Write(p[:n])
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
