package audio

import (
	"encoding/binary"
	"math/bits"
	"time"
)

// Layer III bit rates in kbit/s, by the header's index.
var (
	mpeg1Rates = [16]int{0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0}
	mpeg2Rates = [16]int{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0}
)

type mp3Frame struct {
	size, samples, rate int
	tagAt               int // where an encoder's own tag would begin
}

func parseMP3Frame(h []byte) (f mp3Frame, ok bool) {
	if len(h) < 4 || h[0] != 0xff || h[1]&0xe6 != 0xe2 {
		return f, false
	}
	f.rate = [4]int{44100, 48000, 32000, 0}[h[2]>>2&3]
	mono := h[3]>>6 == 3
	var kbits int
	switch version := h[1] >> 3 & 3; version {
	case 3:
		kbits, f.samples, f.tagAt = mpeg1Rates[h[2]>>4], 1152, 36
		if mono {
			f.tagAt = 21
		}
	case 2, 0: // MPEG 2 halves the sample rates, and 2.5 halves them again
		f.rate /= 4 - int(version)
		kbits, f.samples, f.tagAt = mpeg2Rates[h[2]>>4], 576, 21
		if mono {
			f.tagAt = 13
		}
	}
	if kbits == 0 || f.rate == 0 {
		return f, false
	}
	f.size = f.samples*kbits*125/f.rate + int(h[2]>>1&1)
	return f, true
}

// isMP3 asks for a second header where head is long enough to hold one: two
// bytes are a weak signature.
func isMP3(head []byte) bool {
	first, ok := parseMP3Frame(head)
	if !ok || len(head) < first.size+4 {
		return ok
	}
	second, ok := parseMP3Frame(head[first.size:])
	return ok && second.rate == first.rate
}

// mp3Duration counts the frames, since the total in an encoder's tag is absent
// from piped files and wrong in cut or joined ones.
func mp3Duration(data []byte) (time.Duration, error) {
	first, _ := parseMP3Frame(data)
	if first.size > len(data) {
		return 0, errShort
	}
	samples, inStep := 0, true
	for len(data) > 0 {
		f, ok := parseMP3Frame(data)
		if ok && f.rate == first.rate && f.size <= len(data) && (inStep || isMP3(data)) {
			samples += mp3Samples(f, data[:f.size])
			data, inStep = data[f.size:], true
			continue
		}
		data, inStep = skipID3(data[1:]), false
	}
	return length(uint64(max(samples, 0)), uint64(first.rate))
}

// mp3Samples returns what a frame adds to the clip. An encoder's tag frame
// holds no sound, and takes away the silence that the encoder added at the ends.
func mp3Samples(f mp3Frame, frame []byte) int {
	if has(frame, 36, "VBRI") {
		return 0
	}
	if !has(frame, f.tagAt, "Xing") && !has(frame, f.tagAt, "Info") || len(frame) < f.tagAt+8 {
		return f.samples
	}
	const hasSeekTable, hasCounters = 0b0100, 0b1011
	flags := binary.BigEndian.Uint32(frame[f.tagAt+4:])
	lame := f.tagAt + 8 + 4*bits.OnesCount32(flags&hasCounters)
	if flags&hasSeekTable != 0 {
		lame += 100
	}
	if len(frame) < lame+24 || !has(frame, lame, "LAME") && !has(frame, lame, "Lav") {
		return 0
	}
	gaps := int(binary.BigEndian.Uint32(frame[lame+20:]))
	delay, padding := gaps>>12&0xfff, gaps&0xfff
	return -delay - padding
}
