package capture

import (
	"cmp"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// blockSize is about what a reader holds of each block that it is merging.
const blockSize = 16 << 10

// A batcher turns the exchanges of one commit into blocks. It keeps its buffers
// from one commit to the next.
type batcher struct {
	record, block encoder
	bodies        bodies
}

// add sorts batch by start and adds it to the segment.
//
// A reader opens a block at its first start and holds it until its last. So one
// exchange that ran for minutes must not share a block with the many short ones
// that ended beside it: a block ends where the exchanges get four times younger.
// What a reader holds then follows the number that were in flight.
func (b *batcher) add(a *segment.Appender, batch []*Exchange) {
	slices.SortFunc(batch, func(x, y *Exchange) int {
		return cmp.Or(cmp.Compare(unixNano(x.Start), unixNano(y.Start)), cmp.Compare(x.Number, y.Number))
	})
	for len(batch) > 0 {
		newest, first := unixNano(batch[len(batch)-1].Start), unixNano(batch[0].Start)
		span := max(uint64(newest-first)/4*3, uint64(2*time.Second))
		b.block = b.block[:0]
		last, n := first, 0
		for ; n < len(batch) && len(b.block) < blockSize; n++ {
			start := unixNano(batch[n].Start)
			if uint64(start-first) > span {
				break
			}
			b.encode(a, batch[n])
			b.block.uint(uint64(start - last))
			b.block.uint(uint64(len(b.record)))
			b.block = append(b.block, b.record...)
			last = start
		}
		a.AddBlock(first, last, n, b.block)
		batch = batch[n:]
	}
}

// encode adds x's bodies to the segment, and leaves its record in b.record.
func (b *batcher) encode(a *segment.Appender, x *Exchange) {
	request, shape, reply := &b.bodies.request, &b.bodies.shape, &b.bodies.reply
	request.set(x.Request.Body, a.AddRequest(request.ranges[:0], x.Request.Body))
	shape.set(x.Request.Shape, a.AddRequest(shape.ranges[:0], x.Request.Shape))
	if b.bodies.replyAmongRequests = likelyQuoted(x); b.bodies.replyAmongRequests {
		reply.set(x.Reply.Body, a.AddRequest(reply.ranges[:0], x.Reply.Body))
	} else {
		reply.set(x.Reply.Body, append(reply.ranges[:0], a.AddReply(x.Reply.Body)))
	}
	b.record = b.record[:0]
	b.record.exchange(x, &b.bodies)
}

// likelyQuoted reports that the reply holds generated text in one piece. The next turn
// is likely to repeat it, and finds it if it lies among the requests.
func likelyQuoted(x *Exchange) bool {
	return x.Usage.Output.Tokens > 0 && len(x.Reply.Events) <= 1
}

func (s *stored) set(body []byte, ranges []segment.Range) {
	*s = stored{body != nil, ranges, segment.Checksum(body)}
}
