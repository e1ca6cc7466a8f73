package dialect

import (
	"bytes"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

type framing uint8

const (
	undecided framing = iota // plain, unless the first byte says otherwise
	plain
	events
	lines
)

// A Decoder reads one reply piece by piece, cut anywhere. It holds at most
// MaxFrame bytes of it, and the text if asked to.
type Decoder struct {
	dialect  *Dialect
	framing  framing
	refused  bool // the status tells of an error
	sawBody  bool // a frame or a whole body came, of this API or not
	splitter splitter
	body     plainBody

	reply    Reply
	progress Progress
	// frameStart is where in progress.Outputs the current frame began.
	frameStart int
	answers    answers
	usage      usage
	repeat     repeat
}

// NewDecoder begins to decode a reply. Of an unknown API it reads only errors.
// The text is gathered only if keepText is set.
func (d *Dialect) NewDecoder(head *capture.Reply, keepText bool) *Decoder {
	dec := &Decoder{dialect: d, refused: head.Status > 299}
	dec.reply.HasText = keepText && d.Generates()
	switch mediaType(capture.HeaderValue(head.Header, "Content-Type")) {
	case "text/event-stream":
		dec.framing = events
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/jsonlines":
		dec.framing = lines
	default:
		if dec.refused || !d.Generates() || d.text != nil {
			dec.framing = plain
		}
	}
	// TGI gives the counts of a whole reply in its head.
	if prompt := capture.HeaderValue(head.Header, "X-Prompt-Tokens"); prompt != "" {
		dec.usage.input = countOf(gjson.Parse(prompt))
		dec.usage.total = countOf(gjson.Parse(capture.HeaderValue(head.Header, "X-Generated-Tokens")))
		dec.usage.fromHead = true
	}
	return dec
}

func mediaType(contentType string) string {
	name, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// Feed takes the next piece of the body, and does not keep p.
func (d *Decoder) Feed(p []byte) Progress {
	d.progress = Progress{Outputs: d.progress.Outputs[:0]}
	if d.framing == undecided && len(p) > 0 {
		// No JSON begins as "data:", "event:" and a comment do: the stream is mislabelled.
		if d.framing = plain; p[0] == 'd' || p[0] == 'e' || p[0] == ':' {
			d.framing = events
		}
	}
	switch {
	case d.dialect == nil && !d.refused:
	case d.streamed():
		d.split(p)
	default:
		d.body.add(p, d.plainLimit())
	}
	return d.progress
}

// Flush reads what is left when no more will come: a plain body, or a last
// frame that lacks only its line end.
func (d *Decoder) Flush() Progress {
	d.progress = Progress{Outputs: d.progress.Outputs[:0]}
	if !d.streamed() {
		d.readPlain()
		return Progress{}
	}
	s := &d.splitter
	d.reply.Unended = s.skipLine || s.skipEvent
	if len(s.line) > 0 && d.framing == events {
		d.endLine(nil)
	}
	last := s.data
	if d.framing == lines {
		last = s.line
	}
	if last = bytes.TrimSpace(last); !s.isPing && (string(last) == doneMark || valid(view(last))) {
		d.readFrame(last, s.isError)
	}
	d.splitter = splitter{}
	return d.progress
}

func (d *Decoder) streamed() bool { return d.framing == events || d.framing == lines }

// Reply returns what is known so far.
func (d *Decoder) Reply() Reply {
	r := d.reply
	r.Streamed = d.streamed()
	r.Choices = d.answers.begun
	r.Finished = r.Closed || d.answers.begun > 0 && d.answers.open == 0
	r.Input, r.Output, r.Cached = d.usage.input, d.outputTokens(), d.usage.cached
	r.Foreign = d.sawBody && d.dialect.vague && r.Choices == 0 && !r.Failed
	if r.Partial || r.Foreign {
		r.HasText = false
	}
	if r.HasText {
		r.Text, r.Reasoning, r.Rest = d.answers.texts()
	}
	return r
}

// Held returns how many bytes of memory the decoder holds beyond its own size.
func (d *Decoder) Held() int {
	s := &d.splitter
	return cap(s.line) + cap(s.own) + cap(d.repeat.frame) + cap(d.body.start) + cap(d.body.end) + d.answers.textHeld +
		cap(d.answers.list)*int(unsafe.Sizeof(answer{})) + cap(d.progress.Outputs)*int(unsafe.Sizeof(Output{}))
}

// DropText frees the text and stops gathering it.
func (d *Decoder) DropText() {
	d.reply.HasText, d.reply.Calls = false, nil
	d.answers.dropTexts()
}

const (
	doneMark = "[DONE]"
	// maxModel is the length past which a string is not taken for a model's name.
	maxModel = 256
)

func (d *Decoder) readFrame(data []byte, isError bool) {
	text := strings.TrimSpace(view(data))
	switch {
	case text == "":
	case isError:
		d.progress.Frame = true
		d.failWithBody(text)
	case text == doneMark:
		d.progress.Frame, d.reply.Closed = true, true
	case text[0] == '{':
		d.readJSON(text)
	case !d.refused:
		d.sawBody = true
	}
}

func (d *Decoder) readJSON(frame string) {
	d.frameStart = len(d.progress.Outputs)
	switch text, repeats := d.repeat.match(frame); {
	case repeats:
		d.emit(d.repeat.text.choice, d.repeat.text.kind, text)
	case d.refused:
		d.fail(gjson.Parse(frame))
	case len(frame) < 64 && gjson.Get(frame, "type").Str == "ping":
		return
	default:
		d.sawBody = true
		d.dialect.frame(d, gjson.Parse(frame))
	}
	d.progress.Frame = true
	d.repeat.remember(frame)
	d.usage.endFrame()
}

func (d *Decoder) setModel(v gjson.Result) {
	if d.reply.Model == "" && len(v.Str) <= maxModel {
		d.reply.Model = strings.Clone(v.Str)
	}
}
