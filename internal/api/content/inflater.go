package content

import (
	"cmp"
	"errors"
	"io"
	"iter"

	"github.com/tokentape/tokentape/capture"
)

// The limits on what an encoded body may become. It is a bomb once it is past
// bombSize and bombRatio times its own size; streams whose frames differ by a token
// reach a ratio near 50. One that has to be held whole may reach maxHeld.
const (
	bombSize  = 16 << 20
	bombRatio = 200
	maxHeld   = 64 << 20
)

// ErrTooLarge is the error of a body that is past those limits.
var ErrTooLarge = errors.New("the body inflates past the limit")

// An Inflater undoes an encoding piece by piece. The libraries pull their input,
// so it runs as a coroutine that pauses whenever a piece is used up. What a piece
// completes comes out before the next goes in.
type Inflater struct {
	source
	window, out int64
	err         error
	resume      func() (struct{}, bool)
	stop        func()
}

// NewInflater returns an Inflater for a header's encoding, or nil for a plain
// body. Output does not own the bytes that it gets, and ends the work by
// returning an error. The caller must close the Inflater.
func NewInflater(header []capture.Header, output func([]byte) error) (*Inflater, error) {
	e, err := encodingOf(header)
	if e.open == nil {
		return nil, err
	}
	z := &Inflater{window: e.window}
	z.resume, z.stop = iter.Pull(func(pause func(struct{}) bool) {
		z.pause = pause
		z.err = z.run(e, output)
	})
	return z, nil
}

func (z *Inflater) run(e encoding, output func([]byte) error) error {
	r, err := e.open(&z.source)
	for buf := make([]byte, 16<<10); err == nil; {
		var n int
		n, err = r.Read(buf)
		if z.out += int64(n); z.out > bombSize && z.HasBombRatio() {
			return ErrTooLarge
		}
		err = cmp.Or(output(buf[:n]), err)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Feed takes the next piece, and does not keep it. After an error it does nothing more.
func (z *Inflater) Feed(p []byte) error {
	z.piece = p
	z.resume()
	z.piece = nil
	return z.err
}

// Close ends the input, and returns an error unless the body was whole.
func (z *Inflater) Close() error {
	z.stop()
	return z.err
}

// HasBombRatio reports whether the output so far has the ratio of a bomb.
func (z *Inflater) HasBombRatio() bool { return z.out > bombRatio*z.in }

// Held returns about how much memory the Inflater is using.
func (z *Inflater) Held() int64 {
	const buffersAndStack = 48 << 10
	return buffersAndStack + max(z.upfront, min(z.window, z.out), 32<<10)
}

// A source gives a library the pieces that were fed.
type source struct {
	piece []byte
	in    int64
	pause func(struct{}) bool
	// upfront is what the library allocates before it has any output.
	upfront int64
}

// wait reports whether there is more input.
func (s *source) wait() bool {
	for len(s.piece) == 0 {
		if !s.pause(struct{}{}) {
			return false
		}
	}
	return true
}

func (s *source) Read(p []byte) (int, error) {
	if !s.wait() {
		return 0, io.EOF
	}
	n := copy(p, s.piece)
	s.piece, s.in = s.piece[n:], s.in+int64(n)
	return n, nil
}

// ReadByte keeps flate from reading ahead through a buffer of its own.
func (s *source) ReadByte() (byte, error) {
	var b [1]byte
	_, err := s.Read(b[:])
	return b[0], err
}
