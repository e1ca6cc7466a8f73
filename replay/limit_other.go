//go:build !unix

package replay

import "math"

func connectionLimit() int { return math.MaxInt32 }
