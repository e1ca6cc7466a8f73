package segment

import (
	"bytes"
	"cmp"
	"container/list"
	"errors"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

var errMissing = errors.New("a part is missing")

// An Unpacker reads the streams of any number of files, and keeps the frames
// that it used last. It is not safe for concurrent use.
type Unpacker struct {
	// CacheSize bounds the bytes of the frames that are kept.
	CacheSize int

	decoder *zstd.Decoder
	frames  map[frameID]*list.Element
	recent  list.List // of *frame, last used first
	size    int
	packed  []byte
	scratch []byte
}

type frameID struct {
	file   *File
	stream Stream
	number int64
}

type frame struct {
	frameID
	// data ends early in a stream's last frame, and in a damaged one.
	data  []byte
	fault error
}

// NewUnpacker returns an Unpacker with an empty cache.
func NewUnpacker() *Unpacker {
	// With a concurrency of 1 it starts no goroutine, and these options are valid.
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(Requests.frameSize())))
	return &Unpacker{decoder: decoder, frames: map[frameID]*list.Element{}, scratch: make([]byte, Requests.frameSize())}
}

// Append appends a range of one of f's streams to dst.
func (u *Unpacker) Append(dst []byte, f *File, s Stream, r Range) ([]byte, error) {
	for r.Size > 0 {
		fr := u.frame(frameID{f, s, r.Offset / s.frameSize()})
		from := r.Offset % s.frameSize()
		to := min(from+r.Size, s.frameSize())
		if to > int64(len(fr.data)) {
			return nil, cmp.Or(fr.fault, errMissing)
		}
		dst = append(dst, fr.data[from:to]...)
		r = Range{r.Offset + to - from, r.Size - (to - from)}
	}
	return dst, nil
}

func (u *Unpacker) frame(id frameID) *frame {
	if e := u.frames[id]; e != nil {
		u.recent.MoveToFront(e)
		return e.Value.(*frame)
	}
	fr := u.unpack(id)
	u.frames[id] = u.recent.PushFront(fr)
	u.size += fr.cost()
	for u.size > u.CacheSize {
		u.evict(u.recent.Back())
	}
	return fr
}

func (fr *frame) cost() int { return len(fr.data) + 256 }

func (u *Unpacker) evict(e *list.Element) {
	fr := u.recent.Remove(e).(*frame)
	delete(u.frames, fr.frameID)
	u.size -= fr.cost()
}

// Forget drops the frames of a file that is no longer needed.
func (u *Unpacker) Forget(f *File) {
	for _, part := range f.parts {
		if e := u.frames[frameID{f, Stream(part.kind), int64(part.frame)}]; e != nil {
			u.evict(e)
		}
	}
}

// unpack decodes a frame's parts up to the first that is missing or damaged.
// Each commit ends on a whole zstd block, so earlier commits stay readable.
func (u *Unpacker) unpack(id frameID) *frame {
	fr := &frame{frameID: id}
	want := key{kind: kind(id.stream), frame: uint32(id.number)}
	parts := id.file.parts
	first, _ := slices.BinarySearchFunc(parts, want, comparePart)
	u.packed = u.packed[:0]
	for _, e := range parts[first:] {
		if comparePart(e, want) != 0 || len(u.packed) > maxValue {
			break
		}
		var payload []byte
		if payload, fr.fault = id.file.payload(e); fr.fault != nil {
			break
		}
		u.packed = append(u.packed, payload...)
		want.part++
	}
	if u.decoder.Reset(bytes.NewReader(u.packed)) == nil {
		// A frame that was still being written has no end, which is no fault.
		n, _ := io.ReadFull(u.decoder, u.scratch[:id.stream.frameSize()])
		fr.data = bytes.Clone(u.scratch[:n])
	}
	return fr
}
