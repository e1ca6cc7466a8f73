package content

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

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
