//go:build !unix

package send

import "math"

func connectionLimit() int { return math.MaxInt32 }
