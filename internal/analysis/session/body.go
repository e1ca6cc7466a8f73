package session

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
	"github.com/tokentape/tokentape/internal/recent"
)

// A bodyReader outlines exchanges that have their bodies. A conversation sends
// all its messages again at every turn, so each is parsed once and then known by
// a fast hash of its bytes. It keeps no text past the next request.
type bodyReader struct {
	messages recent.Map[uint64, *message]
	frames   recent.Map[uint64, *frame]
	// systemPhrases holds the phrases of system prompts, with which many threads begin.
	systemPhrases recent.Map[uint64, []uint64]
	// first stands before each request's first message.
	first message
	// turns is reused for each request.
	turns []turn
}

// A message is what was read from one element of a request's history.
type message struct {
	hash  uint64
	size  int
	turns []digest
	// follower came after it last time. Trying that first saves finding where the next one ends.
	follower *message
}

// A frame is what was read from a request without its messages.
type frame struct {
	turns      []digest
	tools      uint64
	previousID string
}

// A digest is a turn without its text.
type digest struct {
	// text is a hash of the role and the parts or, of an assistant's, of what it
	// said; then it is 0 if that is nothing.
	text uint64
	// names is the sum of the hashes of the called tools' names. Their arguments
	// are no part of a history, since clients respell them.
	names                       uint64
	calls                       quote.Calls
	assistant, system, hasTools bool
}

// A turn is a digest and the way back to its text.
type turn struct {
	digest
	// source is the JSON of a message or, if whole, of a request. It has the turn at index.
	source []byte
	whole  bool
	index  int
}

func (t turn) read(api *dialect.Dialect) dialect.Turn {
	var r dialect.Request
	if t.whole {
		r, _ = api.ReadRequest("", t.source)
	} else {
		r, _ = api.ReadMessage(t.source)
	}
	if t.index >= len(r.Turns) { // the request as a whole is past a limit
		return dialect.Turn{}
	}
	return r.Turns[t.index]
}

func (b *bodyReader) read(o *outline, x *capture.Exchange) {
	request := content.RequestOf(x)
	api := request.Dialect
	f := b.split(api, request.Body)
	if f == nil || len(b.turns) == 0 {
		return
	}
	if o.kind, o.hasTools, o.previousID = f.tools, f.tools != 0, f.previousID; !o.hasTools && b.turns[0].system {
		o.kind = b.turns[0].text
	}
	texts := &bodyTexts{reader: b, api: api, turns: b.turns, parsed: map[int][]string{}}
	for rest := b.turns; len(rest) > 0; {
		if t := rest[0]; !t.assistant {
			o.whole, o.hasTools = combine(o.whole, t.text), o.hasTools || t.hasTools
			rest, o.turns = rest[1:], o.turns+1
			continue
		}
		size := 1
		for size < len(rest) && rest[size].assistant {
			size++
		}
		o.addAnswer(api, rest[:size])
		rest = rest[size:]
		texts.turns = rest
	}
	o.texts = texts
	if x.Reply.Body == nil {
		return
	}
	texts.answer = content.Answer(x)
	if reply := &texts.answer; reply.HasText {
		var names uint64
		for _, name := range reply.Calls {
			names += hashText(name)
		}
		o.next = combine(o.whole, combine(hashSpoken(reply.Text), names))
		o.calledTool, o.made, o.replyID = reply.ToolCall, hashText.Calls(reply.CallIDs, reply.Arguments), reply.ID
	}
}

// addAnswer takes the assistant's neighbouring turns as one reply.
func (o *outline) addAnswer(api *dialect.Dialect, turns []turn) {
	a := answer{before: o.whole, first: o.turns}
	var sum digest
	texts := 0
	for i, t := range turns {
		if t.text != 0 {
			sum.text, a.turn, texts = t.text, a.first+i, texts+1
		}
		sum.names, sum.calls = sum.names+t.names, sum.calls.Plus(t.calls)
	}
	if texts > 1 {
		var text strings.Builder
		for _, t := range turns {
			text.WriteString(t.read(api).Text())
		}
		sum.text, a.turn = hashSpoken(text.String()), 0
	}
	if o.turns += len(turns); api == dialect.Responses { // its items join into one turn
		if o.turns = a.first + 1; texts > 0 {
			a.turn = a.first
		}
	}
	if sum.calls != (quote.Calls{}) {
		o.held = sum.calls
	}
	o.whole = combine(o.whole, combine(sum.text, sum.names))
	a.after = o.whole
	o.answers = append(o.answers, a)
}

