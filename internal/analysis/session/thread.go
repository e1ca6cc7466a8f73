package session

import (
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"io"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A thread is what ties an exchange to the others of its conversation.
type thread struct {
	// answers are the earlier replies that the request holds.
	answers []answer
	// next is the history that a following turn would hold, or zero.
	next       digest
	calledTool bool
}

type answer struct {
	// history is a hash of the messages up to and including the answer.
	history digest
	// turn is the one whose text another reply can replace, or 0.
	turn int
}

type digest [16]byte

const assistant = "assistant"

func threadOfBody(x *capture.Exchange) thread {
	if !dialect.ByName(x.Dialect).Generates() {
		return thread{}
	}
	request, _ := content.RequestOf(x).Prompt()
	turns := request.Turns
	if len(turns) == 0 || turns[0].Role == "" {
		return thread{} // it is not made of messages
	}
	var t thread
	h := history{sha256.New()}
	for i := 0; i < len(turns); {
		if turns[i].Role != assistant {
			h.addTurn(turns[i])
			i++
			continue
		}
		// The Responses API spreads one reply over several turns.
		var a answer
		var texts, calls []string
		for ; i < len(turns) && turns[i].Role == assistant; i++ {
			if text := turns[i].Text(); text != "" {
				texts, a.turn = append(texts, text), i
			}
			calls = append(calls, turns[i].Calls()...)
		}
		if len(texts) != 1 {
			a.turn = 0
		}
		a.history = h.addAnswer(strings.Join(texts, ""), calls)
		t.answers = append(t.answers, a)
	}
	if reply := content.Answer(x); reply.HasText {
		t.next, t.calledTool = h.addAnswer(reply.Text, reply.Calls), reply.ToolCall
	}
	return t
}

// threadOfShape uses the histories that were hashed while the text was at hand.
func threadOfShape(x *capture.Exchange) thread {
	s, err := shape.Parse(x.Request.Shape)
	if err != nil {
		return thread{}
	}
	widen := func(key uint64) (d digest) {
		binary.BigEndian.PutUint64(d[:], key)
		return d
	}
	t := thread{next: widen(s.Next), calledTool: s.Called}
	for i, turn := range s.Turns {
		if turn.Role == assistant {
			t.answers = append(t.answers, answer{widen(turn.Key), i})
		}
	}
	return t
}

// A history is the hash of the messages so far.
type history struct{ hash hash.Hash }

// add writes lengths too, so that no two lists of strings hash alike.
func (h history) add(values []string) {
	h.hash.Write(binary.AppendUvarint(nil, uint64(len(values))))
	for _, value := range values {
		h.hash.Write(binary.AppendUvarint(nil, uint64(len(value))))
		_, _ = io.WriteString(h.hash, value)
	}
}

func (h history) addTurn(turn dialect.Turn) {
	values := []string{turn.Role}
	for _, part := range turn.Parts {
		values = append(values, string(part.Kind), part.Text)
	}
	h.add(values)
}

// addAnswer knows a tool call by its name, since clients respell the arguments.
func (h history) addAnswer(text string, calls []string) digest {
	h.add(slices.Concat([]string{assistant, dialect.Spoken(text)}, calls))
	return digest(h.hash.Sum(nil))
}
