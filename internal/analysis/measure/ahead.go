package measure

import (
	"context"
	"iter"

	"github.com/tokentape/tokentape/capture"
)

// A batch is handed over at this many exchanges, or events or body bytes in them.
const (
	batchExchanges = 512
	batchEvents    = 1 << 15
	batchBytes     = 1 << 20
)

type batch struct {
	exchanges []*capture.Exchange
	// err follows the exchanges.
	err error
}

// Ahead reads exchanges in a goroutine of its own, since decoding one takes as long
// as measuring it. It ends at the first error, which may be that of ctx. The source
// must not reuse what it yields.
func Ahead(ctx context.Context, exchanges iter.Seq2[*capture.Exchange, error]) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		reading, stop := context.WithCancelCause(ctx)
		batches := make(chan batch, 2)
		go readBatches(reading, exchanges, batches)
		defer func() {
			stop(nil)
			for open := true; open; {
				_, open = <-batches
			}
		}()
		for b := range batches {
			for _, x := range b.exchanges {
				if !yield(x, nil) {
					return
				}
			}
			if b.err != nil {
				yield(nil, b.err)
				return
			}
		}
	}
}

func readBatches(ctx context.Context, exchanges iter.Seq2[*capture.Exchange, error], batches chan<- batch) {
	defer close(batches)
	b, events, size := batch{}, 0, 0
	for x, err := range exchanges {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if b.err = err; err != nil {
			break
		}
		b.exchanges, events = append(b.exchanges, x), events+len(x.Reply.Events)
		size += len(x.Request.Body) + len(x.Request.Shape) + len(x.Reply.Body)
		if len(b.exchanges) == batchExchanges || events >= batchEvents || size >= batchBytes {
			batches <- b
			b, events, size = batch{exchanges: make([]*capture.Exchange, 0, batchExchanges)}, 0, 0
		}
	}
	batches <- b
}
