package measure

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/capture"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestAhead(t *testing.T) {
	const all = 10 * batchExchanges
	for name, test := range map[string]struct {
		failAt, cancelAt, leaveAt uint64
		least, most               uint64
		want                      error
	}{
		"to the end":      {least: all, most: all},
		"a failure":       {failAt: 700, least: 700, most: 700, want: io.ErrUnexpectedEOF},
		"interrupted":     {cancelAt: 1, least: 1, most: all - 1, want: context.Canceled},
		"the caller left": {leaveAt: 3, least: 3, most: 3},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		var reading bool
		source := func(yield func(*capture.Exchange, error) bool) {
			reading = true
			defer func() { reading = false }()
			for i := uint64(0); i < all && yield(&capture.Exchange{Number: i}, nil); i++ {
				if i+1 == test.failAt {
					yield(nil, io.ErrUnexpectedEOF)
					return
				}
			}
		}
		var count uint64
		var last error
		for x, err := range Ahead(ctx, source) {
			if last = err; err != nil {
				continue
			}
			if x.Number != count {
				t.Fatalf("%s: exchange %d came in place of %d", name, x.Number, count)
			}
			if count++; count == test.cancelAt {
				cancel()
			} else if count == test.leaveAt {
				break
			}
		}
		cancel()
		if reading || count < test.least || count > test.most || !errors.Is(last, test.want) {
			t.Errorf("%s: %d exchanges and %v, still reading: %v", name, count, last, reading)
		}
	}
}

func TestAheadHoldsFewLargeBodies(t *testing.T) {
	var read atomic.Int64
	upload := &capture.Exchange{Request: capture.Request{Body: make([]byte, 2<<20)}}
	source := func(yield func(*capture.Exchange, error) bool) {
		for read.Add(1) < 1000 && yield(upload, nil) {
		}
	}
	for range Ahead(t.Context(), source) {
		if n := read.Load(); n > 4 {
			t.Errorf("%d uploads were read before the first was used", n)
		}
		break
	}
}
