package shape

import (
	"bytes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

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

var roles = []string{"", "system", "developer", "user", "assistant", "tool"}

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

// A chain is a keyed hash of all that was added to it.
type chain struct {
	mac hash.Hash
	// sum is followed by room for a tag, so that both are one write.
	sum [sha256.Size + 1]byte
}

func (c *chain) reset() { clear(c.sum[:]) }

// add returns 48 bits of the new hash, which survive tools that read JSON
// numbers as floats. The tag keeps different things with equal text apart.
func (c *chain) add(tag byte, text string) uint64 {
	c.mac.Reset()
	c.sum[sha256.Size] = tag
	c.mac.Write(c.sum[:])
	c.mac.Write(unsafe.Slice(unsafe.StringData(text), len(text))) // a copy would cost a third more
	c.mac.Sum(c.sum[:0])
	return max(1, binary.BigEndian.Uint64(c.sum[:])>>16)
}

// prompt is the state of taking one request's turns in order.
type prompt struct {
	count           func(string) int
	blocks, history chain
	omitted         *Omitted
	// incomparable says that the engine counted more than estimated text.
	incomparable bool
	nonASCII     int
}

func (p *prompt) turn(turn dialect.Turn, tools string) Turn {
	t := Turn{Role: turn.Role}
	if !slices.Contains(roles, t.Role) {
		t.Role = "user"
	}
	p.blocks.add('r', turn.Role)
	if tools != "" {
		t.Parts = append(t.Parts, p.text(tools))
	}
	for _, part := range turn.Parts {
		switch {
		case part.Kind == dialect.Reasoning: // chat templates leave out that of earlier turns
		case part.Kind.IsText():
			t.Parts = append(t.Parts, p.text(part.Name+part.Text))
			// A reply is known by its text and its calls alone.
			if (part.Kind == dialect.Tools || part.Kind == dialect.Item) && turn.Role != "assistant" {
				p.history.add('I', part.Text)
			}
		case part.Kind == dialect.TokenIDs:
			t.Parts = append(t.Parts, p.ids(part.IDs))
		default:
			t.Parts = append(t.Parts, p.media(part, turn.Role))
		}
	}
	t.Key = p.history.remember(turn.Role, turn.Text(), turn.Calls())
	return t
}

func (c *chain) remember(role, text string, calls []string) uint64 {
	if role == "assistant" {
		text = dialect.WithoutReasoning(text)
	}
	c.add('R', role)
	for _, name := range calls {
		c.add('C', name)
	}
	return c.add('T', strings.TrimSpace(text))
}

func (p *prompt) text(text string) Part {
	part := Part{Kind: dialect.Text}
	part.Blocks = slices.Grow(part.Blocks, (len(text)+59)/60)
	// The fraction of a token that one block leaves over goes to the next.
	fraction, total := 0.5, 0
	for rest := text; rest != ""; {
		block := rest[:blockEnd(rest)]
		rest = rest[len(block):]
		var tokens int
		if p.count != nil {
			tokens = p.count(block)
		} else {
			estimate, nonASCII := content.EstimateFraction(block)
			p.nonASCII += nonASCII
			fraction += estimate
			tokens = max(1, int(fraction))
			fraction -= float64(tokens)
		}
		total += tokens
		part.Blocks = append(part.Blocks, Block{p.blocks.add('t', block), uint64(len(block)), uint64(tokens)})
	}
	if p.count != nil && len(part.Blocks) > 1 {
		settle(part.Blocks, p.count(text)-total)
	}
	return part
}

// settle gives the last blocks the tokens that cutting a text gained or lost, so
// that the first stay as they are in every prompt that begins with them.
func settle(blocks []Block, missing int) {
	for i := len(blocks) - 1; i >= 0 && missing != 0; i-- {
		tokens := max(1, blocks[i].Tokens()+missing)
		missing -= tokens - blocks[i].Tokens()
		blocks[i][2] = uint64(tokens)
	}
}

// blockEnd cuts before a word where it can, as tokenizers do, and looks no
// further than the cut, so that prompts with one beginning are cut alike.
func blockEnd(text string) int {
	const least, most = 60, 96
	for i := least; i < len(text); i++ {
		if text[i] == ' ' && text[i-1] != ' ' || i >= most && utf8.RuneStart(text[i]) || i == most+utf8.UTFMax {
			return i
		}
	}
	return len(text)
}

func (p *prompt) ids(ids []int) Part {
	const perBlock = 16
	part := Part{Kind: dialect.TokenIDs}
	for block := range slices.Chunk(ids, perBlock) {
		var text []byte
		for _, id := range block {
			text = append(strconv.AppendInt(text, int64(id), 10), ',')
		}
		part.Blocks = append(part.Blocks, Block{p.blocks.add('i', string(text)), 0, uint64(len(block))})
	}
	p.incomparable = true
	return part
}

func (p *prompt) media(from dialect.Part, role string) Part {
	part := Part{Kind: from.Kind, Size: len(from.Text)}
	identity := []byte(from.Text)
	if from.Kind != dialect.Other {
		data := from.Media()
		if part = measure(from.Kind, data); data != nil {
			identity = data
		}
	}
	var digest [sha256.Size]byte
	if p.omitted != nil && from.Upload != nil {
		digest = p.omitted.sum(identity)
	} else {
		digest = sha256.Sum256(identity)
	}
	part.Hash = (&chain{mac: p.blocks.mac}).add('m', string(digest[:]))
	p.blocks.add('m', string(digest[:]))
	if role != "assistant" {
		p.history.add('M', string(digest[:]))
	}
	p.incomparable = true
	return part
}
