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
	sound // the body is audio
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
	frame      frameKind
	// reasoningBlock says that there was a block of reasoning, with or without text.
	reasoningBlock bool
	// joints is set where a transcript comes in pieces that may be words or segments.
	joints joints
	// watching says that only Progress and Closed are of interest.
	watching bool
	answers  answers
	usage    usage
	repeat   repeat
	// assembly is nil unless text is gathered.
	assembly *assembly
}

// NewDecoder begins to decode a reply. Of an unknown API it reads only errors.
// The text is gathered only if keepText is set.
func (d *Dialect) NewDecoder(head *capture.Reply, keepText bool) *Decoder {
	dec := &Decoder{dialect: d, refused: head.Status > 299}
	if dec.reply.HasText = keepText && d.Generates(); dec.reply.HasText {
		dec.assembly = new(assembly)
	}
	switch media := mediaType(capture.HeaderValue(head.Header, "Content-Type")); media {
	case "text/event-stream":
		dec.framing = events
	case "application/x-ndjson", "application/ndjson", "application/jsonl", "application/jsonlines":
		dec.framing = lines
	default:
		if d == Speech && !dec.refused {
			dec.framing = speechFraming(media)
			dec.reply.Endless = dec.framing == sound
		} else if dec.refused || !d.Generates() || d.text != nil {
			dec.framing = plain
		}
	}
	// TGI gives the counts of a whole reply in its head.
	if prompt := capture.HeaderValue(head.Header, "X-Prompt-Tokens"); prompt != "" {
		dec.usage.input = countOf(gjson.Parse(prompt))
		dec.usage.total = countOf(gjson.Parse(capture.HeaderValue(head.Header, "X-Generated-Tokens")))
		dec.usage.fromHead = true
	}
	dec.readHeadTimes(head.Header)
	return dec
}

// NewWatcher returns a Decoder that follows a stream and holds nothing of a plain
// body. Its Feed tells whether the engine is at work, and Closed whether it is done.
func (d *Dialect) NewWatcher(head *capture.Reply) *Decoder {
	dec := d.NewDecoder(head, false)
	dec.watching = true
	return dec
}

// Closed reports whether the frame has come after which the API sends no more.
// llama.cpp's own API has none: another prompt or choice may still wait for a slot.
func (d *Decoder) Closed() bool { return d.reply.Closed && d.dialect != LlamaCpp }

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
	case d.Streamed() && (d.dialect != nil || d.refused):
		d.split(p)
	case d.framing == sound:
		d.feedSound(p)
	case d.watching:
		// Servers that answer in one piece send white space meanwhile, or SSE comments.
		p = bytes.TrimSpace(p)
		d.progress.Work = len(p) > 0 && (p[0] != ':' || !d.Streamed())
	case d.dialect != nil || d.refused:
		d.body.add(p, d.plainLimit())
	}
	return d.progress
}

// Flush reads what is left when no more will come: a plain body, or a last
// frame that lacks only its line end.
func (d *Decoder) Flush() Progress {
	d.progress = Progress{Outputs: d.progress.Outputs[:0]}
	if !d.Streamed() {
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
	// What is cut off in the middle of its JSON is left to the outcome.
	if text := strings.TrimSpace(view(last)); !s.isPing && (text == doneMark || valid(text) || d.takesText(text)) {
		d.readFrame(last, s.isError)
	}
	d.splitter = splitter{}
	return d.progress
}

// Streamed reports whether the body is known to be a stream of frames.
func (d *Decoder) Streamed() bool { return d.framing == events || d.framing == lines }

// Reply returns what is known so far.
func (d *Decoder) Reply() Reply {
	r := d.reply
	r.Streamed = d.Streamed()
	r.Input, r.Output, r.Cached = d.usage.input, d.outputTokens(), d.usage.cached
	if known(r.Output) {
		r.ReasoningTokens = d.usage.reasoning.Tokens
	}
	r.Empty = d.dialect.Generates() && !d.answers.hadOutput && !r.Partial
	r.HiddenReasoning = d.reasoningBlock && !d.answers.reasoned && r.ReasoningTokens == 0
	r.Foreign = d.sawBody && d.dialect.genericPath && d.answers.begun == 0 && !r.Failed
	if r.Partial || r.Foreign {
		r.HasText = false
	}
	d.answers.describe(&r)
	if r.Choices > 1 {
		r.Times = capture.EngineTimes{} // each choice waits and runs on its own
	}
	d.describeCalls(&r)
	r.Text = d.joints.resolve(r.Text)
	return r
}

// Held returns how many bytes of memory the decoder holds beyond its own size.
func (d *Decoder) Held() int {
	s := &d.splitter
	return cap(s.line) + cap(s.own) + cap(d.repeat.frame) + cap(d.body.start) + cap(d.body.end) + d.answers.textHeld + d.assembly.size() +
		cap(d.answers.list)*int(unsafe.Sizeof(answer{})) + cap(d.progress.Outputs)*int(unsafe.Sizeof(Output{}))
}

// DropText frees the text and stops gathering it.
func (d *Decoder) DropText() {
	d.reply.HasText, d.reply.Items = false, nil
	d.answers.dropTexts()
	d.assembly, d.repeat.call = nil, nil
}
