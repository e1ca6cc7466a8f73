package replay

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A party runs the meeting of three shards in virtual time.
type party struct {
	t        *testing.T
	place    folderMeeting
	prepared atomic.Int64
	fault    error

	wg        sync.WaitGroup
	decisions [3]decision
	errs      [3]error
}

func partyTest(t *testing.T, test func(*party)) {
	place := folderMeeting(t.TempDir())
	synctest.Test(t, func(t *testing.T) { test(&party{t: t, place: place}) })
}

func (p *party) rendezvous(index int, speed string) *rendezvous {
	return &rendezvous{
		Shard:  Shard{Index: index, Count: 3, RunID: "job", Meeting: p.place, Timeout: time.Minute},
		number: 1, plan: map[string]string{"speed": speed},
		prepare: func() error { p.prepared.Add(1); return p.fault },
	}
}

func (p *party) come(index int, delay time.Duration, speed string) {
	p.wg.Go(func() {
		time.Sleep(delay)
		p.decisions[index], p.errs[index] = p.rendezvous(index, speed).meet(p.t.Context())
	})
}

func (p *party) allFail(part string) {
	p.t.Helper()
	p.wg.Wait()
	for _, err := range p.errs {
		wantError(p.t, err, part)
	}
}

func TestShardsAgreeOnceTheLastHasCome(t *testing.T) {
	partyTest(t, func(p *party) {
		began := time.Now()
		for i, delay := range []time.Duration{time.Second, 20 * time.Second, 0} {
			p.come(i, delay, "1")
		}
		p.wg.Wait()
		first := p.decisions[0]
		for i, d := range p.decisions {
			if p.errs[i] != nil || !d.Start.Equal(first.Start) || d.Salt != first.Salt || d.Salt == "" {
				p.t.Errorf("shard %d has %+v and %v; shard 0 has %+v", i, d, p.errs[i], first)
			}
		}
		if !first.Start.After(time.Now()) || first.Start.Sub(began) < 20*time.Second || p.prepared.Load() != 1 {
			p.t.Errorf("the start is %v in, after %d preparations", first.Start.Sub(began), p.prepared.Load())
		}

		p.come(1, 0, "1")
		p.wg.Wait()
		wantError(p.t, p.errs[1], "shard 1 of job has already started")
	})
}

func TestShardsGiveUpTogether(t *testing.T) {
	partyTest(t, func(p *party) {
		p.come(0, 30*time.Second, "1")
		p.come(1, 0, "1")
		p.come(2, 61*time.Second, "1")
		p.allFail("shard 2 of 3 did not come within 1m0s")
	})
	partyTest(t, func(p *party) {
		p.come(0, 0, "1")
		p.come(1, 0, "2")
		p.come(2, 0, "1")
		p.allFail(`they differ in speed (shard 0 has "1", shard 1 has "2")`)
	})
	partyTest(t, func(p *party) {
		p.fault = errors.New("no reset route")
		for i := range 3 {
			p.come(i, 0, "1")
		}
		p.allFail("no reset route")
	})
}

func TestShardRestartedWhileItWaited(t *testing.T) {
	for away, want := range map[time.Duration]string{time.Second: "", time.Minute: "too late"} {
		partyTest(t, func(p *party) {
			g := p.rendezvous(2, "1")
			if err := g.write(p.t.Context(), "here-2.json", g.plan); err != nil {
				p.t.Fatal(err)
			}
			p.come(0, 0, "1")
			p.come(1, 0, "1")
			p.come(2, away, "1")
			if p.wg.Wait(); want != "" {
				wantError(p.t, p.errs[2], want)
			} else if p.errs[2] != nil {
				p.t.Error(p.errs[2])
			}
		})
	}
}

func TestSharesAddUp(t *testing.T) {
	for i, want := range []int{6, 5, 5} {
		s := Shard{Index: i, Count: 3}
		if s.share(16) != want || s.share(0) != 0 {
			t.Errorf("shard %d has %d of 16 and %d of 0", i, s.share(16), s.share(0))
		}
	}
}
