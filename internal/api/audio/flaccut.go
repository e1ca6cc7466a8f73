package audio

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/mewkiz/flac/frame"
)

// flacWindow is how much is read at a time, and where the search for a sample
// gives way to decoding.
const flacWindow = 16 << 10

// flacStream is what decoding needs of a file's metadata.
type flacStream struct {
	framesAt        int64
	blockSize       uint64
	channels, depth int
	width           int // of a sample in a WAV file, in bytes
}

// flacCutter decodes only the frames that a part touches.
func flacCutter(r Recording) (*Cutter, error) {
	start, info := afterID3(r), make([]byte, flacInfoEnd)
	if err := readAt(r, info, start); err != nil {
		return nil, err
	}
	packed := binary.BigEndian.Uint64(info[18:])
	s := flacStream{
		framesAt: start + 4, blockSize: uint64(binary.BigEndian.Uint16(info[10:])),
		channels: int(packed>>41&7) + 1, depth: int(packed>>36&31) + 1,
	}
	if s.depth > 24 {
		return nil, errCodec
	}
	s.width = max(2, (s.depth+7)/8)
	for head, last := make([]byte, 4), false; !last; last = head[0]&0x80 != 0 {
		if err := readAt(r, head, s.framesAt); err != nil {
			return nil, err
		}
		s.framesAt += 4 + int64(bigEndian(head[1:]))
	}
	return &Cutter{pcmFormat(int(packed>>44), s.channels, s.width), s.read}, nil
}

func (s flacStream) read(r Recording, first int64, samples []byte) error {
	frames := s.framesFrom(r, s.seek(r, first))
	for next := first; len(samples) > 0; {
		f, start, err := s.decode(frames)
		if err != nil {
			return fmt.Errorf("flac audio at sample %d: %w", next, err)
		}
		if start > next {
			return fmt.Errorf("flac audio lacks the samples from %d to %d", next, start)
		}
		for ; next < start+int64(f.BlockSize) && len(samples) > 0; next++ {
			for _, channel := range f.Subframes {
				sample := channel.Samples[next-start] << (8*s.width - s.depth)
				for i := range s.width {
					samples[i] = byte(sample >> (8 * i))
				}
				samples = samples[s.width:]
			}
		}
	}
	return nil
}

func (s flacStream) framesFrom(r Recording, at int64) *bufio.Reader {
	return bufio.NewReaderSize(io.NewSectionReader(r, at, r.Size()-at), flacWindow)
}

// seek returns the offset of a frame shortly before a sample. It bisects the file,
// as many have no seek table.
func (s flacStream) seek(r Recording, sample int64) int64 {
	low, high := s.framesAt, r.Size()
	for high-low > flacWindow {
		middle := low + (high-low)/2
		if at, start, ok := s.firstFrame(r, middle, high); ok && start <= sample {
			low = at
		} else {
			high = middle
		}
	}
	return low
}

// firstFrame finds the first frame that begins between two offsets. Samples can
// look like a header, so only a frame that decodes counts.
func (s flacStream) firstFrame(r Recording, from, to int64) (at, start int64, ok bool) {
	scan := s.framesFrom(r, from)
	for at, tries := from, 0; at < to && tries < flacTries; at++ {
		head, _ := scan.Peek(flacHeaderLen)
		if len(head) == 0 {
			break
		}
		if _, ok := parseFLACHeader(head, s.blockSize); ok {
			if _, start, err := s.decode(s.framesFrom(r, at)); err == nil {
				return at, start, true
			}
			tries++
		}
		_, _ = scan.Discard(1) // it has been peeked
	}
	return 0, 0, false
}

var errFLACFrame = errors.New("a frame is damaged or missing")

// decode reads one frame, and returns it with the number of its first sample.
func (s flacStream) decode(frames *bufio.Reader) (f *frame.Frame, start int64, err error) {
	head, _ := frames.Peek(flacHeaderLen)
	h, ok := parseFLACHeader(head, s.blockSize)
	if !ok || h.size > len(head) {
		return nil, 0, errFLACFrame
	}
	defer func() {
		if recover() != nil { // the decoder trusts the sizes within a frame
			err = errFLACFrame
		}
	}()
	// The decoder logs a line for every frame at 24 or 176.4 kHz, so it is shown a
	// header that leaves the rate out. The frame's checksum is then ours to check.
	var original bytes.Buffer
	if _, err := io.CopyN(&original, frames, int64(h.size)); err != nil {
		return nil, 0, err
	}
	shown := bytes.Clone(original.Bytes())
	rateCode := shown[2] & 0xf
	hidden := rateCode == 2 || rateCode == 7
	if hidden {
		shown[2] &^= 0xf
		shown[h.size-1] = byte(crc(shown[:h.size-1], 0x0700) >> 8)
	}
	if f, err = frame.New(io.MultiReader(bytes.NewReader(shown), io.TeeReader(frames, &original))); err != nil {
		return nil, 0, errFLACFrame
	}
	if f.Channels.Count() != s.channels || f.BitsPerSample != 0 && int(f.BitsPerSample) != s.depth {
		return nil, 0, errFLACFrame
	}
	f.BitsPerSample = uint8(s.depth)
	if err = f.Parse(); hidden && (err == nil || strings.Contains(err.Error(), "CRC-16")) {
		ok = crc(original.Bytes(), 0x8005) == 0
	} else {
		ok = err == nil
	}
	if !ok {
		return nil, 0, errFLACFrame
	}
	for _, channel := range f.Subframes {
		if f.BlockSize == 0 || len(channel.Samples) != int(f.BlockSize) {
			return nil, 0, errFLACFrame
		}
	}
	return f, int64(h.first), nil
}
