package shape

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// roles are those that a shape keeps. Any other may be a name, and becomes "user".
var roles = []string{"", "system", "developer", "user", "assistant", "tool"}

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

// text counts a block by its own bytes and those before it, so that all proxies agree
// on a shared prefix.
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
