package trace

import (
	"crypto/sha256"
	"errors"
	"sync"
)

// maxBody is twice what the proxy accepts by default.
const maxBody = 512 << 20

var errBodySize = errors.New("the body is larger than 512 MiB")

// A Body is the body of a request. It is built or read each time that it is
// asked for, so a request that is never sent costs next to nothing. It is safe
// for concurrent use, and valid until its trace is closed.
type Body struct {
	form form
	// load returns what a trace file holds of the body.
	load func() ([]byte, error)
	// expand turns that into the bytes to send. It is nil for the form exact.
	expand func([]byte) ([]byte, error)
	// extents says where in the spool the body is, if it is there.
	extents []extent

	once      sync.Once
	digest    digest
	digestErr error
}

// A form says what a trace holds of a body.
type form uint8

const (
	exact  form = iota // its bytes
	shaped             // its shape, as JSON
	filled             // a filler, as JSON
)

// A digest is the first half of a SHA-256.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// NewBody returns a body that build makes on demand. Build must give the same
// bytes each time, and may be called from several goroutines. Requests with
// equal bodies should share one Body.
func NewBody(build func() ([]byte, error)) *Body {
	return &Body{form: exact, load: build}
}

// heldBody returns a body that is on its way to the spool, which gives it the
// means to expand.
func heldBody(form form, data []byte) *Body {
	if len(data) == 0 {
		return nil
	}
	return &Body{form: form, load: func() ([]byte, error) { return data, nil }}
}

// Bytes returns the bytes to send, which the caller must not change. A nil Body
// has none.
func (b *Body) Bytes() ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	data, err := b.load()
	if err != nil || b.expand == nil {
		return data, err
	}
	return b.expand(data)
}

// identify returns a digest of the body that does not depend on the tokenizer
// that fills it. It is zero for an empty body, as for none.
func (b *Body) identify() (digest, error) {
	if b == nil {
		return digest{}, nil
	}
	b.once.Do(func() {
		if b.digest != (digest{}) {
			return
		}
		var data []byte
		data, b.digestErr = b.load()
		if len(data) > 0 {
			b.digest = digestOf(data)
		}
	})
	return b.digest, b.digestErr
}
