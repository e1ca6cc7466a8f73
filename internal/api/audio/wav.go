package audio

import (
	"encoding/binary"
	"errors"
	"time"
)

// Format tags whose blocks hold one sample of each channel.
const (
	wavPCM        = 1
	wavFloat      = 3
	wavALaw       = 6
	wavMuLaw      = 7
	wavExtensible = 0xfffe
)

func isWAV(head []byte) bool {
	return (has(head, 0, "RIFF") || has(head, 0, "RF64")) && has(head, 8, "WAVE")
}

func wavDuration(data []byte) (time.Duration, error) {
	le := binary.LittleEndian
	var format []byte
	var statedFrames, size64 uint64
	for rest := data[12:]; len(rest) >= 8; {
		id, size := string(rest[:4]), uint64(le.Uint32(rest[4:]))
		rest = rest[8:]
		body := rest[:min(size, uint64(len(rest)))]
		switch {
		case id == "fmt " && len(body) >= 16:
			format = body
		case id == "fact" && len(body) >= 4:
			statedFrames = uint64(le.Uint32(body))
		case id == "ds64" && len(body) >= 16:
			size64 = le.Uint64(body[8:])
		case id == "data":
			if size64 > 0 {
				size = size64
			}
			// A writer on a pipe cannot go back to fill in the size, and leaves
			// zero or a huge one.
			if size == 0 || size > uint64(len(rest)) {
				size, statedFrames = uint64(len(rest)), 0
			}
			return wavLength(format, size, statedFrames)
		}
		rest = rest[min(size+size&1, uint64(len(rest))):]
	}
	return 0, errShort
}

var errNoFormat = errors.New("the samples have no format chunk before them")

func wavLength(format []byte, size, statedFrames uint64) (time.Duration, error) {
	if format == nil {
		return 0, errNoFormat
	}
	rate, frameSize := wavFrames(format)
	switch {
	case wavIsPlain(format):
		return length(size/uint64(frameSize), uint64(rate))
	case statedFrames > 0:
		return length(statedFrames, uint64(rate))
	}
	bytesPerSecond := binary.LittleEndian.Uint32(format[8:])
	return length(size, uint64(bytesPerSecond))
}

// wavIsPlain reports whether each block holds one sample of each channel.
func wavIsPlain(format []byte) bool {
	tag := binary.LittleEndian.Uint16(format)
	if tag == wavExtensible && len(format) >= 26 {
		tag = binary.LittleEndian.Uint16(format[24:])
	}
	_, frameSize := wavFrames(format)
	return frameSize > 0 && (tag == wavPCM || tag == wavFloat || tag == wavALaw || tag == wavMuLaw)
}

// wavFrames returns the frames a second and the bytes a frame of a "fmt " chunk.
func wavFrames(format []byte) (rate, frameSize int64) {
	return int64(binary.LittleEndian.Uint32(format[4:])), int64(binary.LittleEndian.Uint16(format[12:]))
}
