package shape

import (
	"bytes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
)

// A Source is a request and what is known of its reply.
type Source struct {
	*content.Request
	// PromptTokens is the engine's count of the whole prompt, or 0.
	PromptTokens int
	// Reply, if it HasText, lets the conversation's next turn be found.
	Reply dialect.Reply
}

// A Taker takes the shapes of requests. It is safe for concurrent use.
type Taker struct {
	key       []byte
	phrases   cipher.Block
	count     func(string) int
	templates templates
}

// NewTaker returns a Taker whose hashes depend on key. Without a count of
// tokens, which may be nil, it estimates them.
func NewTaker(key []byte, count func(text string) int) *Taker {
	return &Taker{key: bytes.Clone(key), phrases: newPhraseCipher(key), count: count}
}

// Take returns a request's shape. It fails for a body that it cannot read, of
// which nothing can be kept.
func (t *Taker) Take(src Source) (*Shape, error) {
	d, s, err := t.draft(src.Request, nil)
	if err != nil {
		return nil, err
	}
	d.end(s, src.PromptTokens, src.Reply)
	return s, nil
}

// A Draft is what it takes to finish a shape once the reply is known. It is small,
// and holds no content.
type Draft struct {
	templates *templates // nil if the engine's count cannot be compared
	outline   outline
	history   chain
	links     Links
	phrases   quote.Hash
	// room is how much the fill may still grow.
	room float64
}

// Begin takes a shape as far as the request tells it, and returns its JSON so far.
// omitted may be nil.
func (t *Taker) Begin(req *content.Request, omitted *Omitted) (*Draft, []byte, error) {
	d, s, err := t.draft(req, omitted)
	if err != nil {
		return nil, nil, err
	}
	return d, s.begin(), nil
}

// Finish completes the JSON that Begin returned, as Take would have.
func (d *Draft) Finish(begun []byte, promptTokens int, reply dialect.Reply) json.RawMessage {
	var s Shape
	d.end(&s, promptTokens, reply)
	return s.finish(begun)
}

// end sets what depends on the reply.
func (d *Draft) end(s *Shape, promptTokens int, reply dialect.Reply) {
	if d.outline.roles {
		s.Links = d.links.withReply(reply, d.phrases)
	}
	if reply.HasText && d.outline.roles {
		s.Next, s.Called = d.history.remember("assistant", reply.Text, reply.Calls), reply.ToolCall
	}
	if d.templates != nil && promptTokens > 0 {
		s.Adjust = min(d.templates.adjustment(d.outline, promptTokens), int(d.room/usualWord))
	}
}

func (t *Taker) draft(src *content.Request, omitted *Omitted) (*Draft, *Shape, error) {
	r, err := src.Prompt()
	if err != nil {
		return nil, nil, err
	}
	if len(r.Turns) == 0 {
		// Its fill would be an empty request, and measure nothing.
		return nil, nil, errors.New("the request has no prompt where its API keeps one")
	}
	s := &Shape{
		Dialect:  src.Dialect.Of(src.Body).Name(),
		Model:    src.Model(),
		Settings: src.Dialect.Settings(src.ContentType, src.Body),
		Batch:    r.Batch,
		Repeated: repeatedParts(r),
		Turns:    make([]Turn, 0, len(r.Turns)),
	}
	mac := hmac.New(sha256.New, t.key)
	p := prompt{count: t.count, omitted: omitted, blocks: chain{mac: mac}, history: chain{mac: mac}}
	for i, turn := range r.Turns {
		if r.Batch {
			p.blocks.reset()
			p.history.reset()
		}
		tools := ""
		if i == 0 {
			tools = r.Tools
		}
		s.Turns = append(s.Turns, p.turn(turn, tools))
	}
	size, err := s.fillSize()
	if err != nil {
		return nil, nil, err
	}
	d := &Draft{history: p.history, room: maxFill - size, outline: outline{
		templateKey: templateKey{s.Dialect, s.Model, s.Turns[0].Role == "system", r.Tools != ""},
		roles:       s.Turns[0].Role != "", turns: len(s.Turns), tokens: s.Tokens(), nonASCII: p.nonASCII,
	}}
	if d.outline.roles {
		d.phrases = phraseHash(t.phrases)
		d.links = linksOfRequest(r, s.Turns[0], d.phrases)
	}
	if t.count == nil && !p.incomparable && !r.Batch && !r.Stateful {
		d.templates = &t.templates
	}
	return d, s, nil
}