// split sets b.turns. It returns nil for a request that is not made of messages.
func (b *bodyReader) split(api *dialect.Dialect, body []byte) *frame {
	clear(b.turns)
	b.turns = b.turns[:0]
	ofAPI, last := hashText(api.Name()), &b.first
	add := func(m *message, source []byte) {
		for i, d := range m.turns {
			b.turns = append(b.turns, turn{digest: d, source: source, index: i})
		}
		last.follower, last = m, m
	}
	before, after, ok := api.WalkHistory(body, func(rest []byte) int {
		m := last.follower
		if m == nil || m.size > len(rest) || rest[m.size-1] != '}' || maphash.Bytes(seed, rest[:m.size])+ofAPI != m.hash {
			return 0
		}
		add(m, rest[:m.size])
		return m.size
	}, func(source []byte) bool {
		m := b.message(api, source, maphash.Bytes(seed, source)+ofAPI)
		if m != nil {
			add(m, source)
		}
		return m != nil
	})
	if !ok { // such as a Responses request whose input is a string
		b.turns, before, after = b.turns[:0], body, nil
	}
	key := combine(maphash.Bytes(seed, before)+ofAPI, maphash.Bytes(seed, after))
	f, known := b.frames.Get(key)
	if !known {
		if f = readFrame(api, slices.Concat(before, after)); f == nil {
			return nil
		}
		b.frames.Put(key, f)
	}
	for i, d := range f.turns {
		b.turns = slices.Insert(b.turns, i, turn{d, body, true, i})
	}
	return f
}

func (b *bodyReader) message(api *dialect.Dialect, source []byte, hash uint64) *message {
	m, ok := b.messages.Get(hash)
	if !ok {
		r, err := api.ReadMessage(source)
		if err != nil {
			return nil
		}
		m = &message{hash: hash, size: len(source), turns: digests(r.Turns)}
		b.messages.Put(hash, m)
	}
	return m
}

func readFrame(api *dialect.Dialect, source []byte) *frame {
	r, err := api.ReadRequest("", source)
	if err != nil || slices.ContainsFunc(r.Turns, func(t dialect.Turn) bool { return t.Role == "" }) {
		return nil
	}
	f := &frame{turns: digests(r.Turns)}
	if r.Tools != "" {
		f.tools = hashText(r.Tools)
	}
	if api == dialect.Responses {
		f.previousID = gjson.GetBytes(source, "previous_response_id").Str
	}
	return f
}

func digests(turns []dialect.Turn) []digest {
	list := make([]digest, len(turns))
	for i, t := range turns {
		d := &list[i]
		d.assistant, d.system, d.text = t.Role == assistant, t.Role == "system" || t.Role == "developer", hashText(t.Role)
		if d.assistant {
			d.text = hashSpoken(t.Text())
		}
		for _, p := range t.Parts {
			switch {
			case !d.assistant:
				d.text, d.hasTools = combine(d.text, hashPart(p)), d.hasTools || p.Kind == dialect.Tools
			case p.Kind == dialect.Call:
				d.names, d.calls = d.names+hashText(p.Name), d.calls.Plus(hashText.Call(p.CallID, p.Text))
			}
		}
	}
	return list
}

func hashPart(p dialect.Part) uint64 {
	if p.Kind == dialect.Other { // its JSON has a mark that clients move from turn to turn
		if bare, err := sjson.Delete(p.Text, "cache_control"); err == nil {
			p.Text = bare
		}
	}
	return combine(hashText(string(p.Kind)), hashText(p.Text))
}

func hashSpoken(text string) uint64 {
	if text = dialect.WithoutReasoning(text); text == "" {
		return 0
	}
	return hashText(text)
}
