package compare

import (
	"fmt"
	"hash/maphash"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

func followed(run capture.Run) bool { return settings.Parse(run.Settings).Follow }

// withoutFollow is how the user of a follower gets several runs a side.
func withoutFollow(runs int) string {
	return fmt.Sprintf("replay the capture against both engines with --runs %d in place of --follow", runs)
}

// keepInCommon cuts both sides down to the requests that they share, if either
// followed live traffic: the two began at different times, are still growing, and
// may be losing their oldest segments.
func keepInCommon(a, b *Source) error {
	if a.results != nil || b.results != nil || !slices.ContainsFunc(slices.Concat(a.runs, b.runs), followed) {
		return nil
	}
	sides := [2]*Source{a, b}
	seed := maphash.MakeSeed()
	key := func(x *capture.Exchange) uint64 { return maphash.String(seed, query.RequestID(x)) }
	first, common := map[uint64]ending{}, map[uint64]bool{}
	for i, side := range sides {
		for x, err := range side.exchanges {
			if err != nil {
				return fmt.Errorf("reading %s: %w", side.name, err)
			}
			own := ending{x.Reply.End, x.Outcome == capture.Cancelled, x.Origin != nil}
			if i == 0 {
				first[key(x)] = own
			} else if other, both := first[key(x)]; both && !own.interruptedBefore(other) && !other.interruptedBefore(own) {
				common[key(x)] = true
			}
		}
	}
	if len(common) == 0 {
		return fmt.Errorf("%s and %s have no request in common; wait until the follower has sent some, or give the capture that it follows", a.name, b.name)
	}
	for _, side := range sides {
		side.only = func(x *capture.Exchange) bool { return common[key(x)] }
	}
	return nil
}

// An ending is how and when one side's exchange ended.
type ending struct {
	after               time.Duration
	cancelled, replayed bool
}

// interruptedBefore reports that a replay hung up sooner than the other side's reply took.
// Only Ctrl-C does that, which is how a follower ends and says nothing of the engine.
func (e ending) interruptedBefore(other ending) bool {
	return e.replayed && e.cancelled && !other.cancelled && e.after < other.after
}
