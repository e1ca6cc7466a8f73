package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/engine"
)

// standIns is the size of the vocabulary that a routeVocabulary claims.
const standIns = 1 << 16

// A routeVocabulary sizes generated prompts by the engine's tokenize route.
//
// No route tells the vocabulary, so it learns the tokens of some common words.
// Runs of so few consecutive ids would repeat and hit the prefix cache, so each
// id below standIns stands for one of them at random. An id above is the
// engine's own, plus standIns.
type routeVocabulary struct {
	ctx   context.Context
	route *engine.Tokenizer
	// fail takes the errors that datasets.Tokenizer has no place for.
	fail  context.CancelCauseFunc
	drawn []int
}

func newRouteVocabulary(ctx context.Context, route *engine.Tokenizer, fail context.CancelCauseFunc) (*routeVocabulary, error) {
	words, err := commonWords(ctx)
	if err != nil {
		return nil, err
	}
	known, err := route.Encode(ctx, words)
	if err != nil {
		return nil, err
	}
	if len(known) == 0 {
		return nil, errors.New("the engine's tokenize route gave no tokens")
	}
	if _, err := route.Decode(ctx, known); err != nil {
		return nil, err
	}
	slices.Sort(known)
	known = slices.Compact(known)
	v := &routeVocabulary{ctx, route, fail, make([]int, standIns)}
	random := rand.New(rand.NewPCG(0, 0))
	for i := range v.drawn {
		v.drawn[i] = known[random.IntN(len(known))]
	}
	return v, nil
}

// commonWords returns a prompt that was generated without a tokenizer.
func commonWords(ctx context.Context) (string, error) {
	d, err := datasets.Open(ctx, string(Random), datasets.Options{})
	if err != nil {
		return "", err
	}
	defer d.Close()
	s, err := firstSample(d)
	if err != nil {
		return "", err
	}
	return s.Turns[0].Text, nil
}

func (v *routeVocabulary) VocabSize() int     { return standIns }
func (v *routeVocabulary) IsSpecial(int) bool { return false }
func (v *routeVocabulary) SpecialCount() int  { return 0 }

func (v *routeVocabulary) Encode(text string) []int {
	if text == "" {
		return nil
	}
	ids, err := v.route.Encode(v.ctx, text)
	v.check(err)
	for i := range ids {
		ids[i] += standIns
	}
	return ids
}

func (v *routeVocabulary) Decode(ids []int) string {
	if len(ids) == 0 {
		return ""
	}
	own := make([]int, len(ids))
	for i, id := range ids {
		if own[i] = id - standIns; id < standIns {
			own[i] = v.drawn[id]
		}
	}
	text, err := v.route.Decode(v.ctx, own)
	v.check(err)
	// A SentencePiece model would add its opening space again at each round.
	return strings.TrimPrefix(text, " ")
}

func (v *routeVocabulary) check(err error) {
	if err != nil {
		v.fail(routeError(err))
	}
}

func routeError(err error) error {
	return fmt.Errorf("using the engine's tokenize route: %w; name a tokenizer with --tokenizer", err)
}
