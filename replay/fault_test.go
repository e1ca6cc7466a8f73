package replay

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/wire/send"
)

func TestKeyThatTheEngineQuotesIsNotStored(t *testing.T) {
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		var body io.Writer = w
		if strings.Contains(a.body, `"1"`) {
			w.Header().Set("Content-Encoding", "gzip")
			zipped := gzip.NewWriter(w)
			defer zipped.Close()
			body = zipped
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(body, `{"error":{"message":"bad %s or %s"}}`, a.Header.Get("Authorization"), a.Header.Get("X-Pass"))
	})
	o := Options{BaseURL: engine.URL, Header: http.Header{"Authorization": {"Bearer sk-123456"}, "X-Pass": {"sk-123456-two"}}}
	const want = "bad Bearer ********* or *************"
	p := play(t, o, spaced(2, 0)...)
	p.want(t, 2, capture.HTTPError)
	plain, zipped := p.exchanges[0], p.exchanges[1]
	if plain.ErrorMessage != want || string(plain.Reply.Body) != `{"error":{"message":"`+want+`"}}` {
		t.Errorf("stored %q and %s", plain.ErrorMessage, plain.Reply.Body)
	}
	if zipped.ErrorMessage != want || len(zipped.Reply.Body) > 0 || !zipped.Lost.ReplyBody {
		t.Errorf("of the gzipped reply, stored %q and %q", zipped.ErrorMessage, zipped.Reply.Body)
	}
	_, err := Warm(t.Context(), traceOf(t, spaced(1, 0)...), o, 1)
	wantError(t, err, want)
}

func TestOnlyALastingFaultOfTheDiskEndsARun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		failing := func() bool {
			s := time.Since(began) / time.Second
			return s >= 2 && s < 8 || s >= 20
		}
		if !staysTrue(t.Context(), failing, 10*time.Second) || time.Since(began) != 29*time.Second {
			t.Errorf("gave up after %v, want the tenth failing second in a row", time.Since(began))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		if staysTrue(ctx, failing, 10*time.Second) {
			t.Error("a run that ended first was failed")
		}
	})
}

func TestClosedLoopDoesNotSpinOnADeadEngine(t *testing.T) {
	var engine *scripted
	engine = script(t, func(w http.ResponseWriter, _ arrived) {
		_ = engine.Listener.Close()
		engine.Config.SetKeepAlivesEnabled(false)
		say(w, "goodbye")
	})
	began := time.Now()
	p := play(t, Options{BaseURL: engine.URL, MaxConcurrency: 1, Duration: 600 * ms}, spaced(1, 0)...)
	unreachable := 0
	for _, x := range p.exchanges {
		if x.Outcome == capture.Unreachable {
			unreachable++
		}
	}
	if most := 1 + int(time.Since(began)/send.RedialPause); unreachable > most {
		t.Errorf("%d requests were refused, want at most %d", unreachable, most)
	}
}

func TestProgressShowsNoMoreInFlightThanTheCap(t *testing.T) {
	var most int
	play(t, Options{
		BaseURL: script(t, sayHello).URL, MaxConcurrency: 2,
		OnExchange: func(*capture.Exchange) { time.Sleep(10 * ms) },
		OnProgress: func(p Progress) { most = max(most, p.Sent-p.Ended) },
	}, spaced(50, 0)...)
	if most > 2 {
		t.Errorf("%d in flight under a cap of 2", most)
	}
}

// A sealWatcher is a capture.Shipper that copies nothing.
type sealWatcher struct {
	seals atomic.Int64
	first chan struct{}
}

func (s *sealWatcher) Shipped(string) bool { return false }

func (s *sealWatcher) Sealed() {
	if s.seals.Add(1) == 1 {
		close(s.first)
	}
}

func TestShipperGetsSegmentsWhileTheRunLasts(t *testing.T) {
	shipper := &sealWatcher{first: make(chan struct{})}
	engine := script(t, func(w http.ResponseWriter, a arrived) {
		if strings.Contains(a.body, `"1"`) {
			select {
			case <-shipper.first:
			case <-a.Context().Done():
			}
		}
		say(w, "hello")
	})
	play(t, Options{BaseURL: engine.URL, Shipper: shipper, SealEvery: ms, Timeout: 30 * time.Second}, spaced(2, 0)...).want(t, 2, capture.OK)
}
