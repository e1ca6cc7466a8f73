package shape

import (
	"math"
	"sync"
)

// An engine's count of a prompt includes the chat template, which the engine
// will add again to the fill. Most templates cost this much.
const (
	tokensPerTurn  = 5
	tokensToAnswer = 3
)

// maxTemplates bounds what clients can make us remember by naming models.
const maxTemplates = 256

// templates learns what each model's template costs beyond that: some hide a
// system prompt of 25 tokens, which must not be taken for the user's text.
type templates struct {
	mu   sync.Mutex
	fits map[templateKey]*fit
}

type templateKey struct {
	dialect, model   string
	system, hasTools bool
}

// An outline is what adjustment needs of a shape.
type outline struct {
	templateKey
	roles                   bool
	turns, tokens, nonASCII int
}

// adjustment returns how many tokens of text the engine counted beyond the
// estimate, or 0 if its count is too far off to be of this text alone.
func (ts *templates) adjustment(o outline, counted int) int {
	if o.roles {
		counted -= tokensPerTurn*o.turns + tokensToAnswer
	}
	estimate := float64(o.tokens)
	excess := float64(counted) - estimate
	// Tokenizers agree on English and code far more than on other scripts.
	tolerance := 0.3*estimate + 2*float64(o.nonASCII) + 2
	const mostHidden = 128
	if math.Abs(excess) > tolerance+mostHidden {
		return 0
	}
	excess -= ts.hidden(o.templateKey, estimate, excess)
	if math.Abs(excess) > tolerance {
		return 0
	}
	return int(math.Round(excess))
}

func (ts *templates) hidden(key templateKey, estimate, excess float64) float64 {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	f := ts.fits[key]
	if f == nil {
		if ts.fits == nil || len(ts.fits) == maxTemplates {
			ts.fits = map[templateKey]*fit{}
		}
		f = new(fit)
		ts.fits[key] = f
	}
	return f.add(estimate, excess)
}

// A fit is the line excess = hidden + slope × estimate, by weighted least squares.
type fit struct{ w, x, y, xx, xy float64 }

// add takes a request and returns the hidden tokens. Short prompts weigh most,
// since their estimates are off by the fewest tokens.
func (f *fit) add(x, y float64) (hidden float64) {
	w := 1 / (4 + 0.0025*x*x)
	f.w, f.x, f.y, f.xx, f.xy = f.w+w, f.x+w*x, f.y+w*y, f.xx+w*x*x, f.xy+w*x*y
	// Until the requests say otherwise, hidden is 0 ± 15 and slope 0 ± 0.1.
	sw, sxx := f.w+1.0/(15*15), f.xx+1/(0.1*0.1)
	return (f.y*sxx - f.xy*f.x) / (sw*sxx - f.x*f.x)
}
