package shape

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	_ "image/gif" // for DecodeConfig, as are the next three
	_ "image/jpeg"
	_ "image/png"
	"math"

	_ "golang.org/x/image/webp"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	// Filler audio is what speech models take: 16 kHz, 16 bits, one channel.
	audioRate     = 16000
	audioByteRate = 2 * audioRate
	// usualSide is that of an image whose own is not known, as for a link.
	usualSide = 512
)

// measure leaves out what an unknown format does not tell.
func measure(kind dialect.PartKind, data []byte) Part {
	p := Part{Kind: kind, Size: len(data)}
	if kind == dialect.Audio {
		if info, err := audio.Probe(data); err == nil {
			p.Seconds = info.Duration.Seconds()
		}
	} else if config, _, err := image.DecodeConfig(bytes.NewReader(data)); err == nil {
		p.Width, p.Height = config.Width, config.Height
	}
	return p
}

// fillImage makes a black PNG whose first pixels tell it from others, padded to
// the recorded size. It writes the format itself because image/png cannot pad,
// and at one bit a pixel even a photograph's worth takes milliseconds.
func fillImage(p Part) []byte {
	width, height := p.Width, p.Height
	if width == 0 || height == 0 {
		width, height = usualSide, usualSide
	}
	var pixels bytes.Buffer
	z, _ := zlib.NewWriterLevel(&pixels, zlib.BestSpeed) // the level is valid
	row, mark := make([]byte, 1+(width+7)/8), binary.LittleEndian.AppendUint64(nil, p.Hash)
	for range height {
		clear(row)
		mark = mark[copy(row[1:], mark):]
		_, _ = z.Write(row) // a bytes.Buffer takes everything
	}
	_ = z.Close()

	const depth, gray, chunkFrame = 1, 0, 12
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(width)), uint32(height))
	png := appendChunk([]byte("\x89PNG\r\n\x1a\n"), "IHDR", append(header, depth, gray, 0, 0, 0))
	png = appendChunk(png, "IDAT", pixels.Bytes())
	if missing := p.Size - len(png) - 2*chunkFrame; missing >= 0 {
		png = appendChunk(png, "paDd", make([]byte, missing)) // by its case, one that readers skip
	}
	return appendChunk(png, "IEND", nil)
}

func appendChunk(png []byte, kind string, data []byte) []byte {
	png = binary.BigEndian.AppendUint32(png, uint32(len(data)))
	start := len(png)
	png = append(append(png, kind...), data...)
	return binary.BigEndian.AppendUint32(png, crc32.ChecksumIEEE(png[start:]))
}

// fillAudio makes a WAV of quiet noise with the recorded duration, which decides
// an engine's work, padded to the recorded size if that is larger.
func fillAudio(p Part) []byte {
	const headerSize, chunkFrame = 44, 8
	samples := int(math.Round(p.Seconds * audioRate))
	if samples == 0 {
		samples = max(p.Size-headerSize, 0) / 2
	}
	if samples == 0 {
		samples = audioRate
	}
	le := binary.LittleEndian
	wav := append(make([]byte, 0, max(p.Size, headerSize+2*samples)), "RIFF....WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00"...)
	wav = le.AppendUint32(le.AppendUint32(wav, audioRate), audioByteRate)
	wav = le.AppendUint32(append(wav, "\x02\x00\x10\x00data"...), uint32(2*samples))
	r := source(p.Hash)
	for range samples {
		wav = le.AppendUint16(wav, uint16(below(r, 512)-256))
	}
	if missing := (p.Size - len(wav) - chunkFrame) &^ 1; missing >= 0 {
		wav = append(le.AppendUint32(append(wav, "JUNK"...), uint32(missing)), make([]byte, missing)...)
	}
	le.PutUint32(wav[4:], uint32(len(wav)-chunkFrame))
	return wav
}

// NoiseClip returns a second of quiet noise as a WAV file, another for each seed.
func NoiseClip(seed uint64) []byte { return fillAudio(Part{Hash: seed}) }
