package segment

import (
	"bytes"
	"cmp"
	"container/list"
	"errors"
	"io"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"
)

var errMissing = errors.New("a part is missing")

// An Unpacker reads the streams of any number of files, and keeps the stretches
// that it used last. It is not safe for concurrent use.
type Unpacker struct {
	decoder         *zstd.Decoder
	windows         map[windowID]*list.Element
	recent          list.List // of *window, last used first
	size, limit     int
	windowSize      int64
	packed, scratch []byte
}

// A window is a frame, or an aligned share of one.
type windowID struct {
	file   uint64
	stream Stream
	Range
}

type window struct {
	windowID
	// data ends early at the end of a stream, and where it is damaged.
	data  []byte
	fault error
}

func (w *window) cost() int { return len(w.data) + 256 }

// NewUnpacker returns an Unpacker with room for one frame.
func NewUnpacker() *Unpacker {
	largest := Requests.frameSize()
	// With a concurrency of 1 it starts no goroutine, and these options are valid.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(largest)))
	u := &Unpacker{decoder: decoder, windows: map[windowID]*list.Element{}, scratch: make([]byte, largest)}
	u.Share(2*int(largest), 1)
	return u
}

// Share lets the Unpacker keep limit bytes, for a reader that moves through so
// many places at once. If their frames do not all fit, it keeps a window of
// each: whole frames would push each other out at every step.
func (u *Unpacker) Share(limit, places int) {
	const smallest = 8 << 10
	u.limit, u.windowSize = limit, 1<<(bits.Len(uint(max(limit/places, smallest)))-1)
}

// Append appends a range of one of f's streams to dst.
func (u *Unpacker) Append(dst []byte, f *File, s Stream, r Range) ([]byte, error) {
	size := min(u.windowSize, s.frameSize())
	for r.Size > 0 {
		from := r.Offset % size
		to := min(from+r.Size, size)
		w := u.window(f, windowID{f.id, s, Range{r.Offset - from, size}})
		if to > int64(len(w.data)) {
			return nil, cmp.Or(w.fault, errMissing)
		}
		dst = append(dst, w.data[from:to]...)
		r = Range{r.Offset + to - from, r.Size - (to - from)}
	}
	return dst, nil
}

func (u *Unpacker) window(f *File, id windowID) *window {
	if e := u.windows[id]; e != nil {
		u.recent.MoveToFront(e)
		return e.Value.(*window)
	}
	w := u.unpack(f, id)
	u.windows[id] = u.recent.PushFront(w)
	for u.size += w.cost(); u.size > u.limit; {
		oldest := u.recent.Remove(u.recent.Back()).(*window)
		delete(u.windows, oldest.windowID)
		u.size -= oldest.cost()
	}
	return w
}

// unpack decodes a frame's parts up to the first that is missing or damaged.
// Each commit ends on a whole zstd block, so earlier commits stay readable.
func (u *Unpacker) unpack(f *File, id windowID) *window {
	w := &window{windowID: id}
	want := key{kind: kind(id.stream), frame: uint32(id.Offset / id.stream.frameSize())}
	first, _ := slices.BinarySearchFunc(f.parts, want, comparePart)
	u.packed = u.packed[:0]
	for _, e := range f.parts[first:] {
		if comparePart(e, want) != 0 || len(u.packed) > maxValue {
			break
		}
		var payload []byte
		if payload, w.fault = f.payload(e); w.fault != nil {
			break
		}
		u.packed = append(u.packed, payload...)
		want.part++
	}
	if u.decoder.Reset(bytes.NewReader(u.packed)) == nil {
		from := int(id.Offset % id.stream.frameSize())
		// A frame that was still being written has no end, which is not damage.
		n, _ := io.ReadFull(u.decoder, u.scratch[:from+int(id.Size)])
		w.data = bytes.Clone(u.scratch[min(from, n):n])
	}
	return w
}
