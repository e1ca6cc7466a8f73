package proxy

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
)

func TestEveryProxySamplesTheSameWholeSessions(t *testing.T) {
	// sampled sends three requests for each of 60 sessions, and counts the stored ones by the size of their body.
	sampled := func(o Options) map[int64]int {
		o.Upstream, o.Sample = serve(t, echo), 0.5
		r := start(t, o)
		client := r.dial()
		for i := range 60 {
			headers := []string{"X-Session-Id: N", "X-Session-Id: N", "X-Session-Id: childN\r\nX-Parent-Session-Id: N"}
			if i%2 == 0 {
				headers = []string{"Session-Id: N\r\nThread-Id: N", "Session-Id: N\r\nThread-Id: aN", "Session-Id: N\r\nThread-Id: bN\r\nX-Codex-Parent-Thread-Id: aN"}
			}
			for _, header := range headers {
				header = strings.ReplaceAll(header, "N", fmt.Sprint(i))
				r.call(client, strings.Replace(post("/x", strings.Repeat("a", i)), "Content-", header+"\r\nContent-", 1))
			}
		}
		exchanges, _ := r.recorded()
		counts := map[int64]int{}
		for _, x := range exchanges {
			counts[x.Request.Size]++
		}
		return counts
	}
	full, shapes := sampled(Options{}), sampled(Options{ShapeKey: []byte("key")})
	if len(full) < 20 || len(full) > 40 || !maps.Equal(full, shapes) {
		t.Errorf("stored %v, and of shapes %v", full, shapes)
	}
	for session, n := range full {
		if n != 3 {
			t.Errorf("%d of the 3 requests of session %d were stored", n, session)
		}
	}
}

func TestSamplerFollowsGrandchildrenAndStoredReplies(t *testing.T) {
	agent := func(own, parent string) *capture.Exchange {
		ids := []capture.ClientID{{Role: capture.AgentID, Hash: identity.Hash(own)}}
		if parent != "" {
			ids = append(ids, capture.ClientID{Role: capture.ParentID, Hash: identity.Hash(parent)})
		}
		return &capture.Exchange{IDs: capture.IDs{Client: ids}}
	}
	turn := func(own, previous string) *capture.Exchange {
		return &capture.Exchange{Dialect: "responses", IDs: capture.IDs{Reply: own, PreviousReply: previous}}
	}
	for name, link := range map[string]func(own, from string) *capture.Exchange{"agents": agent, "turns": turn} {
		s, kept := newSampler(0.25), 0
		for i := range 800 {
			a, b, c := fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)
			first := s.keeps(link(a, ""))
			if s.keeps(link(b, a)) != first || s.keeps(link(c, b)) != first {
				t.Fatalf("%s: session %d was split", name, i)
			}
			if first {
				kept++
			}
		}
		// 200, give or take eight standard deviations.
		if kept < 100 || kept > 300 {
			t.Errorf("%s: %d of 800 were kept", name, kept)
		}
	}
}
