package content

import (
	"bytes"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

// Whatever the bytes, and however they are cut, the output is the same and bounded.
func FuzzInflater(f *testing.F) {
	f.Add("gzip", []byte("\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\xab\xae\x05\x00\x43\xbf\xa6\xa3\x02\x00\x00\x00"), 3)
	f.Add("deflate", []byte("\x78\x9c\xab\xae\x05\x00\x01\x75\x00\xf9"), 1)
	f.Add("zstd", []byte("\x28\xb5\x2f\xfd\x20\x02\x11\x00\x00{}"), 5)
	f.Add("br", []byte("\x8b\x00\x80{}\x03"), 2)
	f.Fuzz(func(t *testing.T, name string, body []byte, size int) {
		header := []capture.Header{{Name: "Content-Encoding", Value: name}}
		var got []byte
		z, _ := NewInflater(header, func(p []byte) error {
			got = append(got, p...)
			return nil
		})
		if z == nil {
			return
		}
		for piece := range slices.Chunk(body, max(1, size)) {
			_ = z.Feed(piece)
		}
		err := z.Close()
		if whole := Open(nil, header, body); err == nil && whole.Err == nil && !bytes.Equal(got, whole.Body) {
			t.Errorf("in pieces %q, whole %q", got, whole.Body)
		}
		if len(got) > max(bombSize, bombRatio*len(body)) {
			t.Errorf("%d bytes became %d", len(body), len(got))
		}
	})
}
