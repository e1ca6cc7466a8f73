package measure

import (
	"iter"

	"github.com/tokentape/tokentape/capture"
)

// Losses counts the exchanges that lack each part.
type Losses struct {
	RequestBodies, ReplyBodies, Times int
}

// Add counts what an exchange has lost.
func (l *Losses) Add(x *capture.Exchange) {
	if x.Lost.RequestBody {
		l.RequestBodies++
	}
	// An encoded reply that quotes a credential is left out by choice.
	if x.Lost.ReplyBody && !x.Masked.Reply {
		l.ReplyBodies++
	}
	if x.Lost.Times {
		l.Times++
	}
}

// CountLosses reads exchanges, which need no bodies for it.
func CountLosses(exchanges iter.Seq2[*capture.Exchange, error]) (l Losses, err error) {
	for x, err := range exchanges {
		if err != nil {
			return l, err
		}
		l.Add(x)
	}
	return l, nil
}
