package send

import (
	"slices"
	"testing"
	"time"
)

func TestWaitForASlotEndsWhenItIsFreed(t *testing.T) {
	q := &queue{limit: 2}
	for i, ready := range []time.Duration{0, 0, 10, 20, 500} {
		q.push(&job{Reservation: Reservation{order: i}, ready: ready})
	}
	var waits []time.Duration
	popAt := func(now time.Duration) {
		for q.advance(now); q.canPop(); {
			waits = append(waits, q.pop().lag.Slot)
		}
	}
	popAt(50)
	q.release(100)
	q.release(130)
	// Looking this late is our doing, and no wait for a slot.
	popAt(300)
	q.release(400)
	popAt(600)
	if want := []time.Duration{0, 0, 90, 110, 0}; !slices.Equal(waits, want) {
		t.Errorf("the waits are %v, want %v", waits, want)
	}
}

func TestSlotGoesToTheEarliestReserved(t *testing.T) {
	q := &queue{limit: 1}
	q.push(&job{Reservation: Reservation{order: 5}, ready: 0})
	q.push(&job{Reservation: Reservation{order: 1}, ready: 40})
	q.push(&job{Reservation: Reservation{order: 0}, ready: 60})
	if q.advance(50); q.pop().order != 1 || q.canPop() {
		t.Error("the one slot did not go to the earliest job that was ready")
	}
}

func TestQueueWakesToConnectAndThenToSend(t *testing.T) {
	q := &queue{limit: 0}
	q.push(&job{ready: time.Minute})
	q.advance(0)
	connect, _ := q.next()
	if q.connectionsWanted() != 0 || connect >= time.Minute {
		t.Fatalf("wants %d connections now, and wakes at %v", q.connectionsWanted(), connect)
	}
	q.advance(connect)
	if send, _ := q.next(); q.connectionsWanted() != 1 || q.canPop() || send != time.Minute {
		t.Errorf("wants %d connections at %v, and wakes at %v", q.connectionsWanted(), connect, send)
	}
}
