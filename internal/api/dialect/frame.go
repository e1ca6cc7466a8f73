package dialect

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A frameKind is what was made of the current frame.
type frameKind uint8

const (
	unreadFrame frameKind = iota
	idleFrame
	workFrame
)

// passOver marks the frame as understood, and idle as no more than a sign of life.
func (d *Decoder) passOver() { d.frame = workFrame }
func (d *Decoder) idle()     { d.frame = max(d.frame, idleFrame) }

const (
	doneMark = "[DONE]"
	// maxModel is the length past which a string is not taken for a model's name.
	maxModel = 256
)

// isPing reports whether a word is the name of an event that only keeps a
// connection open.
func isPing(name string) bool {
	switch name {
	case "ping", "keepalive", "keep-alive", "keep_alive", "heartbeat":
		return true
	}
	return false
}

// takesText reports whether a frame that is not JSON is output in this API.
func (d *Decoder) takesText(frame string) bool {
	return d.dialect != nil && d.dialect.text != nil && !d.refused && !beginsObject(frame)
}

func (d *Decoder) readFrame(data []byte, isError bool) {
	d.frameStart, d.frame = len(d.progress.Outputs), unreadFrame
	switch text := strings.TrimSpace(view(data)); {
	case len(data) == 0:
	case isError && text != "":
		d.progress.Frame = true
		d.failWithBody(text)
	case text == doneMark:
		d.progress.Frame, d.progress.Work, d.reply.Closed = true, true, true
	case d.takesText(text):
		d.emitPiece(view(data))
		d.progress.Frame, d.progress.Work = true, true
	case text == "" || isPing(text):
	case text[0] == '{' || text[0] == '[':
		d.readJSON(text)
	case !d.refused:
		d.sawBody, d.progress.Work = true, true
		d.reply.Unread++
	}
}

func (d *Decoder) readJSON(frame string) {
	switch text, repeats := d.repeat.match(frame); {
	case repeats && (d.repeat.text.kind != toolText || d.assembly.addArguments(d.repeat.call, text)):
		d.emit(d.repeat.text.choice, d.repeat.text.kind, text)
	case d.refused:
		d.fail(gjson.Parse(frame))
	case frame == "{}" || len(frame) < 64 && isPing(gjson.Get(frame, "type").Str):
		return
	default:
		whole := wholeJSON(frame)
		if first, _, cut := strings.Cut(frame, "\n"); !whole && cut && wholeJSON(strings.TrimSpace(first)) {
			// The server left out the empty line between events.
			for line := range strings.Lines(frame) {
				d.readFrame(unsafe.Slice(unsafe.StringData(line), len(line)), false)
			}
			return
		}
		// What can be made of broken JSON is still taken.
		v := gjson.Parse(frame)
		d.sawBody = true
		if d.dialect.frame(d, v); !whole || d.frame == unreadFrame && !d.failedInWrapper(v) {
			d.reply.Unread++
			d.repeat.effects += 2 // or its repeats would go uncounted
		}
	}
	d.progress.Frame, d.progress.Work = true, d.progress.Work || d.frame != idleFrame
	d.repeat.remember(frame, d.assembly)
	d.usage.endFrame()
}

// MaxReplyID leaves room for the ids of gateways, which encode a route in them.
const MaxReplyID = 1 << 10

func (d *Decoder) setID(v gjson.Result) {
	if d.reply.ID == "" && len(v.Str) <= MaxReplyID {
		d.reply.ID = strings.Clone(v.Str)
	}
}

func (d *Decoder) setModel(v gjson.Result) {
	if d.reply.Model == "" && len(v.Str) <= maxModel {
		d.reply.Model = strings.Clone(v.Str)
	}
}
