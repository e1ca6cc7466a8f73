package audio

import (
	"encoding/binary"
	"time"
)

const (
	oggHeaderLen = 27
	opusRate     = 48000 // of granule positions, whatever the input's rate was
)

type oggPage struct {
	opens   bool // the first page of its stream
	serial  uint32
	granule int64 // samples so far; -1 if no packet ends on this page
	body    []byte
}

// nextOggPage returns the whole page that data begins with, and what follows it.
func nextOggPage(data []byte) (p oggPage, rest []byte, ok bool) {
	if len(data) < oggHeaderLen || !has(data, 0, "OggS") {
		return p, nil, false
	}
	start := oggHeaderLen + int(data[26])
	end := start
	for _, n := range data[oggHeaderLen:min(start, len(data))] {
		end += int(n)
	}
	if end > len(data) {
		return p, nil, false
	}
	return oggPage{
		opens:   data[5]&2 != 0,
		granule: int64(binary.LittleEndian.Uint64(data[6:])),
		serial:  binary.LittleEndian.Uint32(data[14:]),
		body:    data[start:end],
	}, data[end:], true
}

// oggStream is what a stream's first packet says of its granule positions.
type oggStream struct{ rate, preSkip int64 }

func opusStream(packet []byte) (oggStream, bool) {
	if len(packet) < 19 || !has(packet, 0, "OpusHead") {
		return oggStream{}, false
	}
	return oggStream{rate: opusRate, preSkip: int64(binary.LittleEndian.Uint16(packet[10:]))}, true
}

func vorbisStream(packet []byte) (oggStream, bool) {
	if len(packet) < 16 || !has(packet, 0, "\x01vorbis") {
		return oggStream{}, false
	}
	return oggStream{rate: int64(binary.LittleEndian.Uint32(packet[12:]))}, true
}

func isOpus(head []byte) bool   { return opensOgg(head, opusStream) }
func isVorbis(head []byte) bool { return opensOgg(head, vorbisStream) }

func opusDuration(data []byte) (time.Duration, error)   { return oggDuration(data, opusStream) }
func vorbisDuration(data []byte) (time.Duration, error) { return oggDuration(data, vorbisStream) }

func opensOgg(head []byte, codec func([]byte) (oggStream, bool)) bool {
	page, _, _ := nextOggPage(head)
	_, ok := codec(page.body)
	return ok
}

// oggDuration adds up the streams of one codec, as a file may chain several.
func oggDuration(data []byte, codec func([]byte) (oggStream, bool)) (time.Duration, error) {
	var (
		earlier, current time.Duration
		stream           oggStream
		serial           uint32
	)
	for page, rest, ok := nextOggPage(data); ok; page, rest, ok = nextOggPage(rest) {
		if s, ok := codec(page.body); ok && page.opens {
			stream, serial, earlier, current = s, page.serial, earlier+current, 0
		}
		if page.serial != serial || page.granule <= stream.preSkip {
			continue
		}
		var err error
		if current, err = length(uint64(page.granule-stream.preSkip), uint64(stream.rate)); err != nil {
			return 0, err
		}
		if earlier+current > maxDuration {
			return 0, errTooLong
		}
	}
	if earlier+current == 0 {
		return 0, errShort
	}
	return earlier + current, nil
}
