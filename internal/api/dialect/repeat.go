package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
)

// maxRepeat is the size of the largest frame that is remembered.
const maxRepeat = 1 << 10

// A repeat is the last frame that held one text and nothing else of note. Most
// frames differ from the one before in that text alone, and comparing with it
// takes a tenth of the time of parsing.
type repeat struct {
	frame []byte
	text  span
	// call is the one that the frame continued, if its text is of a tool.
	call *partialCall
	// found is the text of the frame being parsed, and effects counts what that
	// frame has done.
	found   span
	effects int
}

// A span is the inside of a JSON string in a frame, and whose text it is.
type span struct {
	start, end int
	choice     int
	kind       textKind
}

// emitString is emit for a string value of the current frame.
func (d *Decoder) emitString(choice int, kind textKind, v gjson.Result) {
	if v.Str != "" {
		d.emit(choice, kind, v.Str)
		d.repeat.found = span{v.Index + 1, v.Index + len(v.Raw) - 1, choice, kind}
	}
}

// remember is called after a frame was parsed.
func (r *repeat) remember(frame string, as *assembly) {
	if r.effects == 1 && r.found.start > 0 && r.found.end < len(frame)-1 && len(frame) <= maxRepeat {
		r.frame, r.text = append(r.frame[:0], frame...), r.found
		if as != nil {
			r.call = as.continued
		}
	}
	r.found, r.effects = span{}, 0
}

// match returns the text of a frame that repeats the last, unless it has a \u escape.
func (r *repeat) match(frame string) (text string, ok bool) {
	if len(r.frame) == 0 {
		return "", false
	}
	last := view(r.frame)
	if text, ok = strings.CutPrefix(frame, last[:r.text.start]); ok {
		text, ok = strings.CutSuffix(text, last[r.text.end:])
	}
	if !ok || text == "" {
		return "", false
	}
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			if skipString(frame, r.text.start-1) != r.text.start+len(text)+1 {
				return "", false
			}
			text, _, ok = readString(frame, r.text.start-1)
			break
		}
	}
	return text, ok
}
