package content

import (
	"hash/maphash"
	"sync"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	// minRemembered is the size of body below which counting anew costs little.
	minRemembered = 16 << 10
	// generationSize messages take 4 MiB, and two generations are kept.
	generationSize = 1 << 16
	// maxSummed keeps a sum well within the parser's limit on turns and parts.
	maxSummed = 1 << 16
)

// Prompts counts prompts as its Counter does, but remembers each message's count
// by a hash, since a conversation sends them all again at every turn. It keeps no
// text, and is safe for concurrent use.
type Prompts struct {
	count Counter
	seed  maphash.Seed

	mu           sync.Mutex
	newer, older map[messageKey]tally
}

type messageKey struct {
	api  *dialect.Dialect
	hash uint64
}

// NewPrompts returns a Prompts that remembers nothing yet.
func NewPrompts(count Counter) *Prompts {
	return &Prompts{count: count, seed: maphash.MakeSeed(), newer: map[messageKey]tally{}}
}

// Count returns what Counter.Prompt would.
func (p *Prompts) Count(r *Request) capture.Count {
	if len(r.Body) >= minRemembered && !r.parsed {
		if sum, ok := p.sum(r.Dialect, r.Body); ok {
			return p.count.total(sum)
		}
	}
	return p.count.Prompt(r)
}

func (p *Prompts) sum(api *dialect.Dialect, body []byte) (sum tally, ok bool) {
	rest, messages, ok := api.SplitHistory(body)
	if !ok {
		return sum, false
	}
	sum = p.count.tally(rest)
	for _, message := range messages {
		key := messageKey{api, maphash.Bytes(p.seed, message)}
		t, known := p.recall(key)
		if !known {
			r, err := api.ReadMessage(message)
			if err != nil {
				return sum, false
			}
			t = p.count.tally(r)
			p.remember(key, t)
		}
		sum = tally{sum.tokens + t.tokens, sum.ids + t.ids, sum.items + t.items, sum.unknown || t.unknown}
	}
	return sum, sum.items < maxSummed && sum.ids == 0
}

func (p *Prompts) recall(key messageKey) (tally, bool) {
	p.mu.Lock()
	t, isNew := p.newer[key]
	isOld := false
	if !isNew {
		t, isOld = p.older[key]
	}
	p.mu.Unlock()
	if isOld {
		p.remember(key, t)
	}
	return t, isNew || isOld
}

func (p *Prompts) remember(key messageKey, t tally) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.newer) >= generationSize {
		p.older, p.newer = p.newer, map[messageKey]tally{}
	}
	p.newer[key] = t
}
