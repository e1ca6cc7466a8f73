package observe

import (
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/content"
)

// A request answers what an exchange needs to know of its request's body.
type request interface {
	model() string
	choices() int
	tokens() capture.Count
	// audio is the length of all the request's clips.
	audio() (length time.Duration, known bool)
	hasAudio() bool
}

// An openRequest has the body, and reads it only when asked.
type openRequest struct {
	*content.Request
	prompts *content.Prompts
}

// openRequest takes a body that cannot be read too. That only tells us nothing.
func (t *Tap) openRequest(header []capture.Header, body []byte) openRequest {
	r := t.recorder
	return openRequest{content.OpenWithin(t.dialect, header, body, r.budget.limit/2), r.prompts}
}

func (r openRequest) model() string         { return r.Model() }
func (r openRequest) tokens() capture.Count { return r.prompts.Count(r.Request) }

func (r openRequest) choices() int {
	prompt, _ := r.Prompt()
	return prompt.Choices
}

// audio is unknown if any clip's length is, as a part of the sum would pass for all of it.
func (r openRequest) audio() (length time.Duration, known bool) {
	prompt, _ := r.Prompt()
	for clip := range prompt.Clips {
		info, err := audio.Probe(clip)
		if err != nil {
			return 0, false
		}
		length, known = length+info.Duration, true
	}
	return length, known
}

func (r openRequest) hasAudio() bool {
	prompt, _ := r.Prompt()
	return prompt.HasAudio()
}

// A closedRequest has the answers, and no longer the body.
type closedRequest struct {
	name        string
	asked       int
	count       capture.Count
	length      time.Duration
	lengthKnown bool
	spoken      bool
}

func (r *closedRequest) model() string                { return r.name }
func (r *closedRequest) choices() int                 { return r.asked }
func (r *closedRequest) tokens() capture.Count        { return r.count }
func (r *closedRequest) hasAudio() bool               { return r.spoken }
func (r *closedRequest) audio() (time.Duration, bool) { return r.length, r.lengthKnown }
