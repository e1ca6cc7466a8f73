package observe

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// setUsage takes each count from the best source that has it.
func (t *Tap) setUsage(req request, reply dialect.Reply, followed bool) {
	u := capture.Usage{Input: reply.Input, Output: reply.Output, Cached: reply.Cached}
	count := t.recorder.options.CountTokens
	u.Input = cmp.Or(u.Input, t.input)
	if u.Input.Source == "" || u.Input.Source == capture.Estimated && count != nil {
		u.Input = cmp.Or(req.tokens(), u.Input)
	}
	answered := t.x.Outcome == capture.OK || reply.Streamed && t.x.Outcome != capture.HTTPError
	if u.Output.Source == "" && answered && followed && t.dialect.Generates() {
		u.Output = t.countOutput(reply, count)
	}
	t.x.Usage = u
}

func (t *Tap) countOutput(reply dialect.Reply, count content.Counter) capture.Count {
	if reply.Streamed && (count == nil || !reply.HasText) {
		return capture.Count{Tokens: t.decoding.outputs, Source: capture.Estimated}
	}
	if !reply.HasText {
		// Nearly every whole reply has usage, so its text is not gathered in advance.
		reply = content.Answer(t.x)
	}
	if !reply.HasText || !reply.Streamed && reply.Choices == 0 {
		return capture.Count{} // the body was lost, or is not what this API answers
	}
	return count.Answer(reply)
}

func (t *Tap) setSpeech(req request, reply dialect.Reply) {
	if t.dialect != dialect.Transcription && t.audio == 0 && t.reference == "" {
		return
	}
	speech := &capture.Speech{Duration: t.audio}
	if speech.Duration == 0 {
		speech.Duration = reply.Audio
		if length, known := req.audio(); known {
			speech.Duration = length
		}
	}
	if t.reference != "" && t.x.Outcome == capture.OK && reply.HasText {
		t.score(speech, req, reply.Text)
	}
	t.x.Speech = speech
}
