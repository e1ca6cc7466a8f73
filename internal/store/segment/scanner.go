package segment

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed is the error for bytes that no writer would have stored.
var ErrMalformed = errors.New("a record is malformed")

// maxOffset is far past any real stream, and keeps sums of offsets from
// overflowing.
const maxOffset = 1 << 47

// A Scanner takes varints and strings from the front of a slice. After the
// first fault it is empty and returns zeros, so callers check Err once.
type Scanner struct {
	b   []byte
	at  int
	err error
}

// NewScanner returns a Scanner of b, which it does not copy.
func NewScanner(b []byte) Scanner { return Scanner{b: b} }

// Len returns the number of bytes left.
func (s *Scanner) Len() int { return len(s.b) - s.at }

// Err returns ErrMalformed if anything was missing or out of range.
func (s *Scanner) Err() error { return s.err }

// Fail marks the input as malformed.
func (s *Scanner) Fail() { s.at, s.err = len(s.b), ErrMalformed }

// Uint takes an unsigned varint.
func (s *Scanner) Uint() uint64 {
	n, size := binary.Uvarint(s.b[s.at:])
	if size <= 0 {
		s.Fail()
		return 0
	}
	s.at += size
	return n
}

// Int takes a zigzag varint.
func (s *Scanner) Int() int64 {
	n := s.Uint()
	return int64(n>>1) ^ -int64(n&1)
}

// Count takes the length of a list whose items fill at least a byte each.
func (s *Scanner) Count() int {
	n := s.Uint()
	if n > uint64(s.Len()) {
		s.Fail()
		return 0
	}
	return int(n)
}

// Bytes takes a length and as many bytes, which it does not copy.
func (s *Scanner) Bytes() []byte {
	n := s.Count()
	s.at += n
	return s.b[s.at-n : s.at]
}

// Range takes an offset and a size.
func (s *Scanner) Range() Range {
	offset, size := s.Uint(), s.Uint()
	if offset > maxOffset || size > maxOffset {
		s.Fail()
		return Range{}
	}
	return Range{int64(offset), int64(size)}
}
