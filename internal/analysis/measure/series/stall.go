package series

import (
	"time"

	"github.com/tokentape/tokentape/capture"
)

// LongestStall returns the longest of an exchange's gaps that count as stalls, if it has one.
func (s *Series) LongestStall(x *capture.Exchange) (time.Duration, bool) {
	stalls := (&waterfall{stall: s.Stall}).stalls(x)
	if len(stalls) == 0 {
		return 0, false
	}
	return stalls[0].Length, true
}
