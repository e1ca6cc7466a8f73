package dialect

import (
	"bytes"
	"strings"
)

// MaxFrame is the size of the largest frame, or unstreamed reply, that is read
// in full.
const MaxFrame = 8 << 20

// keptCapacity is the most that a buffer holds on to between frames.
const keptCapacity = 4 << 10

var byteOrderMark = []byte("\xef\xbb\xbf")

// splitter cuts a stream of server-sent events or of JSON lines into frames.
// A frame that lies within one piece is never copied.
type splitter struct {
	line []byte // the beginning of a line that the last piece did not end
	// data is the event so far. It points into the current piece or into own.
	data, own []byte
	hasData   bool
	borrowed  bool
	isError   bool // the event is named "error"
	isPing    bool
	isBare    bool // the event is JSON that stands in the stream without "data:"
	afterCR   bool
	begun     bool
	// skipLine and skipEvent discard the rest of what grew past MaxFrame.
	skipLine, skipEvent bool
}

func (d *Decoder) split(p []byte) {
	s := &d.splitter
	// Remembering the next LF keeps a piece of many CRs from being searched once for each.
	lf := bytes.IndexByte(p, '\n')
	for at := 0; at < len(p); {
		if s.afterCR && p[at] == '\n' {
			s.afterCR = false
			at++
			continue
		}
		if lf >= 0 && lf < at {
			if lf = bytes.IndexByte(p[at:], '\n'); lf >= 0 {
				lf += at
			}
		}
		end := lf
		if end < 0 {
			end = len(p)
		}
		if cr := bytes.IndexByte(p[at:end], '\r'); cr >= 0 {
			end = at + cr
		}
		if s.afterCR = end < len(p) && p[end] == '\r'; end == len(p) {
			d.holdLine(p[at:])
			break
		}
		d.endLine(p[at:end])
		at = end + 1
	}
	s.ownData()
}

func (d *Decoder) holdLine(p []byte) {
	s := &d.splitter
	if !s.skipLine && len(s.line)+len(s.data)+len(p) > MaxFrame {
		d.skipFrame()
		s.skipLine = true
	}
	if !s.skipLine {
		s.line = append(s.line, p...)
	}
}

func (d *Decoder) skipFrame() {
	s := &d.splitter
	s.line, s.data, s.own, s.hasData, s.borrowed = nil, nil, nil, false, false
	s.skipEvent = d.framing == events
	d.reply.Partial = true
}

// endLine takes the last bytes of a line.
func (d *Decoder) endLine(line []byte) {
	s := &d.splitter
	held := len(s.line) > 0
	if held {
		d.holdLine(line)
		line = s.line
	}
	if s.skipLine {
		s.skipLine = false
		return
	}
	if !s.begun {
		s.begun, line = true, bytes.TrimPrefix(line, byteOrderMark)
	}
	if d.framing == lines {
		d.readFrame(line, false)
	} else {
		d.readField(line)
	}
	if held {
		s.ownData()
		s.line = emptied(s.line)
	}
}

func (d *Decoder) readField(line []byte) {
	s := &d.splitter
	if len(line) == 0 {
		if s.hasData && !s.isPing {
			d.readFrame(s.data, s.isError)
		}
		s.data, s.own = nil, emptied(s.own)
		s.hasData, s.borrowed, s.isError, s.isPing, s.isBare, s.skipEvent = false, false, false, false, false, false
		return
	}
	name, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(name) {
	case "event":
		s.isError, s.isPing = string(value) == "error", isPing(view(value))
	case "error": // llama.cpp once sent errors in a field of this name
		s.isError = true
		d.addData(value)
	case "data":
		d.addData(value)
	case "", "id", "retry":
	default:
		d.readBareLine(line)
	}
}

// readBareLine takes a line that is no field. It may be an error or a whole reply,
// from a server that had already promised a stream.
func (d *Decoder) readBareLine(line []byte) {
	switch s, opens := &d.splitter, line[0] == '{' || line[0] == '['; {
	case opens && !s.isBare && wholeJSON(strings.TrimSpace(view(line))):
		d.readFrame(line, false)
	case s.isBare || opens && !s.hasData:
		s.isBare = true
		d.addData(line)
	case !s.skipEvent && len(bytes.TrimSpace(line)) > 0 && !d.refused:
		d.reply.Unread++
	}
}

func (d *Decoder) addData(value []byte) {
	switch s := &d.splitter; {
	case s.skipEvent:
	case len(s.data)+len(value) > MaxFrame:
		d.skipFrame()
	case !s.hasData:
		s.data, s.hasData, s.borrowed = value, true, true
	default:
		s.ownData()
		s.own = append(append(s.own, '\n'), value...)
		s.data = s.own
	}
}

// ownData copies the event out of bytes that are about to change.
func (s *splitter) ownData() {
	if s.borrowed {
		s.own = append(s.own[:0], s.data...)
		s.data, s.borrowed = s.own, false
	}
}

func emptied(b []byte) []byte {
	if cap(b) > keptCapacity {
		return nil
	}
	return b[:0]
}
