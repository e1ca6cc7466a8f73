package replay

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/wire/send"
)

// users plays this shard's part of Options.Users.
type users struct {
	*feeder
	shard Shard
	// begun counts the sessions that all of them have begun.
	begun atomic.Int64
}

// playUsers returns once each user has a first session. They go on by themselves.
func playUsers(f *feeder) {
	u := &users{feeder: f, shard: *cmp.Or(f.Shard, &Shard{Count: 1})}
	for user := u.shard.Index; user < f.Users && f.ctx.Err() == nil; user += u.shard.Count {
		entries := u.partWay(u.nextSession(), float64(user)/float64(f.Users))
		for i := range entries {
			// The run starts only when those that are not set aside are built and connected.
			entries[i].aside = entries[i].due >= min(send.ConnectAhead, f.Duration)
		}
		// An open reservation keeps the sender going between a user's sessions.
		u.play(entries, f.sender.ReserveAside())
	}
}

// nextSession goes through the sessions in order, so that each is played as often as
// the others, however long it takes. Shards begin at different sessions and never
// take the same copy.
func (u *users) nextSession() []*load.Request {
	count := u.sessions.Len()
	n := int(u.begun.Add(1)-1) + u.shard.Index*count/u.shard.Count
	return u.sessions.Copy(n%count, n/count*u.shard.Count+u.shard.Index)
}

// partWay returns what is left of a session once a share of it has passed, due from
// the start of the run. Users who all began at the beginning would keep step, and
// have short prompts together.
func (u *users) partWay(session []*load.Request, share float64) []entry {
	span := session[len(session)-1].At
	point := time.Duration(share * float64(span))
	from := slices.IndexFunc(session, func(r *load.Request) bool { return r.At >= point })
	if span == 0 {
		from = int(share * float64(len(session)))
	}
	skipped := map[string]bool{}
	for _, r := range session[:from] {
		skipped[r.ID] = true
	}
	var entries []entry
	for _, r := range session[from:] {
		entries = append(entries, entry{Request: r, due: u.scale(r.At - point), resumed: skipped[r.Parent]})
	}
	return entries
}

// play sends a session, and the user's next one as soon as all of it has ended.
func (u *users) play(entries []entry, user send.Reservation) {
	open := openTurns{}
	var ends []*ending
	for _, e := range entries {
		e.cutoff = u.Duration
		l := open.link(e)
		// Any other request ends before one that links to it.
		if l.own == nil {
			l.own = new(turn)
			ends = append(ends, &l.own.ending)
		}
		if !u.add(l) {
			return
		}
	}
	whenEnded(ends, func(last time.Duration) {
		u.builders.Go(func() {
			if last >= u.Duration {
				u.sender.Cancel(user)
				return
			}
			var next []entry
			for _, r := range u.nextSession() {
				next = append(next, entry{Request: r, due: last + u.scale(r.At), aside: true})
			}
			u.play(next, user)
		})
	})
}
