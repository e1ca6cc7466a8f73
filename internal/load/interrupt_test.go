package load

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/arrival"
)

func TestLongLoopsHeedTheContext(t *testing.T) {
	at := func(times ...time.Duration) Requests {
		return func(yield func(*Request, error) bool) {
			for _, at := range times {
				if !yield(&Request{Fields: Fields{ID: at.String(), At: at, Target: "/"}}, nil) {
					return
				}
			}
		}
	}
	b, err := NewBuilder(t.Context(), Options{Busiest: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Spool.Close()
	trace, err := New(t.Context(), at(1, 2), nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	errs := map[string]error{}
	_, errs["sorting"] = b.Spool.keep(ctx, func(yield func(*Request, error) bool) {
		at(2, 1)(yield)
		cancel()
	})
	_, errs["the busiest window"] = b.chooseLoad(ctx, at(1, 2))
	_, errs["oversampling"] = Oversample(ctx, trace, 5, b.draws)
	_, errs["pacing"] = Paced(ctx, at(1, 2), 2, arrival.Pattern{Rate: 1})
	for name, err := range errs {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestMediaPastTheLimitIsNotRead(t *testing.T) {
	image := &datasets.Media{Size: MaxBody/2 + 1}
	if _, err := Text("a", image, image).Body(dialect.ChatBackend, dialect.Style{}); !errors.Is(err, ErrBodySize) {
		t.Errorf("got %v", err)
	}
}
