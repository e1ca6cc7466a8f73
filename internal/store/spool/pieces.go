package spool

import (
	"bytes"
	"iter"
)

// MinPiece is the size below which a reference would save too little.
const MinPiece = 256

// Pieces cuts a body so that whatever is likely to recur in other bodies is a
// piece of its own: each long string of JSON, each long field of a form. It
// never cuts a UTF-8 sequence.
func Pieces(body []byte) iter.Seq[[]byte] {
	values := jsonStrings
	if bytes.HasPrefix(body, []byte("--")) {
		values = formValues
	}
	return func(yield func([]byte) bool) {
		done := 0
		for start, end := range values(body) {
			if end-start < MinPiece {
				continue
			}
			if !yield(body[done:start]) || !yield(body[start:end]) {
				return
			}
			done = end
		}
		if done < len(body) {
			yield(body[done:])
		}
	}
}

// jsonStrings yields the bounds of what is between each pair of quotes.
func jsonStrings(body []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		start := -1
		for at := 0; ; at++ {
			next := bytes.IndexByte(body[at:], '"')
			if next < 0 {
				return
			}
			at += next
			if start < 0 {
				start = at + 1
			} else if backslashes := at - len(bytes.TrimRight(body[:at], `\`)); backslashes%2 == 0 {
				if !yield(start, at) {
					return
				}
				start = -1
			}
		}
	}
}

// formValues yields the bounds of the content of each part of a multipart body.
func formValues(body []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		boundary, _, _ := bytes.Cut(body, []byte("\r\n"))
		delimiter := append([]byte("\r\n"), boundary...)
		start := 0
		for part := range bytes.SplitSeq(body, delimiter) {
			_, content, found := bytes.Cut(part, []byte("\r\n\r\n"))
			end := start + len(part)
			if found && !yield(end-len(content), end) {
				return
			}
			start = end + len(delimiter)
		}
	}
}
