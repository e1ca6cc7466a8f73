package observe

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// request is an exchange's request, read only if something needs more of it than
// its model.
type request struct {
	dialect     *dialect.Dialect
	contentType string
	// body is unzipped, or nil if it was lost or cannot be read.
	body []byte

	parsed    dialect.Request
	attempted bool
}

func (t *Tap) request() request {
	r := &t.x.Request
	req := request{dialect: t.dialect, contentType: capture.HeaderValue(r.Header, "Content-Type")}
	// A body that cannot be unzipped is still recorded. It only tells us nothing.
	limit := min(t.recorder.budget.maxReply(), bombRatio*r.Size)
	req.body, _ = dialect.Unzip(capture.HeaderValue(r.Header, "Content-Encoding"), r.Body, limit)
	return req
}

// read returns the zero Request for a body that cannot be read.
func (r *request) read() dialect.Request {
	if !r.attempted {
		r.attempted = true
		r.parsed, _ = r.dialect.ReadRequest(r.contentType, r.body)
	}
	return r.parsed
}

func (t *Tap) setSpeech(req *request, reply dialect.Reply) {
	if t.dialect != dialect.Transcription && t.audio == 0 && t.reference == "" {
		return
	}
	speech := &capture.Speech{Duration: t.audio}
	if speech.Duration == 0 {
		speech.Duration = reply.Audio
		if info, err := audio.Probe(req.read().Audio()); err == nil {
			speech.Duration = info.Duration
		}
	}
	if t.reference != "" && t.x.Outcome == capture.OK && reply.HasText {
		speech.Edits, speech.Words = audio.WordErrors(t.reference, reply.Text)
	}
	t.x.Speech = speech
}
