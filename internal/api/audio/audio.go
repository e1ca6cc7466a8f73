// Package audio finds the duration of an encoded clip without decoding it, and
// cuts parts out of one.
package audio

import (
	"errors"
	"fmt"
	"math/bits"
	"time"
)

// Info describes a clip.
type Info struct {
	// Format is also the usual file extension: wav, flac, mp3, ogg, opus, m4a or webm.
	Format   string
	MIME     string
	Duration time.Duration
}

// errUnknownFormat is the error for bytes that begin like none of the known formats.
var errUnknownFormat = errors.New("not WAV, FLAC, MP3, Ogg Vorbis, Opus, M4A or WebM audio")

var (
	errShort   = errors.New("the file is cut short")
	errNoRate  = errors.New("the header gives no sample rate")
	errTooLong = errors.New("the header gives an impossible length")
)

// SniffLen is how many leading bytes Sniff needs.
const SniffLen = 512

// maxDuration is far above any recording. It keeps one damaged header from
// overflowing a sum of durations.
const maxDuration = 1000 * time.Hour

type format struct {
	name, mime string
	is         func(head []byte) bool
	duration   func(data []byte) (time.Duration, error)
}

var formats = []format{
	{"wav", "audio/wav", isWAV, wavDuration},
	{"flac", "audio/flac", isFLAC, flacDuration},
	{"opus", "audio/ogg", isOpus, opusDuration},
	{"ogg", "audio/ogg", isVorbis, vorbisDuration},
	{"m4a", "audio/mp4", isM4A, m4aDuration},
	{"webm", "audio/webm", isWebM, webmDuration},
	{"mp3", "audio/mpeg", isMP3, mp3Duration},
}

// Probe recognises a whole clip by its content and returns its duration. It
// takes at most linear time and keeps no reference to data. A damaged clip of a
// known format gives an error and an Info with Format and MIME set.
//
// Where an MP3 or M4A file does not record the silence that its encoder added, that
// counts too.
func Probe(data []byte) (Info, error) {
	data = skipID3(data)
	for _, f := range formats {
		if !f.is(data) {
			continue
		}
		d, err := f.duration(data)
		if err != nil {
			return Info{Format: f.name, MIME: f.mime}, fmt.Errorf("%s audio: %w", f.name, err)
		}
		return Info{Format: f.name, MIME: f.mime, Duration: d}, nil
	}
	return Info{}, errUnknownFormat
}

// Sniff reports whether a file that begins with head is worth reading in full
// for Probe.
func Sniff(head []byte) bool {
	for _, f := range formats {
		if f.is(head) {
			return true
		}
	}
	return has(head, 0, "ID3")
}

// ProbeReadsOnlyEnds reports whether Probe reads only head and the last frame of a
// clip that begins with head. The other formats are read throughout.
func ProbeReadsOnlyEnds(head []byte) bool {
	info, err := Probe(head)
	return info.Format == "flac" || info.Format == "wav" && err == nil
}

// skipID3 removes leading ID3v2 tags, which taggers also put before FLAC.
func skipID3(data []byte) []byte {
	for len(data) >= 10 && has(data, 0, "ID3") {
		data = data[min(id3Size(data), len(data)):]
		for len(data) > 0 && data[0] == 0 { // padding that the size leaves out
			data = data[1:]
		}
	}
	return data
}

// id3Size returns the size of a tag from its first 10 bytes.
func id3Size(head []byte) int {
	size := 10 + (int(head[6]&0x7f)<<21 | int(head[7]&0x7f)<<14 | int(head[8]&0x7f)<<7 | int(head[9]&0x7f))
	if hasFooter := head[5]&0x10 != 0; hasFooter {
		size += 10
	}
	return size
}

// has reports whether data holds magic at offset.
func has(data []byte, offset int, magic string) bool {
	return len(data) >= offset+len(magic) && string(data[offset:offset+len(magic)]) == magic
}

// length returns the time that count units take at perSecond of them a second.
func length(count, perSecond uint64) (time.Duration, error) {
	if perSecond == 0 {
		return 0, errNoRate
	}
	if count/perSecond > uint64(maxDuration/time.Second) {
		return 0, errTooLong
	}
	hi, lo := bits.Mul64(count, uint64(time.Second))
	ns, _ := bits.Div64(hi, lo, perSecond)
	return time.Duration(ns), nil
}
