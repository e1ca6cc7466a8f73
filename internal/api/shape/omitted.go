package shape

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"mime"
	"slices"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// Omitted stands for the middle of an uploaded recording, so that it need not be
// held until the upload ends. The shape is taken of a body that has zeros there.
type Omitted struct {
	// start is where the file begins in the body, and the omission from and to.
	start, from, to int
	digest          hash.Hash
	delimiter       []byte
	// seam is the last bytes seen, in which a delimiter may have begun.
	seam []byte
}

// Omit begins an omission after head, the first bytes of a transcription request.
// It returns nil unless they end inside a file whose duration its two ends tell.
func Omit(contentType string, head []byte) *Omitted {
	_, params, _ := mime.ParseMediaType(contentType)
	delimiter := []byte("\r\n--" + params["boundary"])
	r, _ := dialect.Transcription.ReadRequest(contentType, slices.Concat(head, delimiter, []byte("--")))
	file := r.Audio()
	if len(file) < len(head)/2 || !bytes.HasSuffix(head, file) || !audio.ProbeReadsOnlyEnds(file) {
		return nil
	}
	o := &Omitted{start: len(head) - len(file), from: len(head), to: len(head), digest: sha256.New(), delimiter: delimiter}
	o.digest.Write(file)
	o.seam = bytes.Clone(head[max(0, len(head)-len(delimiter)):])
	return o
}

// Add omits the next piece, unless the file may end in it or just after: next is
// the piece that follows.
func (o *Omitted) Add(piece, next []byte) bool {
	n := len(o.delimiter)
	if len(piece) < n || len(next) < n || bytes.Contains(piece, o.delimiter) ||
		bytes.Contains(slices.Concat(o.seam, piece[:n]), o.delimiter) ||
		bytes.Contains(slices.Concat(piece[len(piece)-n:], next[:n]), o.delimiter) {
		return false
	}
	o.digest.Write(piece)
	o.to, o.seam = o.to+len(piece), nil
	return true
}

// Restore returns the body with zeros for what was omitted. kept is the rest of it.
func (o *Omitted) Restore(kept []byte) []byte {
	body := make([]byte, len(kept)+o.to-o.from)
	copy(body, kept[:o.from])
	copy(body[o.to:], kept[o.from:])
	return body
}

// sum returns the digest that the file of a restored body had. It is called once.
func (o *Omitted) sum(file []byte) (digest [sha256.Size]byte) {
	o.digest.Write(file[min(o.to-o.start, len(file)):])
	o.digest.Sum(digest[:0])
	return digest
}
