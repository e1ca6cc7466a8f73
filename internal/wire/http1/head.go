// Package http1 finds where the heads and bodies of HTTP/1 messages end, from
// bytes that arrive in pieces of any size, and changes none of them. It refuses
// whatever two parsers could frame differently.
package http1

import (
	"bytes"
	"errors"
	"iter"
	"strconv"
)

// MaxHead is the most bytes that a head, or a body's trailers, may have.
const MaxHead = 64 << 10

// A HeadScanner finds the empty line that ends a head. The zero value is ready.
type HeadScanner struct {
	begun  bool // past the empty lines that may come first
	inLine bool // the current line has more than a CR
}

// Scan returns how many bytes of p belong to the head, and whether they end it.
// After the end, the scanner is ready for another head.
func (s *HeadScanner) Scan(p []byte) (n int, done bool) {
	for n < len(p) {
		line, _, ended := bytes.Cut(p[n:], []byte{'\n'})
		n += len(line)
		if len(bytes.TrimLeft(line, "\r")) > 0 {
			s.begun, s.inLine = true, true
		}
		if !ended {
			break
		}
		n++
		if s.begun && !s.inLine {
			s.begun = false
			return n, true
		}
		s.inLine = false
	}
	return n, false
}

// A Field is one header line.
type Field struct {
	// Line has no line ending. Name is nil if it has no colon.
	Line, Name, Value []byte
}

// Is reports whether the field has the given name, in any letter case.
func (f Field) Is(name string) bool { return equalFold(f.Name, name) }

// lists reports whether token is among the field's comma-separated values.
func (f Field) lists(token string) bool {
	for item := range bytes.SplitSeq(f.Value, []byte{','}) {
		if equalFold(trimSpace(item), token) {
			return true
		}
	}
	return false
}

func equalFold(p []byte, s string) bool { return len(p) == len(s) && bytes.EqualFold(p, []byte(s)) }

func trimSpace(p []byte) []byte {
	for len(p) > 0 && (p[0] == ' ' || p[0] == '\t') {
		p = p[1:]
	}
	for len(p) > 0 && (p[len(p)-1] == ' ' || p[len(p)-1] == '\t') {
		p = p[:len(p)-1]
	}
	return p
}

// cutLine avoids bytes.Cut, whose general search costs more than a short line does.
func cutLine(p []byte) (line, rest []byte) {
	line = p
	if end := bytes.IndexByte(p, '\n'); end >= 0 {
		line, rest = p[:end], p[end+1:]
	}
	if last := len(line) - 1; last >= 0 && line[last] == '\r' {
		line = line[:last]
	}
	return line, rest
}

// Fields yields the lines of header, up to an empty one.
func Fields(header []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for line, rest := cutLine(header); len(line) > 0; line, rest = cutLine(rest) {
			f := Field{Line: line}
			if colon := bytes.IndexByte(line, ':'); colon >= 0 {
				f.Name, f.Value = line[:colon], trimSpace(line[colon+1:])
			}
			if !yield(f) {
				return
			}
		}
	}
}

var tokenBytes = func() (is [256]bool) {
	for _, b := range []byte("!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") {
		is[b] = true
	}
	return is
}()

func isControl(b byte) bool { return b < ' ' && b != '\t' || b == 0x7f }

func hasControl(p []byte) bool {
	for _, b := range p {
		if isControl(b) {
			return true
		}
	}
	return false
}

// wellFormed is false also for a folded line, which begins with a space.
func (f Field) wellFormed() bool {
	for _, b := range f.Name {
		if !tokenBytes[b] {
			return false
		}
	}
	return len(f.Name) > 0 && !hasControl(f.Value)
}

// Framing is what a header says about its body and its connection.
type Framing struct {
	// Length is the Content-Length, or -1.
	Length  int64
	Chunked bool
	// Close and KeepAlive are the options of the Connection field.
	Close, KeepAlive bool
	// WebSocket says that the message asks for, or agrees to, that upgrade.
	WebSocket bool
}

// The errors quote nothing, since a header may hold a credential.
var (
	errField    = errors.New("a header line is malformed")
	errLength   = errors.New("the Content-Length is not one number")
	errEncoding = errors.New("the Transfer-Encoding is not a single \"chunked\"")
	errBoth     = errors.New("both Content-Length and Transfer-Encoding are set")
	errStatus   = errors.New("the first line is not an HTTP/1 status line")
)

// ParseFraming checks the lines of header and reads their framing.
func ParseFraming(header []byte) (Framing, error) {
	framing := Framing{Length: -1}
	var upgrade, webSocket bool
	for f := range Fields(header) {
		switch {
		case !f.wellFormed():
			return Framing{}, errField
		case f.Is("Content-Length"):
			length, err := strconv.ParseUint(string(f.Value), 10, 63)
			if err != nil || framing.Length >= 0 && framing.Length != int64(length) {
				return Framing{}, errLength
			}
			framing.Length = int64(length)
		case f.Is("Transfer-Encoding"):
			if framing.Chunked || !equalFold(f.Value, "chunked") {
				return Framing{}, errEncoding
			}
			framing.Chunked = true
		case f.Is("Connection"):
			framing.Close = framing.Close || f.lists("close")
			framing.KeepAlive = framing.KeepAlive || f.lists("keep-alive")
			upgrade = upgrade || f.lists("upgrade")
		case f.Is("Upgrade"):
			webSocket = webSocket || f.lists("websocket")
		}
	}
	if framing.Chunked && framing.Length >= 0 {
		return Framing{}, errBoth
	}
	framing.WebSocket = upgrade && webSocket
	return framing, nil
}

// A ReplyHead is the head of a response. Its slices point into what was parsed.
type ReplyHead struct {
	Status int
	// Line is the status line, without its ending.
	Line []byte
	// Header is the raw lines that follow it.
	Header []byte
	HTTP10 bool
	Framing
}

// ParseReplyHead parses a whole head, as a HeadScanner delimits it.
func ParseReplyHead(head []byte) (h ReplyHead, err error) {
	h.Line, h.Header = cutLine(bytes.TrimLeft(head, "\r\n"))
	version, rest, _ := bytes.Cut(h.Line, []byte{' '})
	code, _, _ := bytes.Cut(rest, []byte{' '})
	h.HTTP10 = string(version) == "HTTP/1.0"
	h.Status, _ = strconv.Atoi(string(code))
	if !h.HTTP10 && string(version) != "HTTP/1.1" || len(code) != 3 || h.Status < 100 || hasControl(h.Line) {
		return ReplyHead{}, errStatus
	}
	if h.Framing, err = ParseFraming(h.Header); err != nil {
		return ReplyHead{}, err
	}
	if h.HTTP10 && h.Chunked {
		return ReplyHead{}, errEncoding
	}
	return h, nil
}
