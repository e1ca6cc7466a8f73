package load

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Prompt is what one request made of a dataset asks.
type Prompt struct {
	// Turns are the messages. A backend that takes plain text gets their texts,
	// with an empty line between them.
	Turns []datasets.Turn
	// Tools is the JSON array of the tools that a chat may call, or nil.
	Tools json.RawMessage
	// Batch is the inputs of embeddings, in place of Turns, or the documents of rerank.
	Batch []string
	// Audio is the clip to transcribe.
	Audio *datasets.Audio
	// MaxTokens caps the reply. With 0 the body has no cap.
	MaxTokens int
}

// Text returns the prompt of one user turn.
func Text(text string, images ...*datasets.Media) Prompt {
	return Prompt{Turns: []datasets.Turn{{Role: datasets.User, Text: text, Images: images}}}
}

// Check says why a backend cannot carry p, without building anything.
func (p Prompt) Check(b dialect.Backend) error {
	hasImages := slices.ContainsFunc(p.Turns, func(t datasets.Turn) bool { return len(t.Images) > 0 })
	hasClips := slices.ContainsFunc(p.Turns, func(t datasets.Turn) bool { return len(t.Clips) > 0 })
	switch {
	case hasClips && !b.Chats():
		return fmt.Errorf("--backend %s cannot carry audio inside a conversation; use openai-chat", b)
	case b == dialect.AudioBackend && p.Audio == nil:
		return errors.New("it has no audio, which --backend openai-audio needs")
	case b != dialect.AudioBackend && b != dialect.ChatBackend && p.Audio != nil:
		return fmt.Errorf("--backend %s cannot carry its audio; use openai-audio", b)
	case hasImages && !b.Chats():
		return fmt.Errorf("--backend %s cannot carry its images; use openai-chat", b)
	}
	return nil
}

// Request returns the request that asks p at the backend's usual path.
func (p Prompt) Request(b dialect.Backend, s dialect.Style) *Request {
	r := &Request{Body: NewBody(func() ([]byte, error) { return p.Body(b, s) })}
	r.Target, r.Header, r.NeedsModel = b.Dialect().Path(), []capture.Header{{Name: "Content-Type", Value: b.ContentType()}}, s.Model == ""
	if p.Audio != nil {
		r.Reference, r.Audio = p.Audio.Transcript, p.Audio.Duration
	} else if b == dialect.ChatBackend && len(p.Turns) > 0 {
		r.Reference, r.Audio = Reference(p.Turns[len(p.Turns)-1]), p.clipsDuration()
	}
	return r
}

// TranscriptCap is vLLM's cap for a transcript. One at the reference's own length
// would cut a wordier transcript short, and so change its word errors.
const TranscriptCap = 1024

// Reference returns the transcript against which the reply to a turn is scored, or "".
func Reference(asked datasets.Turn) string {
	if len(asked.Clips) != 1 {
		return ""
	}
	return asked.Clips[0].Transcript
}

// clipsDuration is that of all the turns' clips, or 0 if one is only a link.
func (p Prompt) clipsDuration() (total time.Duration) {
	for _, t := range p.Turns {
		for _, clip := range t.Clips {
			if clip.Duration == 0 {
				return 0
			}
			total += clip.Duration
		}
	}
	return total
}

// Body reads the prompt's media, and returns the body that asks it.
func (p Prompt) Body(b dialect.Backend, s dialect.Style) ([]byte, error) {
	if p.mediaSize() > MaxBody {
		return nil, ErrBodySize
	}
	r, err := dialect.Request{Tools: string(p.Tools), Cap: p.MaxTokens}, p.Check(b)
	media := func(kind dialect.PartKind, m *datasets.Media) {
		data, readErr := m.Bytes()
		last := &r.Turns[len(r.Turns)-1]
		last.Parts, err = append(last.Parts, dialect.Part{Kind: kind, Text: m.URL, Name: m.Name, MIME: m.MIME, Upload: data}), cmp.Or(err, readErr)
	}
	if !b.Chats() || len(p.Turns) == 0 {
		p.Turns, r.Batch = p.plainTurns(b), p.Batch != nil
	}
	for _, t := range p.Turns {
		r.Turns = append(r.Turns, turnOf(t))
		for _, image := range t.Images {
			media(dialect.Image, image)
		}
		err = cmp.Or(err, addClips(&r.Turns[len(r.Turns)-1], t.Clips))
	}
	if p.Audio != nil {
		media(dialect.Audio, &p.Audio.Media)
	}
	if err != nil {
		return nil, err
	}
	return b.Body(r, s)
}

// addClips puts clips on their side of the turn's text.
func addClips(turn *dialect.Turn, clips []datasets.Clip) error {
	if len(clips) > 0 && turn.Parts[0].Text == "" {
		turn.Parts = turn.Parts[1:]
	}
	before := 0
	for _, clip := range clips {
		data, err := clip.Bytes()
		if err != nil {
			return err
		}
		part := dialect.Part{Kind: dialect.Audio, Text: clip.URL, MIME: clip.MIME, Upload: data, Bare: !clip.AsURL}
		if clip.BeforeText {
			turn.Parts = slices.Insert(turn.Parts, before, part)
			before++
		} else {
			turn.Parts = append(turn.Parts, part)
		}
	}
	return nil
}

// mediaSize is known before any file is read. A short row can name one many times.
func (p Prompt) mediaSize() (size int64) {
	for _, t := range p.Turns {
		for _, image := range t.Images {
			size += image.Size
		}
		for _, clip := range t.Clips {
			size += clip.Size
		}
	}
	if p.Audio != nil {
		size += p.Audio.Size
	}
	return size
}

// plainTurns returns the prompt's texts for a backend that takes no messages, or
// the empty message that carries a clip.
func (p Prompt) plainTurns(b dialect.Backend) (turns []datasets.Turn) {
	var texts []string
	for _, turn := range p.Turns {
		texts = append(texts, turn.Text)
	}
	texts = []string{strings.Join(texts, "\n\n")}
	switch {
	case b.Chats():
		return Text("").Turns
	case b == dialect.RerankBackend && p.Batch == nil:
		texts = append(texts, texts[0]) // the query is its own document
	case b == dialect.RerankBackend:
		texts = append(texts, p.Batch...)
	case p.Batch != nil:
		texts = p.Batch
	}
	for _, text := range texts {
		turns = append(turns, datasets.Turn{Text: text})
	}
	return turns
}

func turnOf(t datasets.Turn) dialect.Turn {
	if t.TextIsCalls {
		t.Text = ""
	}
	turn := dialect.Turn{Role: string(t.Role), CallID: t.ToolCallID, Parts: []dialect.Part{{Kind: dialect.Text, Text: t.Text}}}
	for _, call := range t.ToolCalls {
		turn.Parts = append(turn.Parts, dialect.Part{Kind: dialect.Call, CallID: call.ID, Name: call.Name, Text: call.Arguments})
	}
	return turn
}
