package observe

import "sync/atomic"

// tapCost is about what an exchange holds before it has any bytes.
const tapCost = 2 << 10

// A share is the part of the buffer, in 32nds, up to which one kind of
// thing may fill it. Their order is the order in which things are given up.
type share int64

const (
	replyShare   share = 24
	requestShare share = 27
	// Past crowded, the requests of streams that go on are given up as well.
	crowded    share = 28
	timesShare share = 30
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
func (b *budget) maxRequest() int64 { return b.limit / 2 }
func (b *budget) maxReply() int64   { return b.limit / 4 }

// maxTimes counts chunks and events, each of which takes 16 bytes in an exchange.
func (b *budget) maxTimes() int { return int(b.limit / 8 / 16) }
