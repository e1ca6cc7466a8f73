package segment

import (
	"encoding/binary"
	"io"
	"math/bits"

	"github.com/klauspost/compress/huff0"
)

// A huffmanEncoder writes zstd frames (RFC 8878) that have literals and no
// matches. It skips the search for matches, which is most of zstd's time and
// which the library cannot be told to leave out.
type huffmanEncoder struct {
	windowSize int64
	w          io.Writer
	plain      []byte
	block      []byte
	scratch    huff0.Scratch
}

const (
	huffmanBlock = 64 << 10

	lastBlock       = 1
	rawBlock        = 0 << 1
	compressedBlock = 2 << 1
	// fourStreams begins Huffman-coded literals whose sizes take 18 bits each.
	fourStreams = 2 | 3<<2
)

func (h *huffmanEncoder) Reset(w io.Writer) {
	h.w, h.plain = w, h.plain[:0]
	windowLog := bits.TrailingZeros64(uint64(h.windowSize))
	h.block = append(h.block[:0], 0x28, 0xb5, 0x2f, 0xfd, 0, byte(windowLog-10)<<3)
}

func (h *huffmanEncoder) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), huffmanBlock-len(h.plain))
		if h.plain, rest = append(h.plain, rest[:n]...), rest[n:]; len(h.plain) == huffmanBlock {
			if err := h.Flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (h *huffmanEncoder) Flush() error { return h.writeBlock(0) }
func (h *huffmanEncoder) Close() error { return h.writeBlock(lastBlock) }

func (h *huffmanEncoder) writeBlock(flags uint64) error {
	if coded := h.code(); coded != nil {
		const literalsHeader, noSequences = 5, 0
		h.header(flags|compressedBlock|uint64(literalsHeader+len(coded)+1)<<3, 3)
		h.header(fourStreams|uint64(len(h.plain))<<4|uint64(len(coded))<<22, literalsHeader)
		h.block = append(append(h.block, coded...), noSequences)
	} else {
		h.header(flags|rawBlock|uint64(len(h.plain))<<3, 3)
		h.block = append(h.block, h.plain...)
	}
	_, err := h.w.Write(h.block)
	h.block, h.plain = h.block[:0], h.plain[:0]
	return err
}

// code returns nil unless coding saves a sixteenth.
func (h *huffmanEncoder) code() []byte {
	if len(h.plain) < 256 {
		return nil
	}
	h.scratch.Reuse, h.scratch.WantLogLess = huff0.ReusePolicyNone, 4
	coded, _, err := huff0.Compress4X(h.plain, &h.scratch)
	if err != nil {
		return nil
	}
	return coded
}

func (h *huffmanEncoder) header(value uint64, size int) {
	h.block = binary.LittleEndian.AppendUint64(h.block, value)[:len(h.block)+size]
}
