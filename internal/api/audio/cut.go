package audio

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"time"
)

// A Cutter copies parts of one recording into WAV files, at the recording's own
// sample rate and with all its channels. It holds no samples and no open file.
type Cutter struct {
	// format is the body of a part's "fmt " chunk.
	format []byte
	// read fills samples with those from the frame numbered first. A frame is one
	// sample of each channel.
	read func(r Recording, first int64, samples []byte) error
}

// A Recording is an encoded clip.
type Recording struct {
	*io.SectionReader
	// Path, if not empty, is a file that holds just these bytes.
	Path string
}

// ErrNoFFmpeg is the error for a recording that only ffmpeg can cut, where it is
// not on the PATH.
var ErrNoFFmpeg = errors.New("ffmpeg is not on the PATH")

// errCodec sends a WAV or FLAC file on to ffmpeg.
var errCodec = errors.New("an encoding that is not decoded here")

// NewCutter reads the header of a recording, whose format is as Probe named it.
func NewCutter(r Recording, format string) (c *Cutter, err error) {
	switch format {
	case "wav":
		c, err = wavCutter(r)
	case "flac":
		c, err = flacCutter(r)
	default:
		err = errCodec
	}
	if errors.Is(err, errCodec) {
		return ffmpegCutter(r, format)
	}
	return c, err
}

// Rate returns how many samples of each channel the recording has in a second.
func (c *Cutter) Rate() int {
	rate, _ := wavFrames(c.format)
	return int(rate)
}

// A Part is a stretch of a recording.
type Part struct {
	// Duration and Size are those of the WAV file.
	Duration time.Duration
	Size     int64

	cutter       *Cutter
	first, bytes int64
}

// Part returns the part between the samples that are nearest to start and end,
// which must lie within the recording.
func (c *Cutter) Part(start, end time.Duration) Part {
	rate, frameSize := wavFrames(c.format)
	frameAt := func(t time.Duration) int64 { return int64(math.Round(t.Seconds() * float64(rate))) }
	frames := frameAt(end) - frameAt(start)
	p := Part{cutter: c, first: frameAt(start), bytes: frames * frameSize}
	p.Duration, _ = length(uint64(frames), uint64(rate)) // it is no longer than the recording
	p.Size = int64(len(p.header())) + p.bytes + p.bytes&1
	return p
}

// WAV reads the part from its recording. It is safe for concurrent use.
func (p Part) WAV(r Recording) ([]byte, error) {
	file := make([]byte, p.Size)
	n := copy(file, p.header())
	if err := p.cutter.read(r, p.first, file[n:][:p.bytes]); err != nil {
		return nil, err
	}
	return file, nil
}

func (p Part) header() []byte {
	le, format := binary.LittleEndian, p.cutter.format
	h := le.AppendUint32([]byte("RIFF"), uint32(int64(len("WAVE")+8+len(format)+8)+p.bytes+p.bytes&1))
	h = append(le.AppendUint32(append(h, "WAVEfmt "...), uint32(len(format))), format...)
	return le.AppendUint32(append(h, "data"...), uint32(p.bytes))
}

// pcmFormat returns the "fmt " chunk for whole numbers of width bytes.
func pcmFormat(rate, channels, width int) []byte {
	le := binary.LittleEndian
	f := le.AppendUint16(le.AppendUint16(nil, wavPCM), uint16(channels))
	f = le.AppendUint32(le.AppendUint32(f, uint32(rate)), uint32(rate*channels*width))
	return le.AppendUint16(le.AppendUint16(f, uint16(channels*width)), uint16(8*width))
}

// readAt fills data from an offset.
func readAt(r io.ReaderAt, data []byte, offset int64) error {
	n, err := r.ReadAt(data, offset)
	switch {
	case n == len(data):
		return nil
	case errors.Is(err, io.EOF):
		return errShort
	}
	return err
}

// afterID3 returns the offset that skipID3 would skip to.
func afterID3(r io.ReaderAt) (at int64) {
	head := make([]byte, 10)
	for readAt(r, head, at) == nil {
		switch {
		case has(head, 0, "ID3"):
			at += int64(id3Size(head))
		case head[0] == 0:
			at++
		default:
			return at
		}
	}
	return at
}
