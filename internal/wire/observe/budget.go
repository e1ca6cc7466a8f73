package observe

import "sync/atomic"

// tapCost is about what an exchange holds before it has any bytes.
const tapCost = 2 << 10

// A share is how full the buffer is, in 32nds. The fuller it gets, the more is given
// up, in the order below: first what costs nothing, then replies' bytes, then requests'
// bytes, and times and counts last, since every figure is made of those. Each comment
// names the functions that act on it. The exchange's Lost says what is missing.
type share int64

const (
	// With a ShapeKey, shapes and times go to disk this early, to leave room for the
	// requests that wait for their shape (park, spill). The middle of a recording, which
	// its shape does not need, is freed as it arrives (omitAudio).
	shapeSpillShare share = 4
	// An exchange that ends wakes a worker at once, and does not wait for a batch (End).
	wakeShare share = 12
	// Bytes and times go to disk, if there is one (park, spill).
	spillShare share = 16
	// With a ShapeKey, a long reply's text is dropped. It cannot go to disk, and only
	// links the next turn (fit).
	longTextShare share = 20
	// Large uploads are slowed while room is being made (awaitRoom).
	waitShare share = 22
	// Replies lose their bytes, unless the disk is taking them (fit).
	replyShare share = 24
	// A request that needs more room loses its body (upload.grow).
	requestShare share = 27
	// Streams that go on lose their request's body, and their bytes even if those are on disk (fit).
	crowdedShare share = 28
	// Replies lose their text and further times, and those that are costly to decode
	// their counts (fit). New shapes are lost (takeEarlyShape), and if many ended
	// exchanges wait, so are whole new ones (Begin).
	timesShare share = 30
	// A read that finds no room takes that of its request's body. Failing that, it is
	// lost with the rest of its reply, whose counts are then unknown (addPage).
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
