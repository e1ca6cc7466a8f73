package observe

import (
	"compress/gzip"
	"errors"
	"io"
	"iter"
)

const (
	// inflaterCost is the memory of a gzip reader, its buffer and its stack.
	inflaterCost = 80 << 10
	// A body is a bomb once it has grown past bombSize and bombRatio times its
	// own size. Streams whose frames differ by a token reach a ratio near 50.
	bombSize  = 16 << 20
	bombRatio = 200
)

// An inflater unzips a body piece by piece. Go's gzip pulls its input, so it
// runs as a coroutine that pauses whenever a piece is used up. It reads no byte
// ahead, so what a piece completes comes out before the next goes in.
type inflater struct {
	input   []byte
	in, out int64
	// err is why it stopped: io.EOF after a whole body.
	err    error
	pause  func(struct{}) bool
	resume func() (struct{}, bool)
	stop   func()
}

var errBomb = errors.New("the body inflates without bound")

func newInflater(output func([]byte)) *inflater {
	z := &inflater{}
	z.resume, z.stop = iter.Pull(func(pause func(struct{}) bool) {
		z.pause = pause
		z.err = z.run(output)
	})
	return z
}

func (z *inflater) run(output func([]byte)) error {
	r, err := gzip.NewReader(z)
	if err != nil {
		return err
	}
	buf := make([]byte, 16<<10)
	for {
		// Left to itself the reader holds back a member's last bytes until it has
		// seen whether another follows.
		r.Multistream(false)
		n, err := r.Read(buf)
		if z.out += int64(n); z.out > bombSize && z.swollen() {
			return errBomb
		}
		output(buf[:n])
		if errors.Is(err, io.EOF) {
			err = r.Reset(z)
		}
		if err != nil {
			return err
		}
	}
}

func (z *inflater) swollen() bool { return z.out > bombRatio*z.in }

func (z *inflater) feed(p []byte) {
	z.input = p
	z.resume()
	z.input = nil
}

// ReadByte keeps gzip from putting a buffer between us.
func (z *inflater) ReadByte() (byte, error) {
	for len(z.input) == 0 {
		if !z.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	b := z.input[0]
	z.input = z.input[1:]
	z.in++
	return b, nil
}

func (z *inflater) Read(p []byte) (int, error) {
	b, err := z.ReadByte()
	if err != nil {
		return 0, err
	}
	p[0] = b
	n := copy(p[1:], z.input)
	z.input = z.input[n:]
	z.in += int64(n)
	return 1 + n, nil
}
