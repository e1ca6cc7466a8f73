package shape

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
)

// Links are the keyed hashes by which a reader finds sub-agents, and tells apart
// sessions that began alike.
type Links struct {
	// Agent is a hash of the tools or else the system prompt, and Tools says which.
	Agent uint64 `json:"agent,omitempty"`
	Tools bool   `json:"tools,omitempty"`
	// Held stands for the latest tool calls in the request.
	Held quote.Calls `json:"held,omitzero"`
	// Phrases are those at the ends of the texts after the assistant's last turn.
	Phrases []uint64 `json:"phrases,omitempty"`

	// The rest is of the reply: its tool calls, their arguments and its text.
	Made      quote.Calls     `json:"made,omitzero"`
	Arguments []quote.Excerpt `json:"arguments,omitempty"`
	Text      quote.Excerpt   `json:"text,omitzero"`
}

// maxPhrases bounds the size of Links, and the time that they take.
const maxPhrases = 512

func newPhraseCipher(key []byte) cipher.Block {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("phrases"))
	block, _ := aes.NewCipher(mac.Sum(nil)) // 32 bytes are a valid key
	return block
}

// phraseHash is CBC-MAC of a text's length and the text, cut to 48 bits. On a text
// of a few words it is many times as fast as HMAC. Unlike a block's hash it does
// not cover what comes before, since a quote may stand anywhere.
func phraseHash(block cipher.Block) quote.Hash {
	var sum, next [aes.BlockSize]byte
	return func(text string) uint64 {
		clear(sum[:])
		binary.BigEndian.PutUint64(sum[:], uint64(len(text)))
		block.Encrypt(sum[:], sum[:])
		for text != "" {
			n := copy(next[:], text)
			subtle.XORBytes(sum[:n], sum[:n], next[:n])
			block.Encrypt(sum[:], sum[:])
			text = text[n:]
		}
		return binary.BigEndian.Uint64(sum[:]) >> 16
	}
}

func linksOfRequest(r dialect.Request, first Turn, hash quote.Hash) (l Links) {
	l.Tools = r.Tools != ""
	if (l.Tools || first.Role == "system" || first.Role == "developer") && len(first.Parts) > 0 {
		if blocks := first.Parts[0].Blocks; len(blocks) > 0 {
			l.Agent = blocks[len(blocks)-1].Hash()
		}
	}
	isNew := true
	for _, turn := range slices.Backward(r.Turns) {
		isNew = isNew && turn.Role != "assistant"
		latest := l.Held == quote.Calls{}
		for _, p := range slices.Backward(turn.Parts) {
			switch {
			case p.Kind == dialect.Tools:
				l.Tools = true
			case p.Kind == dialect.Call && latest:
				l.Held = l.Held.Plus(hash.Call(p.CallID, p.Text))
			case p.Kind.IsText() && isNew && len(l.Phrases) < maxPhrases:
				l.Phrases = hash.Ends(l.Phrases, p.Text, 2*quote.Reach)
			}
		}
	}
	// Sorting also hides the order of the phrases.
	slices.Sort(l.Phrases)
	l.Phrases = slices.Compact(l.Phrases)
	return l
}

func (l Links) withReply(reply dialect.Reply, hash quote.Hash) *Links {
	l.Made, l.Arguments = hash.Calls(reply.CallIDs, reply.Arguments), hash.Arguments(reply.Arguments)
	if text := hash.Excerpt(dialect.WithoutReasoning(reply.Text)); len(text.Phrases) > 0 {
		l.Text = text
	}
	return &l
}

// linksKey begins the last member of a stored shape. No string in a shape can
// look like this or another key, since its quotes would be escaped.
const linksKey = `,"links":{`

// WithoutLinks returns a stored shape without its Links.
func WithoutLinks(data []byte) []byte {
	if at := bytes.LastIndex(data, []byte(linksKey)); at >= 0 {
		return append(data[:at:at], '}')
	}
	return data
}

// ParseKeys reads from a shape the Role and Key of the turns that have a role, and
// what follows the turns. It passes over the blocks, on which Parse spends its time.
func ParseKeys(data []byte) (*Shape, error) {
	if !bytes.HasPrefix(data, []byte(`{"dialect":"`)) { // another program has respelled it
		return Parse(data)
	}
	links := bytes.LastIndex(data, []byte(linksKey))
	if links < 0 {
		links = len(data)
	}
	end := bytes.LastIndexByte(data[:links], ']')
	var s Shape
	if err := json.Unmarshal(append([]byte(`{"turns":[]`), data[end+1:]...), &s); err != nil {
		return nil, fmt.Errorf("reading a shape: %w", err)
	}
	for rest, found := data[:end+1], true; found; {
		_, rest, found = bytes.Cut(rest, []byte("{"))
		if turn, ok := bytes.CutPrefix(rest, []byte(`"role":"`)); ok {
			role, key, _ := bytes.Cut(turn, []byte(`","key":`))
			key = key[:max(0, bytes.IndexAny(key, ",}"))]
			n, err := strconv.ParseUint(string(key), 10, 64)
			if err != nil {
				return nil, fmt.Errorf("reading a shape: %w", err)
			}
			s.Turns = append(s.Turns, Turn{Role: string(role), Key: n})
		} else if bytes.HasPrefix(rest, []byte(`"key":`)) {
			s.Turns = append(s.Turns, Turn{})
		}
	}
	return &s, nil
}
