package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/bits"
	"time"
)

const (
	flacInfoEnd = 8 + 34 // the magic, a block header and STREAMINFO
	// flacHeaderLen has room for the longest header of a frame.
	flacHeaderLen = 17
	// flacTries bounds the checksums spent on bytes that only look like a frame.
	flacTries = 8
)

func isFLAC(head []byte) bool { return has(head, 0, "fLaC") }

func flacDuration(data []byte) (time.Duration, error) {
	if len(data) < flacInfoEnd {
		return 0, errShort
	}
	packed := binary.BigEndian.Uint64(data[18:])
	rate, samples := packed>>44, packed&(1<<36-1)
	if samples > 0 {
		return length(samples, rate)
	}
	// Written to a pipe, so the total is missing. The last frame says where it
	// stands in the stream, which saves decoding all of them.
	blockSize := uint64(binary.BigEndian.Uint16(data[10:]))
	frames := data[flacInfoEnd:]
	for at, tries := len(frames), 0; tries < flacTries; {
		if at = bytes.LastIndexByte(frames[:at], 0xff); at < 0 {
			break
		}
		h, ok := parseFLACHeader(frames[at:], blockSize)
		if !ok {
			continue
		}
		if crc(frames[at:], 0x8005) == 0 {
			return length(h.first+h.samples, rate)
		}
		tries++
	}
	return 0, errors.New("it states no length and does not end with a whole frame")
}

// flacHeader is the header of a frame (RFC 9639, section 9.1).
type flacHeader struct {
	first, samples uint64 // the number of its first sample, and how many it has
	size           int
}

func parseFLACHeader(frame []byte, streamBlockSize uint64) (header flacHeader, ok bool) {
	if len(frame) < 6 || frame[1]&0xfe != 0xf8 {
		return header, false
	}
	var h [flacHeaderLen]byte // so that no index below can fail
	copy(h[:], frame)

	// The frame's number is coded like UTF-8, in up to seven bytes.
	ones := bits.LeadingZeros8(^h[4])
	position, n := uint64(h[4]&(0x7f>>ones)), 5
	for ; n < 4+ones; n++ {
		position = position<<6 | uint64(h[n]&0x3f)
	}
	if fixedBlocks := h[1]&1 == 0; fixedBlocks {
		position *= streamBlockSize
	}

	var samples uint64
	switch code := h[2] >> 4; {
	case code == 0:
		return header, false
	case code == 1:
		samples = 192
	case code <= 5:
		samples = 144 << code
	case code == 6:
		samples, n = uint64(h[n])+1, n+1
	case code == 7:
		samples, n = uint64(binary.BigEndian.Uint16(h[n:]))+1, n+2
	default:
		samples = 1 << code
	}
	switch rateCode := h[2] & 0xf; rateCode {
	case 12:
		n++
	case 13, 14:
		n += 2
	}
	return flacHeader{position, samples, n + 1}, crc(h[:n+1], 0x0700) == 0
}

// crc is zero for bytes that end with their own checksum. An 8-bit polynomial
// goes in the upper byte.
func crc(data []byte, polynomial uint16) uint16 {
	var sum uint16
	for _, b := range data {
		sum ^= uint16(b) << 8
		for range 8 {
			sum = sum<<1 ^ polynomial&-(sum>>15)
		}
	}
	return sum
}
