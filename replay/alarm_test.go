package replay

import (
	"slices"
	"sync"
	"testing"
	"time"
)

func eachAlarm(t testing.TB, f func(name string, a alarm)) {
	native, err := newAlarm()
	if err != nil {
		t.Fatal(err)
	}
	for name, a := range map[string]alarm{"native": native, "portable": newTimerAlarm()} {
		f(name, a)
		a.close()
	}
}

func TestAlarm(t *testing.T) {
	eachAlarm(t, func(name string, a alarm) {
		a.set(time.Now().Add(-time.Hour))
		a.wait()

		// A ring that nobody waited for must not survive the next setting.
		a.set(time.Now())
		time.Sleep(5 * ms)
		at := time.Now().Add(20 * ms)
		a.set(at)
		if a.wait(); time.Now().Before(at) {
			t.Errorf("the %s alarm rang %v early", name, time.Until(at))
		}

		a.set(time.Now().Add(time.Hour))
		var waiter sync.WaitGroup
		waiter.Go(a.wait)
		a.set(time.Now())
		waiter.Wait()
	})
}

// BenchmarkLateness reports how late each way of waiting is, at 500 wake-ups a second.
func BenchmarkLateness(b *testing.B) {
	run := func(name string, wait func(until time.Time)) {
		b.Run(name, func(b *testing.B) {
			var late []time.Duration
			for due := time.Now(); b.Loop(); {
				due = due.Add(2 * ms)
				wait(due)
				late = append(late, time.Since(due))
			}
			slices.Sort(late)
			b.ReportMetric(float64(late[len(late)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(late[len(late)*99/100].Microseconds()), "p99-µs")
		})
	}
	run("sleep", func(until time.Time) { time.Sleep(time.Until(until)) })
	eachAlarm(b, func(name string, a alarm) {
		run(name, func(until time.Time) {
			a.set(until)
			a.wait()
		})
	})
}
