package send

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func eachClock(t testing.TB, f func(name string, a Clock)) {
	native, err := newSystemClock()
	if err != nil {
		t.Fatal(err)
	}
	for name, a := range map[string]Clock{"native": native, "portable": newTimerClock()} {
		f(name, a)
		a.Close()
	}
}

func TestAlarm(t *testing.T) {
	eachClock(t, func(name string, a Clock) {
		a.SetAlarm(time.Now().Add(-time.Hour))
		a.WaitAlarm()

		// A ring that nobody waited for must not survive the next setting.
		a.SetAlarm(time.Now())
		time.Sleep(5 * ms)
		at := time.Now().Add(20 * ms)
		a.SetAlarm(at)
		if a.WaitAlarm(); time.Now().Before(at) {
			t.Errorf("the %s alarm rang %v early", name, time.Until(at))
		}

		a.SetAlarm(time.Now().Add(time.Hour))
		var waiter sync.WaitGroup
		waiter.Go(a.WaitAlarm)
		a.SetAlarm(time.Now())
		waiter.Wait()
	})
}

func TestPortableAlarmRingsExactly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newTimerClock()
		defer c.Close()
		at := c.Now().Add(time.Second)
		c.SetAlarm(at)
		if c.WaitAlarm(); !c.Now().Equal(at) {
			t.Errorf("rang %v late", c.Now().Sub(at))
		}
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
	eachClock(b, func(name string, a Clock) {
		run(name, func(until time.Time) {
			a.SetAlarm(until)
			a.WaitAlarm()
		})
	})
}
