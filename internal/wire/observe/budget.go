package observe

import "sync/atomic"

// tapCost is about what an exchange holds before it has any bytes.
const tapCost = 2 << 10

// A share is the part of the buffer, in 32nds, up to which one kind of
// thing may fill it. Their order is the order in which things are given up.
type share int64

const (
	// Past spillShare, bytes go to disk. Shapes go sooner, to leave room for the
	// requests that wait for theirs.
	shapeSpillShare share = 4
	spillShare      share = 16
	// Past waitShare, large uploads are slowed while room is being made.
	waitShare    share = 22
	replyShare   share = 24
	requestShare share = 27
	// Past crowdedShare, the requests of streams that go on are given up as well.
	crowdedShare share = 28
	timesShare   share = 30
	// Undecoded reads come last: without them not even the counts are known.
	readsShare share = 32
)

// budget accounts for the memory of all open exchanges.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take reserves n bytes unless that would fill the buffer past s.
func (b *budget) take(n int64, s share) bool {
	for {
		used := b.used.Load()
		if used+n > b.limit/32*int64(s) {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

func (b *budget) add(n int64) { b.used.Add(n) }

func (b *budget) past(s share) bool { return b.used.Load() > b.limit/32*int64(s) }

// These limits keep one exchange from pushing out all the others.
// With a disk they are only what a Sink can be expected to take at once.
func (r *Recorder) maxRequest() int64 {
	if r.overflow != nil {
		return r.budget.limit / 4 * 3
	}
	return r.budget.limit / 2
}

func (r *Recorder) maxReplyBytes() int64 { return r.maxRequest() - r.budget.limit/4 }

// maxReply bounds what decoding one reply may hold.
func (b *budget) maxReply() int64 { return b.limit / 4 }

// maxTimes counts chunks and events, each of which takes 16 bytes in an exchange.
func (b *budget) maxTimes() int { return int(b.limit / 8 / 16) }
