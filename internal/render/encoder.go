package render

import (
	"encoding/json"
	"fmt"
	"io"
	"unicode"
	"unicode/utf8"
)

// NewEncoder returns an encoder of JSON that is safe for a terminal, and decodes
// to the same text. encoding/json leaves DEL, C1 and bidirectional controls raw.
func NewEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(controlEscaper{w})
	encoder.SetEscapeHTML(false)
	return encoder
}

// A controlEscaper relies on an Encoder writing each value whole, and on all bytes
// from DEL up being inside strings.
type controlEscaper struct{ out io.Writer }

func (e controlEscaper) Write(p []byte) (written int, err error) {
	const del = 0x7f
	for i := 0; i < len(p); i++ {
		if p[i] < del {
			continue
		}
		r, size := utf8.DecodeRune(p[i:])
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			if _, err := fmt.Fprintf(e.out, `%s\u%04x`, p[written:i], r); err != nil {
				return written, err
			}
			written = i + size
		}
		i += size - 1
	}
	n, err := e.out.Write(p[written:])
	return written + n, err
}
