package proxy

import "bytes"

// disguised begin the header lines that fasthttp judges more strictly than a proxy
// may: it refuses a Trailer that names a field such as X-Forwarded-For, and two
// Content-Types that differ. Neither frames the body.
var disguised = [...][]byte{[]byte("trailer"), []byte("content-type")}

// A disguise renames those lines in fasthttp's copy of one head, which may come in
// pieces of any size, by changing the last letter of each name.
type disguise struct {
	inHeader bool // past the request line
	offset   int  // in the header
	line     [len("content-type")]byte
	column   int
	changes  []change
}

type change struct {
	offset int
	was    byte
}

// apply takes the next bytes of the head.
func (d *disguise) apply(p []byte) {
	for len(p) > 0 {
		line, rest, ended := bytes.Cut(p, []byte{'\n'})
		if d.inHeader {
			d.rename(line)
			d.offset += len(p) - len(rest)
		}
		if ended {
			d.inHeader, d.column = true, 0
		}
		p = rest
	}
}

// rename takes the next bytes of a line.
func (d *disguise) rename(p []byte) {
	before := d.column
	d.column += copy(d.line[before:], p)
	for _, name := range disguised {
		if last := len(name) - 1; before <= last && last < d.column && bytes.EqualFold(d.line[:len(name)], name) {
			d.changes = append(d.changes, change{d.offset + last - before, p[last-before]})
			p[last-before] = '_'
		}
	}
}

// undo restores the raw header that fasthttp kept, and readies d for another head.
func (d *disguise) undo(header []byte) {
	for _, c := range d.changes {
		if c.offset < len(header) {
			header[c.offset] = c.was
		}
	}
	*d = disguise{changes: d.changes[:0]}
}
