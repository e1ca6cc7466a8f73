package measure

import (
	"encoding/json"
	"math"
	"time"
)

// A Number is a measured value, or Absent. Arithmetic on Absent gives Absent,
// and every comparison with it is false.
type Number float64

// Absent is the Number of what was not observed.
var Absent = Number(math.NaN())

// Known reports whether the value was observed.
func (n Number) Known() bool { return !math.IsNaN(float64(n)) && !math.IsInf(float64(n), 0) }

// MarshalJSON writes null for a value that is not known.
func (n Number) MarshalJSON() ([]byte, error) {
	if !n.Known() {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// Milliseconds converts a duration to the unit of every latency.
func Milliseconds(d time.Duration) Number { return Number(d) / Number(time.Millisecond) }

// Ratio is part/whole, or Absent if whole is not positive.
func Ratio[T ~int | ~int64 | ~float64](part, whole T) Number {
	if whole > 0 {
		return Number(part) / Number(whole)
	}
	return Absent
}
