package compare

import (
	"fmt"
	"math"
)

// A rise in a share of unserved requests is worse if it is from none, if it is
// large enough to move a p99, or if chance is unlikely to have made it.
const (
	notableRise = 0.01
	// oneSided95 is the normal quantile of a one-sided test at 5%.
	oneSided95 = 1.645
)

// A Rise is a growth in the requests that got no answer.
type Rise struct {
	Text string
	// Worse is false for a rise so small that it may be chance.
	Worse bool
}

func findRises(base, new *Side) []Rise {
	var rises []Rise
	for _, kind := range []struct {
		what      string
		base, new int
	}{
		{"More requests failed", base.Failed, new.Failed},
		{"More clients gave up before any output", base.GaveUp, new.GaveUp},
	} {
		m, n := float64(base.Requests), float64(new.Requests)
		rise := float64(kind.new)/n - float64(kind.base)/m
		if !(rise > 0) {
			continue
		}
		pooled := float64(kind.base+kind.new) / (m + n)
		chance := oneSided95 * math.Sqrt(pooled*(1-pooled)*(1/m+1/n))
		rises = append(rises, Rise{
			Text:  fmt.Sprintf("%s: %d of %d, up from %d of %d.", kind.what, kind.new, new.Requests, kind.base, base.Requests),
			Worse: kind.base == 0 || rise >= notableRise-1e-12 || rise > chance,
		})
	}
	return rises
}
