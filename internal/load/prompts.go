package load

import (
	"context"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// Prompts names what each request of a trace has in common with the others. It
// serves the trace at every scale, and is safe for concurrent use.
type Prompts struct {
	// Template is how many tokens an engine's chat template puts before every prompt. It
	// applies to those whose length is an engine's count, as only that includes them.
	Template int

	// places holds the index of each original session in sessions, and that holds its
	// prompts by their Place.
	places   map[string]int
	sessions [][]indexed
}

type indexed struct {
	prefix.Prompt
	// fixed marks a prompt with no text, which a copy cannot change.
	fixed bool
}

// Prompts reads each original body once. Ask the trace before it is scaled, and keep
// the result.
func (t *Trace) Prompts(ctx context.Context) (*Prompts, error) {
	t = t.Originals()
	table, err := t.sessionTable(ctx)
	if err != nil {
		return nil, err
	}
	type answered struct{ session, place, turns, output int }
	var index prefix.Index
	p := &Prompts{places: table.places, sessions: make([][]indexed, len(table.sessions))}
	owners, count := table.owners()
	taker, parents := shape.NewTaker(nil, nil), map[string]answered{}
	return p, t.Each(ctx, func(r *Request) error {
		b, err := blocksOf(r, taker)
		if err != nil {
			return err
		}
		// As for the copier, a session that is alone shares its preamble.
		if count > 1 {
			b.preamble = 0
		}
		session := table.places[r.Session]
		prompt := index.Add(b.all, r.Input.Tokens, owners[session], b.preamble)
		if a, ok := parents[r.Parent]; ok && a.turns < len(b.replyEnds) {
			parent := &p.sessions[a.session][a.place]
			// A turn far shorter than the reply lacks its reasoning, which came first.
			if carried := prompt.TokensOf(b.all[:b.replyEnds[a.turns]]) - parent.Tokens(); 2*carried >= a.output {
				parent.Prompt = parent.WithReply(prompt, parent.Tokens()+min(carried, a.output))
			}
		}
		if r.Dependents > 0 {
			parents[r.ID] = answered{session, len(p.sessions[session]), len(b.replyEnds), r.Output.Tokens}
		}
		p.sessions[session] = append(slices.Grow(p.sessions[session], r.SessionLen-r.Place), indexed{prompt, b.fixed})
		return nil
	})
}

// Of returns the prompt of a request of the trace, or of a copy that Scaled made.
// It is not Known for a body of no known API.
func (p *Prompts) Of(r *Request) prefix.Prompt {
	session, original := p.places[r.Session]
	known := original
	if i := strings.LastIndex(r.Session, copyMark); !original && i >= 0 {
		session, known = p.places[r.Session[:i]]
	}
	if !known || r.Place >= len(p.sessions[session]) {
		return prefix.Prompt{}
	}
	prompt := p.sessions[session][r.Place]
	if r.Input.Source == capture.FromEngine {
		prompt.Prompt = prompt.WithTemplate(p.Template)
	}
	if original || prompt.fixed {
		return prompt.Prompt
	}
	h := fnv.New64a()
	h.Write([]byte(r.Session))
	return prompt.Copy(h.Sum64())
}
