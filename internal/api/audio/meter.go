package audio

import (
	"bytes"
	"encoding/binary"
	"time"
)

// A Meter says how much of a stream could be played so far. It takes WAV, MP3,
// AAC (ADTS), Ogg and FLAC cut anywhere, also as several files in a row, and holds
// at most one frame or page. The zero Meter is ready for use.
type Meter struct {
	// step reads what data begins with, and returns its size: 0 if it needs more
	// bytes, and above len(data) to pass over some that have yet to come.
	step func(m *Meter, data []byte) int
	held []byte
	skip int

	signed, lost bool
	// The current file has count units at rate a second, of which the encoder added
	// padding. earlier is the length of the files before it.
	count, rate, padding uint64
	earlier              time.Duration

	wav struct {
		block, left uint64
		odd         bool
	}
	ogg struct {
		oggStream
		serial uint32
	}
	flac struct {
		blockSize uint64
		sum       uint16
		header    []byte
	}
}

// Write takes the next bytes, and does not keep p.
func (m *Meter) Write(p []byte) {
	if m.step == nil {
		m.step = (*Meter).begin
	}
	if len(m.held) > 0 {
		m.held = append(m.held, p...)
		p = m.held
	}
	for !m.lost {
		n := min(m.skip, len(p))
		if p, m.skip = p[n:], m.skip-n; len(p) == 0 {
			break
		}
		if m.skip = m.step(m, p); m.skip == 0 {
			break
		}
	}
	if m.lost {
		p = nil
	}
	m.held = append(m.held[:0], p...)
}

// Known reports whether the bytes so far are of a format that the Meter can follow.
func (m *Meter) Known() bool { return !m.lost }

// HasSignature reports whether the stream began with a format's magic bytes. Bare
// samples may pass for a frame of MP3 or AAC, but not for those.
func (m *Meter) HasSignature() bool { return m.signed }

// Playable is the length of the whole frames so far.
func (m *Meter) Playable() time.Duration { return m.lengthOf(m.count) }

// Length is Playable without the silence that the encoder says it added.
func (m *Meter) Length() time.Duration { return m.lengthOf(m.count - min(m.padding, m.count)) }

// Held returns how many bytes of memory the Meter holds beyond its own size.
func (m *Meter) Held() int { return cap(m.held) }

func (m *Meter) lengthOf(count uint64) time.Duration {
	d, _ := length(count, m.rate) // 0 before a header has given the rate
	return min(m.earlier+d, maxDuration)
}

func (m *Meter) beginFile(rate uint64) {
	m.earlier, m.count, m.padding, m.rate = m.Length(), 0, 0, rate
}

func (m *Meter) giveUp() int {
	m.lost = true
	return 0
}

// begin reads the start of a file.
func (m *Meter) begin(data []byte) int {
	if len(data) < 12 {
		return 0
	}
	switch {
	case has(data, 0, "ID3"):
		m.signed = true
		return id3Size(data)
	case isWAV(data):
		m.signed, m.step = true, (*Meter).wavChunk
		return 12
	case isFLAC(data):
		m.signed, m.step = true, (*Meter).flacBlock
		return 4
	case has(data, 0, "OggS"):
		m.signed, m.step = true, (*Meter).oggPage
	case data[0] == 0 && m.signed: // padding that a tag's size leaves out
		return 1
	default:
		m.step = (*Meter).mpegFrame
	}
	return m.step(m, data)
}

// wavChunk reads a chunk before the samples.
func (m *Meter) wavChunk(data []byte) int {
	const maxFormat = 1 << 10
	if len(data) < 8 {
		return 0
	}
	le := binary.LittleEndian
	size := uint64(le.Uint32(data[4:]))
	switch {
	case has(data, 0, "data"):
		if m.wav.block == 0 {
			return m.giveUp()
		}
		m.wav.left, m.wav.odd, m.step = size, size&1 == 1, (*Meter).wavSamples
		return 8
	case !has(data, 0, "fmt "):
	case size < 16 || size > maxFormat:
		return m.giveUp()
	case uint64(len(data)) < 8+size:
		return 0
	default:
		format := data[8 : 8+size]
		tag, block := le.Uint16(format), uint64(le.Uint16(format[12:]))
		if tag == wavExtensible && size >= 26 {
			tag = le.Uint16(format[24:])
		}
		bytesPerSecond := uint64(le.Uint32(format[8:]))
		if tag == wavPCM || tag == wavFloat || tag == wavALaw || tag == wavMuLaw {
			bytesPerSecond = block * uint64(le.Uint32(format[4:]))
		}
		if bytesPerSecond == 0 {
			return m.giveUp()
		}
		m.beginFile(bytesPerSecond)
		m.wav.block = block
	}
	return wavChunkSize(size)
}

func wavChunkSize(size uint64) int { return int(min(8+size+size&1, 1<<30)) }

