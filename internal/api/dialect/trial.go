package dialect

import (
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// A Trial is a small request that shows which fields an engine takes.
type Trial struct {
	Model, Text string
	// Clip is the WAV file of a transcription.
	Clip []byte
	// CapField is the name under which Cap is sent. Empty is the usual one.
	CapField string
	Cap      int
	// Fields are those on trial.
	Fields []Field
	// Given are the user's, without which the engine may refuse any request. Those
	// that would change the prompt or the reply's length are left out.
	Given []Field
}

var notInTrials = slices.Concat(stopKeys, []string{
	"messages", "prompt", "input", "query", "documents", "n", "best_of", "thinking",
	IgnoreEOSField, "min_tokens", "n_predict", "max_output_tokens", NewCapField, OldCapField,
})

// HasTrial reports whether several kinds of engine serve the API. An engine's own
// API has the fields that its file lists.
func (d *Dialect) HasTrial() bool {
	return slices.Contains([]*Dialect{Chat, Completions, Responses, Messages, Embeddings, Rerank, Transcription}, d)
}

// WriteTrial builds the request of a trial, streamed where the API can be.
func (d *Dialect) WriteTrial(t Trial) (contentType string, body []byte, err error) {
	turn := Turn{Parts: []Part{{Kind: Text, Text: t.Text}}}
	r := Request{Model: t.Model, Turns: []Turn{turn}}
	switch d {
	case Chat, Responses, Messages:
		r.Turns[0].Role = "user"
	case Rerank:
		r.Turns = append(r.Turns, turn)
	case Transcription:
		r.Turns[0].Parts = []Part{{Kind: Audio, Upload: t.Clip}}
	}
	o := d.promptObject(r)
	if d.Generates() {
		o.set("stream", "true")
	}
	if t.CapField == "" {
		t.CapField = d.CapField(Support{})
	}
	if t.CapField != "" {
		o.set(t.CapField, strconv.Itoa(t.Cap))
	}
	o.setFields(t.Fields)
	o.setFields(slices.DeleteFunc(slices.Clone(t.Given), func(f Field) bool {
		return slices.Contains(notInTrials, f.Name) || f.Value != nil && constrained(gjson.Parse(objectOf(f.Name, string(f.Value))))
	}))
	return d.encode(o, r)
}
