package dialect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"strings"

	"github.com/tidwall/gjson"
)

// Speech is OpenAI's text to speech. A reply is the audio itself, or events that
// hold its pieces.
var Speech = &Dialect{
	name:     "speech",
	paths:    []string{"/v1/audio/speech", "/audio/speech"},
	noTokens: true,
	frame:    readSpeechFrame,
	whole:    func(d *Decoder, v gjson.Result) { d.failed(v) },
	grammar: grammar{
		prompt: func(r *Request, v gjson.Result) { r.addPrompts(v.Get("input")) },
		write:  func(o *object, r Request) { o.set("input", promptsOf(r)) },
		// WAV states its own rate, and costs the engine no encoding.
		benchFields: func(o *object, _ Request, _ bool) { o.set("response_format", `"wav"`) },
	},
}

// speechFormats are the values of response_format and stream_format, as JSON. They
// are the only texts among the Settings.
var speechFormats = strings.Fields(`"mp3" "opus" "aac" "flac" "wav" "pcm" "sse" "audio"`)

// AskedSound reports whether a speech request asks for bare samples, and the rate
// that it names, or 0.
func AskedSound(body []byte) (pcm bool, rate int) {
	v := gjson.Parse(view(body))
	return strings.EqualFold(v.Get("response_format").Str, "pcm"), countOf(v.Get("sample_rate")).Tokens
}

// speechFraming tells audio from the text of an error, by the reply's media type.
func speechFraming(media string) framing {
	if strings.HasSuffix(media, "json") || media == "text/html" {
		return plain
	}
	return sound
}

// feedSound takes a piece of a body that is not labelled as events.
func (d *Decoder) feedSound(p []byte) {
	if !d.sawBody && (bytes.HasPrefix(p, []byte("data:")) || bytes.HasPrefix(p, []byte("event:"))) {
		d.framing, d.reply.Endless = events, false
		d.split(p)
		return
	}
	d.sawBody = d.sawBody || len(p) > 0
	d.progress.Sound, d.progress.Work = p, len(p) > 0
}

func readSpeechFrame(d *Decoder, v gjson.Result) {
	if d.failed(v) {
		return
	}
	d.reply.SampleRate = cmp.Or(d.reply.SampleRate, countOf(v.Get("sample_rate")).Tokens)
	switch kind := v.Get("type").Str; {
	case kind == "speech.audio.delta":
		piece := cmp.Or(v.Get("audio").Str, v.Get("delta").Str)
		if !d.watching {
			decoded, err := base64.RawStdEncoding.AppendDecode(d.progress.Sound, []byte(strings.TrimRight(piece, "=")))
			if err != nil || piece == "" && !v.Get("audio").Exists() {
				return
			}
			d.progress.Sound = decoded
		}
		d.progress.Finish = true
		d.passOver()
	case kind == "speech.audio.done":
		d.reply.Closed = true
		d.passOver()
		d.readUsage(v.Get("usage"), allChoices)
	case strings.HasPrefix(kind, "speech."):
		d.idle()
	}
}