func (m *Meter) wavSamples(data []byte) int {
	if m.wav.left > 0 {
		n := min(m.wav.left, uint64(len(data)))
		m.wav.left, m.count = m.wav.left-n, m.count+n
		return int(n)
	}
	if m.wav.odd && data[0] == 0 {
		m.wav.odd = false
		return 1
	}
	if len(data) < 12 {
		return 0
	}
	switch string(data[:4]) {
	case "RIFF", "RF64":
		return m.begin(data)
	case "LIST", "id3 ", "ID3 ", "cue ", "PEAK", "JUNK", "smpl", "bext", "iXML", "C2PA":
		return wavChunkSize(uint64(binary.LittleEndian.Uint32(data[4:])))
	}
	// A server that streams cannot know the size, and states 0 or that of its first piece.
	m.wav.left = 1 << 62
	return m.wavSamples(data)
}

var adtsRates = [16]int{96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350}

// mpegFrame reads a frame of MP3 or AAC, or a tag between two.
func (m *Meter) mpegFrame(data []byte) int {
	const adtsHeader, id3Header, id3v1Size = 7, 10, 128
	if len(data) < id3Header {
		return 0
	}
	f, isMP3 := parseMP3Frame(data)
	switch {
	case isMP3:
	case data[0] == 0xff && data[1]&0xf6 == 0xf0:
		f.size = int(data[3]&3)<<11 | int(data[4])<<3 | int(data[5]>>5)
		f.rate, f.samples = adtsRates[data[2]>>2&0xf], 1024*(1+int(data[6]&3))
		if f.size < adtsHeader || f.rate == 0 {
			return m.giveUp()
		}
	case m.rate == 0:
		return m.giveUp()
	case has(data, 0, "ID3"):
		return id3Size(data)
	case has(data, 0, "TAG"):
		return id3v1Size
	case data[0] == 0:
		return 1
	default:
		return m.giveUp()
	}
	if len(data) < f.size {
		return 0
	}
	samples := f.samples
	if isMP3 {
		samples = mp3Samples(f, data[:f.size])
	}
	if samples <= 0 || uint64(f.rate) != m.rate {
		m.beginFile(uint64(f.rate))
	}
	m.count, m.padding = m.count+uint64(max(samples, 0)), m.padding+uint64(max(-samples, 0))
	return f.size
}

func (m *Meter) oggPage(data []byte) int {
	page, rest, ok := nextOggPage(data)
	if !ok && len(data) >= oggHeaderLen && !has(data, 0, "OggS") {
		return m.giveUp()
	} else if !ok {
		return 0
	}
	if page.opens {
		stream, ok := opusStream(page.body)
		if !ok {
			stream, _ = vorbisStream(page.body)
		}
		if stream.rate == 0 {
			return m.giveUp()
		}
		m.ogg.oggStream, m.ogg.serial = stream, page.serial
		m.beginFile(uint64(stream.rate))
	}
	if page.serial == m.ogg.serial && page.granule > m.ogg.preSkip {
		m.count = uint64(page.granule - m.ogg.preSkip)
	}
	return len(data) - len(rest)
}

// flacBlock reads a block of metadata.
func (m *Meter) flacBlock(data []byte) int {
	const blockHeader, rateEnd = 4, 18
	isInfo := data[0]&0x7f == 0
	if len(data) < blockHeader || isInfo && len(data) < rateEnd {
		return 0
	}
	if isInfo {
		m.flac.blockSize = uint64(binary.BigEndian.Uint16(data[6:]))
		m.beginFile(uint64(binary.BigEndian.Uint32(data[14:]) >> 12))
	}
	if m.rate == 0 {
		return m.giveUp()
	}
	if isLast := data[0]&0x80 != 0; isLast {
		m.step = (*Meter).flacFrames
	}
	return blockHeader + int(binary.BigEndian.Uint32(data)&0xffffff)
}

var flacSums = func() (table [256]uint16) {
	for i := range table {
		table[i] = crc([]byte{byte(i)}, 0x8005)
	}
	return table
}()

// flacFrames goes by the checksum, since a frame does not state its size: the sum
// of all bytes so far is zero where one ends.
func (m *Meter) flacFrames(data []byte) int {
	f := &m.flac
	for i, b := range data {
		switch {
		case f.sum != 0:
		case b == 0xff:
			f.header = f.header[:0]
		case bytes.HasPrefix([]byte("fLaC"), data[i:min(i+4, len(data))]): //nolint:gocritic // data may end within the signature
			if i > 0 {
				return i
			}
			return m.begin(data)
		}
		if len(f.header) < flacHeaderLen {
			f.header = append(f.header, b)
		}
		if f.sum = f.sum<<8 ^ flacSums[byte(f.sum>>8)^b]; f.sum == 0 {
			if h, ok := parseFLACHeader(f.header, f.blockSize); ok {
				m.count = h.first + h.samples
			}
		}
	}
	return len(data)
}
