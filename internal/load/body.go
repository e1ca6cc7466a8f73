package load

import (
	"errors"
	"sync"

	"github.com/tokentape/tokentape/internal/store/spool"
)

// MaxBody is twice what the proxy accepts by default.
const MaxBody = 512 << 20

// ErrBodySize is the error of a body past MaxBody.
var ErrBodySize = errors.New("the body is larger than 512 MiB")

// A Body is trace.Body, which would inherit any exported field.
type Body struct {
	form Form
	// generated marks an Exact body whose prompt is random text.
	generated bool
	// load returns what a trace file holds of the body.
	load func() ([]byte, error)
	// expand turns that into the bytes to send. It is nil for the form Exact.
	expand func([]byte) ([]byte, error)
	// extents says where in the spool the body is, if it is there.
	extents spool.Extents

	once      sync.Once
	digest    spool.Digest
	digestErr error
}

// A Form says what a trace holds of a body.
type Form uint8

// The forms.
const (
	Exact  Form = iota // its bytes
	Shaped             // its shape, as JSON
	Filled             // a filler, as JSON
)

// NewBody returns a body that build makes on demand.
func NewBody(build func() ([]byte, error)) *Body { return &Body{form: Exact, load: build} }

// Stored returns what a trace file holds of the body.
func (b *Body) Stored() ([]byte, error) { return b.load() }

// Form says what that is.
func (b *Body) Form() Form { return b.form }

// IsFiller reports whether only the length of the body's prompt matters.
func (b *Body) IsFiller() bool { return b != nil && (b.form != Exact || b.generated) }

// HeldBody returns a body that is on its way to the spool, which gives it the
// means to expand.
func HeldBody(form Form, data []byte) *Body {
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

// Digest returns a digest of the body that does not depend on the tokenizer
// that fills it. It is zero for an empty body, as for none.
func (b *Body) Digest() (spool.Digest, error) {
	if b == nil {
		return spool.Digest{}, nil
	}
	b.once.Do(func() {
		if b.digest != (spool.Digest{}) {
			return
		}
		var data []byte
		data, b.digestErr = b.load()
		if len(data) > 0 {
			b.digest = spool.DigestOf(data)
		}
	})
	return b.digest, b.digestErr
}
