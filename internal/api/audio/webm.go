package audio

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"time"
)

// The Matroska elements that bear on a duration (RFC 9559).
const (
	webmSegment        = 0x18538067
	webmInfo           = 0x1549a966
	webmTimestampScale = 0x2ad7b1
	webmStatedDuration = 0x4489
	webmTracks         = 0x1654ae6b
	webmTrackEntry     = 0xae
	webmTrackNumber    = 0xd7
	webmCodecID        = 0x86
	webmCodecPrivate   = 0x63a2
	webmCluster        = 0x1f43b675
	webmTimestamp      = 0xe7
	webmSimpleBlock    = 0xa3
	webmBlockGroup     = 0xa0
	webmBlock          = 0xa1
	webmDiscardPadding = 0x75a2
)

func isWebM(head []byte) bool { return has(head, 0, "\x1a\x45\xdf\xa3") }

// webmTrack is a track's header and what its blocks add up to.
type webmTrack struct {
	number         uint64
	private        []byte
	blocks         int
	laced          bool    // some block holds several packets
	first, last    float64 // the times of the blocks, in ticks
	step           float64 // between the last two
	opus, trimming time.Duration
}

// webmDuration goes by the blocks of the first sound track. A browser writes as it
// records, so it states no duration, and no size for the segment or its clusters.
func webmDuration(data []byte) (time.Duration, error) {
	var (
		entry           = new(webmTrack)
		sound           *webmTrack
		inSound         bool // the last block was of that track
		stated, cluster float64
		tick            = float64(time.Millisecond)
	)
	for id, body, rest := nextElement(data); id != 0; id, body, rest = nextElement(rest) {
		switch id {
		case webmTimestampScale:
			tick = float64(bigEndian(body))
		case webmStatedDuration:
			if stated = math.Float64frombits(bigEndian(body)); len(body) == 4 {
				stated = float64(math.Float32frombits(binary.BigEndian.Uint32(body)))
			}
		case webmTrackEntry:
			entry = new(webmTrack)
		case webmTrackNumber:
			entry.number = bigEndian(body)
		case webmCodecPrivate:
			entry.private = body
		case webmCodecID:
			if sound == nil && has(body, 0, "A_") {
				sound = entry
			}
		case webmTimestamp:
			cluster = float64(bigEndian(body))
		case webmSimpleBlock, webmBlock:
			number, n := ebmlNumber(body)
			if inSound = sound != nil && n > 0 && number == sound.number && len(body) > n+3; inSound {
				sound.add(cluster, body[n:])
			}
		case webmDiscardPadding:
			if padding := bigEndian(body); inSound && padding < uint64(time.Second) && len(body) > 0 && body[0] < 0x80 {
				sound.trimming += time.Duration(padding)
			}
		}
	}
	switch {
	case entry.number == 0 && sound == nil, sound != nil && sound.blocks == 0:
		return 0, errShort
	case sound == nil:
		return 0, errors.New("it has no sound track")
	}
	return sound.duration(tick, stated)
}

// add counts a block, given from after its track number.
func (t *webmTrack) add(cluster float64, block []byte) {
	const lacing = 0x06
	at := cluster + float64(int16(binary.BigEndian.Uint16(block)))
	if t.blocks++; t.blocks == 1 {
		t.first, t.last = at, at
	}
	t.last, t.step = at, at-t.last
	t.laced = t.laced || block[2]&lacing != 0
	t.opus += opusPacketDuration(block[3:])
}

func (t *webmTrack) duration(tick, stated float64) (time.Duration, error) {
	// Only Opus packets tell their length without a decoder. Otherwise the last
	// block is taken to be as long as the one before it.
	ns := (t.last + t.step - t.first) * tick
	if stream, isOpus := opusStream(t.private); isOpus && !t.laced {
		ns = float64(t.opus - t.trimming - time.Duration(stream.preSkip)*time.Second/opusRate)
	} else if stated > 0 && (t.blocks == 1 || math.Abs(stated*tick-ns) < float64(time.Second)) {
		ns = stated * tick
	}
	switch {
	case !(ns > 0):
		return 0, errShort
	case ns > float64(maxDuration):
		return 0, errTooLong
	}
	return time.Duration(ns), nil
}

// opusPacketDuration reads a packet's first bytes (RFC 6716, section 3.1).
func opusPacketDuration(packet []byte) time.Duration {
	var frame time.Duration
	switch config := packet[0] >> 3; {
	case config < 12:
		frame = [4]time.Duration{10, 20, 40, 60}[config&3] * time.Millisecond
	case config < 16:
		frame = 10 * time.Millisecond << (config & 1)
	default:
		frame = 2500 * time.Microsecond << (config & 3)
	}
	switch code := packet[0] & 3; {
	case code == 0:
		return frame
	case code < 3:
		return 2 * frame
	case len(packet) < 2:
		return 0
	}
	return time.Duration(packet[1]&0x3f) * frame
}

// nextElement returns the element that data begins with, or an id of 0 if it is
// not whole. It steps into the containers, so their sizes need not be known.
func nextElement(data []byte) (id uint64, body, rest []byte) {
	_, idLen := ebmlNumber(data)
	size, sizeLen := ebmlNumber(data[idLen:])
	if idLen == 0 || sizeLen == 0 {
		return 0, nil, nil
	}
	id, rest = bigEndian(data[:idLen]), data[idLen+sizeLen:]
	switch id {
	case webmSegment, webmInfo, webmTracks, webmTrackEntry, webmCluster, webmBlockGroup:
		return id, nil, rest
	}
	if size > uint64(len(rest)) {
		return 0, nil, nil
	}
	return id, rest[:size], rest[size:]
}

// ebmlNumber reads a number whose leading zeros tell its length n, which is 0 if
// data holds none.
func ebmlNumber(data []byte) (number uint64, n int) {
	if len(data) == 0 || data[0] == 0 {
		return 0, 0
	}
	if n = bits.LeadingZeros8(data[0]) + 1; n > len(data) {
		return 0, 0
	}
	return bigEndian(data[:n]) &^ (1 << (7 * n)), n
}

func bigEndian(data []byte) (number uint64) {
	for _, b := range data {
		number = number<<8 | uint64(b)
	}
	return number
}
