package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// limitHeapGrowth lets the heap grow between collections by 64 MiB or a quarter,
// where Go would let it double and a full --buffer cost twice its size. A fixed
// memory limit would instead spend the CPU on collecting once enough streams are open.
func limitHeapGrowth() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(live[0].Value.Uint64()))
	// The next collection frees this object, and so calls us again.
	runtime.AddCleanup(new([64]byte), func(struct{}) { limitHeapGrowth() }, struct{}{})
}

func gcPercent(live uint64) int {
	const allowance = 64 << 20
	return max(25, int(100*allowance/max(live, allowance)))
}
