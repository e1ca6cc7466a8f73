package observe

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
)

type flushWriter interface {
	io.WriteCloser
	Flush() error
}

var encoders = []struct {
	name string
	open func(io.Writer) flushWriter
}{
	{"gzip", func(w io.Writer) flushWriter { return gzip.NewWriter(w) }},
	{"deflate", func(w io.Writer) flushWriter { return zlib.NewWriter(w) }},
	{"Deflate", func(w io.Writer) flushWriter { z, _ := flate.NewWriter(w, 6); return z }},
	{"zstd", func(w io.Writer) flushWriter { z, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1)); return z }},
	{"br", func(w io.Writer) flushWriter { return brotli.NewWriter(w) }},
}

// encoded flushes after each piece, and ends the stream with the last.
func encoded(open func(io.Writer) flushWriter, pieces ...string) (out []string) {
	var b bytes.Buffer
	w := open(&b)
	for i, piece := range pieces {
		_, _ = io.WriteString(w, piece)
		if _ = w.Flush(); i == len(pieces)-1 {
			_ = w.Close()
		}
		out = append(out, string(b.Next(b.Len())))
	}
	return out
}

func TestEveryEncodingIsReadAsThePlainBody(t *testing.T) {
	for _, e := range encoders {
		header := "Content-Encoding: " + e.name + "\r\n"
		s := script{
			request: Request{Header: []byte(header)}, body: encoded(e.open, question)[0],
			header: sse + header, reads: paced(encoded(e.open, text("a"), text("b"), finish(0)+done)...),
		}
		x := s.run(t)
		if x.Outcome != capture.OK || x.Model != "m" || x.Usage.Input != estimated(3) || content.Answer(x).Text != "ab" ||
			!slices.Equal(x.Reply.Events, []capture.Event{{At: 10 * ms}, {At: 20 * ms}}) {
			t.Errorf("%s: got %+v", e.name, x)
		}

		s.options.ShapeKey = []byte("key")
		plain := script{options: s.options, body: question, reads: paced(text("ab"), finish(0))}.run(t)
		if x := s.run(t); x.Request.Shape == nil || !bytes.Equal(x.Request.Shape, plain.Request.Shape) {
			t.Errorf("%s: the shape is %s, want %s", e.name, x.Request.Shape, plain.Request.Shape)
		}

		s.reads = paced(encoded(e.open, text("a"), `data: {"error":{"type":"overloaded"}}`+"\n\n", done)...)
		if x := s.run(t); x.Outcome != capture.StreamError {
			t.Errorf("%s: an error frame gave %s", e.name, x.Outcome)
		}
	}
}

func TestNoEncodingInflatesWithoutBound(t *testing.T) {
	for _, e := range encoders {
		header := "Content-Encoding: " + e.name + "\r\n"
		bomb := encoded(e.open, question+strings.Repeat(" ", 20<<20))[0]
		x := script{options: Options{ShapeKey: []byte("key")}, request: Request{Header: []byte(header)}, body: bomb, header: sse + header, reads: paced(bomb)}.run(t)
		if x.ErrorType != "too_large" || x.Model != "" || !x.Lost.RequestBody {
			t.Errorf("%s: got %+v", e.name, x)
		}
	}
}

func TestAnUnknownEncodingIsMarkedInAShape(t *testing.T) {
	const header = "Content-Encoding: SECRET\r\n"
	x := script{options: Options{ShapeKey: []byte("key")}, request: Request{Header: []byte(header)}, body: "?", header: sse + header, reads: paced("?")}.run(t)
	if !x.Lost.RequestBody || content.Readable(x.Request.Header) || content.Readable(x.Reply.Header) || strings.Contains(fmt.Sprint(x), "SECRET") {
		t.Errorf("got %+v", x)
	}
}

func TestOneTextHasOneEstimate(t *testing.T) {
	numbers := strings.Repeat("3141 59 ", 100) // far more tokens than a quarter of its bytes
	u := script{
		body: `{"messages":[{"role":"user","content":"` + numbers + `"}]}`, header: jsonType,
		reads: paced(`{"choices":[{"message":{"content":"` + numbers + `"}}]}`),
	}.run(t).Usage
	if u.Input != u.Output || u.Input.Source != capture.Estimated || u.Input.Tokens < 600 {
		t.Errorf("got %+v", u)
	}
}
