package audio

import (
	"encoding/binary"
	"errors"
	"iter"
	"math/bits"
	"time"
)

// box is the content of an MP4 box. Reading past its end gives zeros.
type box []byte

func (b box) u32(at int) uint64 {
	if len(b) < at+4 {
		return 0
	}
	return uint64(binary.BigEndian.Uint32(b[at:]))
}

func (b box) u64(at int) uint64 { return b.u32(at)<<32 | b.u32(at+4) }

// wide reports whether the box is of version 1, whose times take 64 bits.
func (b box) wide() bool { return len(b) > 0 && b[0] == 1 }

// afterDates returns the field that follows a header's two dates.
func (b box) afterDates() uint64 {
	if b.wide() {
		return b.u32(20)
	}
	return b.u32(12)
}

// all yields the boxes of one type that lie directly in b.
func (b box) all(name string) iter.Seq[box] {
	return func(yield func(box) bool) {
		for rest := b; len(rest) >= 8; {
			size, header := rest.u32(0), uint64(8)
			switch size {
			case 0:
				size = uint64(len(rest))
			case 1:
				size, header = rest.u64(8), 16
			}
			if size < header || size > uint64(len(rest)) {
				return
			}
			if has(rest, 4, name) && !yield(rest[header:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// first returns the first box at a path, or nil.
func (b box) first(path ...string) box {
	if len(path) == 0 {
		return b
	}
	for child := range b.all(path[0]) {
		return child.first(path[1:]...)
	}
	return nil
}

func isM4A(head []byte) bool { return has(head, 4, "ftyp") }

func m4aDuration(data []byte) (time.Duration, error) {
	movie := box(data).first("moov")
	if movie == nil {
		return 0, errShort
	}
	for track := range movie.all("trak") {
		if has(track.first("mdia", "hdlr"), 8, "soun") {
			return trackDuration(data, movie, track)
		}
	}
	return 0, errors.New("it has no sound track")
}

func trackDuration(file, movie, track box) (time.Duration, error) {
	// The edit list leaves out the encoder's priming samples.
	edited := editedTicks(track.first("edts", "elst"))
	fragments := fragmentTicks(file, movie, track.first("tkhd").afterDates())
	if fragments == 0 && edited > 0 {
		return length(edited, movie.first("mvhd").afterDates())
	}
	media := track.first("mdia", "mdhd")
	ticks := fragments
	// A fragmented file's header may count the fragments too, or nothing; the
	// table of sample times never does.
	times := track.first("mdia", "minf", "stbl", "stts")
	for at := 8; at+8 <= len(times); at += 8 {
		ticks += times.u32(at) * times.u32(at+4)
	}
	if ticks == 0 {
		return 0, errShort
	}
	return length(ticks, media.afterDates())
}

// editedTicks adds up the edits that play sound, in the movie's time scale.
func editedTicks(list box) (ticks uint64) {
	const silent = 1<<32 - 1 // a media time of -1
	if list.wide() {
		for at := 8; at+20 <= len(list); at += 20 {
			if list.u32(at+8) != silent {
				ticks += list.u64(at)
			}
		}
		return ticks
	}
	for at := 8; at+12 <= len(list); at += 12 {
		if list.u32(at+4) != silent {
			ticks += list.u32(at)
		}
	}
	return ticks
}

// fragmentTicks adds up a track's samples in all fragments, in its time scale.
func fragmentTicks(file, movie box, trackID uint64) (ticks uint64) {
	var trackDefault uint64
	for defaults := range movie.first("mvex").all("trex") {
		if defaults.u32(4) == trackID {
			trackDefault = defaults.u32(12)
		}
	}
	for fragment := range file.all("moof") {
		for part := range fragment.all("traf") {
			header := part.first("tfhd")
			if header.u32(4) != trackID {
				continue
			}
			const hasOffset, hasDescription, hasDuration = 1, 2, 8
			perSample := trackDefault
			if flags := header.u32(0); flags&hasDuration != 0 {
				perSample = header.u32(8 + 8*int(flags&hasOffset) + 2*int(flags&hasDescription))
			}
			for run := range part.all("trun") {
				ticks += runTicks(run, perSample)
			}
		}
	}
	return ticks
}

func runTicks(run box, perSample uint64) (ticks uint64) {
	const leadingFields, sampleFields, hasDurations = 0x005, 0xf00, 0x100
	flags, count := run.u32(0), run.u32(4)
	if flags&hasDurations == 0 {
		return count * perSample
	}
	stride := 4 * bits.OnesCount64(flags&sampleFields)
	for at := 8 + 4*bits.OnesCount64(flags&leadingFields); count > 0 && at < len(run); at += stride {
		ticks += run.u32(at)
		count--
	}
	return ticks
}
