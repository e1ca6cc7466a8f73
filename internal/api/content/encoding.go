package content

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/capture"
)

// An encoding is a Content-Encoding that we can undo.
type encoding struct {
	open func(*source) (io.Reader, error)
	// window is the most earlier output that its reader keeps.
	window int64
}

var encodings = map[string]encoding{
	"gzip":    {openGzip, 32 << 10},
	"x-gzip":  {openGzip, 32 << 10},
	"deflate": {openDeflate, 32 << 10},
	"zstd":    {openZstd, zstdWindow},
	"br":      {func(s *source) (io.Reader, error) { return brotli.NewReader(s), nil }, 16 << 20},
}

// encodingOf returns the zero encoding for a plain body.
func encodingOf(header []capture.Header) (encoding, error) {
	name := strings.ToLower(capture.HeaderValue(header, "Content-Encoding"))
	e, known := encodings[name]
	if !known && name != "" && name != "identity" {
		return e, fmt.Errorf("the body has the Content-Encoding %.40q, which is not gzip, deflate, zstd or br", name)
	}
	return e, nil
}

// Readable reports whether a header names no encoding, or one that we can undo.
func Readable(header []capture.Header) bool {
	_, err := encodingOf(header)
	return err == nil
}

// Plain reports whether a header names no encoding.
func Plain(header []capture.Header) bool {
	e, err := encodingOf(header)
	return err == nil && e.open == nil
}

func openGzip(s *source) (io.Reader, error) {
	r, err := gzip.NewReader(s)
	return gzipMembers{r, s}, err
}

// gzipMembers reads one member at a time. Left to itself, gzip holds back a
// member's last bytes until it has seen whether another follows.
type gzipMembers struct {
	*gzip.Reader
	from *source
}

func (g gzipMembers) Read(p []byte) (int, error) {
	g.Multistream(false)
	n, err := g.Reader.Read(p)
	switch {
	case !errors.Is(err, io.EOF):
		return n, err
	case n > 0:
		return n, nil
	}
	return 0, g.Reset(g.from)
}

// openDeflate takes the zlib format, as RFC 9110 has it, and the bare stream that
// the same section says some servers send.
func openDeflate(s *source) (io.Reader, error) {
	const zlibMethod = 8
	if s.wait() && s.piece[0]&0x0f != zlibMethod {
		return flate.NewReader(s), nil
	}
	return zlib.NewReader(s)
}

// zstdWindow is the largest that RFC 9659 allows in HTTP.
const zstdWindow = 8 << 20

func openZstd(s *source) (io.Reader, error) {
	// The decoder allocates the declared window at once, and two blocks.
	var h zstd.Header
	if !s.wait() || h.Decode(s.piece) != nil {
		h.WindowSize = zstdWindow
	}
	s.upfront = int64(min(cmp.Or(h.WindowSize, h.FrameContentSize), zstdWindow)) + 256<<10
	// A decoder of concurrency 1 starts no goroutine, and needs no closing.
	return zstd.NewReader(s, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(zstdWindow))
}

// zstdReaders spare each request the megabytes of a new decoder's window.
var zstdReaders = sync.Pool{New: func() any {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow)) // the options are valid
	return d
}}

// decodeZstd inflates a whole body, within limit and those of an Inflater.
func decodeZstd(body []byte, limit int) ([]byte, error) {
	limit = min(limit, max(bombSize, bombRatio*len(body)))
	d := zstdReaders.Get().(*zstd.Decoder)
	defer zstdReaders.Put(d)
	// Given the bytes.Reader's other methods, the decoder would inflate all at once.
	source := &struct{ io.Reader }{bytes.NewReader(body)}
	defer func() { source.Reader = nil }() // the pool must not keep the body
	err := d.Reset(source)
	plain := make([]byte, 0, min(4*len(body), limit)+1)
	for err == nil {
		var n int
		plain = slices.Grow(plain, 1)
		n, err = d.Read(plain[len(plain):cap(plain)])
		if plain = plain[:len(plain)+n]; len(plain) > limit {
			return nil, ErrTooLarge
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return plain, nil
}
