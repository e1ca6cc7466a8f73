package http1

import (
	"errors"
	"math"
)

// A Body follows the bytes of one body to its end. The zero Body is empty.
type Body struct {
	state   bodyState
	left    int64 // of the body, or of the chunk
	chunked bool
	framing int // bytes of the current size line, or of the trailers
}

type bodyState uint8

const (
	ended bodyState = iota
	inData
	atSize
	inSize
	afterSize
	inExtension
	atSizeLF
	atDataCR
	atDataLF
	atTrailer
	inTrailerName
	inTrailerValue
	atTrailerLF
	atLastLF
)

const maxSizeLine = 4 << 10

// errChunk is a violation of the chunked encoding.
var errChunk = errors.New("the chunked encoding is malformed")

// Body returns the body that f announces, which is empty if it announces none.
func (f Framing) Body() Body {
	switch {
	case f.Chunked:
		return Body{state: atSize, chunked: true}
	case f.Length > 0:
		return Body{state: inData, left: f.Length}
	}
	return Body{}
}

// EndlessBody returns a body that only the end of its connection ends.
func EndlessBody() Body { return Body{state: inData, left: math.MaxInt64} }

// Done reports whether the body has ended.
func (b *Body) Done() bool { return b.state == ended }

// Next consumes the first n bytes of p, and returns the body's own bytes among
// them, if any. It is called until p is used up or the body is Done.
func (b *Body) Next(p []byte) (data []byte, n int, err error) {
	for n < len(p) && b.state != ended {
		if b.state != inData {
			if !b.step(p[n]) {
				return data, n, errChunk
			}
			n++
			continue
		}
		if data != nil {
			break
		}
		data = p[n : n+int(min(b.left, int64(len(p)-n)))]
		n += len(data)
		if b.left -= int64(len(data)); b.left == 0 {
			b.state = ended
			if b.chunked {
				b.state = atDataCR
			}
		}
	}
	return data, n, nil
}

// step takes one byte of chunk framing, and reports whether it is allowed. Lines
// must end in CRLF: a parser that takes a bare LF sees other chunks than one
// that does not.
func (b *Body) step(c byte) bool {
	b.framing++
	if b.framing > MaxHead || b.state < atSizeLF && b.framing > maxSizeLine {
		return false
	}
	switch b.state {
	case atSize, inSize:
		if digit, ok := hexDigit(c); ok {
			if b.left > math.MaxInt64>>4 {
				return false
			}
			b.state, b.left = inSize, b.left<<4|digit
			return true
		}
		return b.state == inSize && b.endSize(c)
	case afterSize:
		return b.endSize(c)
	case inExtension:
		return b.expect(c, '\r', atSizeLF) || !isControl(c)
	case atSizeLF:
		b.framing = 0
		if b.left == 0 {
			return b.expect(c, '\n', atTrailer)
		}
		return b.expect(c, '\n', inData)
	case atDataCR:
		return b.expect(c, '\r', atDataLF)
	case atDataLF:
		return b.expect(c, '\n', atSize)
	case atTrailer:
		b.state = inTrailerName
		return b.expect(c, '\r', atLastLF) || tokenBytes[c]
	case inTrailerName:
		return b.expect(c, ':', inTrailerValue) || tokenBytes[c]
	case inTrailerValue:
		return b.expect(c, '\r', atTrailerLF) || !isControl(c)
	case atTrailerLF:
		return b.expect(c, '\n', atTrailer)
	default:
		return b.expect(c, '\n', ended)
	}
}

func (b *Body) endSize(c byte) bool {
	return b.expect(c, '\r', atSizeLF) || b.expect(c, ';', inExtension) ||
		b.expect(c, ' ', afterSize) || b.expect(c, '\t', afterSize)
}

func (b *Body) expect(c, want byte, next bodyState) bool {
	if c == want {
		b.state = next
	}
	return c == want
}

func hexDigit(c byte) (int64, bool) {
	switch lower := c | 0x20; {
	case '0' <= c && c <= '9':
		return int64(c - '0'), true
	case 'a' <= lower && lower <= 'f':
		return int64(lower-'a') + 10, true
	}
	return 0, false
}
