package session

import (
	"cmp"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/quote"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// An outline is what ties an exchange to others, read from its bodies or its
// shape. A history is a hash of a conversation up to some point.
type outline struct {
	// whole is the history of all the request's messages, or 0 if they are not known.
	whole uint64
	turns int
	// answers are the earlier replies that the request holds.
	answers []answer
	// next is the history that a following turn would hold, or 0 if the reply is not known.
	next uint64
	// kind is a hash of the tools or else the system prompt: of the sort of agent.
	kind     uint64
	hasTools bool
	// held are the latest tool calls in the request, and made those of the reply.
	held, made quote.Calls
	calledTool bool
	// replyID and previousID are the reply's id and the request's previous_response_id.
	replyID, previousID string

	texts texts
}

type answer struct {
	// before and after are the histories without and with the answer.
	before, after uint64
	// first is its first turn, and turn the one whose text another reply can replace, or 0.
	first, turn int
}

const assistant = "assistant"

// seed is random, so no client can choose histories that hash alike.
var seed = maphash.MakeSeed()

var hashText quote.Hash = func(text string) uint64 { return maphash.String(seed, text) }

func combine(a, b uint64) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], a)
	binary.LittleEndian.PutUint64(both[8:], b)
	return maphash.Bytes(seed, both[:])
}

func (l *Linker) outline(x *capture.Exchange) outline {
	o := outline{texts: &shapeTexts{}}
	switch api := dialect.ByName(x.Dialect); {
	case !api.Generates():
	case x.Request.Shape != nil:
		o.readShape(x.Request.Shape)
	case x.Request.Body != nil:
		l.bodies.read(&o, x)
	}
	if o.next == 0 {
		o.calledTool = x.Reply.FinishReason == "tool_calls" || x.Reply.FinishReason == "tool_use"
	}
	o.replyID, o.previousID = cmp.Or(x.IDs.Reply, o.replyID), cmp.Or(x.IDs.PreviousReply, o.previousID)
	return o
}

// readShape uses the hashes that were taken while the text was at hand.
func (o *outline) readShape(data []byte) {
	s, err := shape.ParseKeys(data)
	if err != nil || len(s.Turns) == 0 || s.Turns[0].Role == "" {
		return
	}
	for i, turn := range s.Turns {
		if turn.Role == assistant {
			o.answers = append(o.answers, answer{o.whole, turn.Key, i, i})
		}
		o.whole = turn.Key
	}
	o.turns, o.next, o.calledTool = len(s.Turns), s.Next, s.Called
	if l := s.Links; l != nil {
		slices.Sort(l.Phrases)
		o.kind, o.hasTools, o.held, o.made, o.texts = l.Agent, l.Tools, l.Held, l.Made, &shapeTexts{*l}
	}
}
