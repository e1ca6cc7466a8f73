//go:build unix

package send

import (
	"math"
	"syscall"
)

// connectionLimit leaves descriptors for input files, the capture and the idle
// connections in the pool.
func connectionLimit() int {
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) != nil {
		return math.MaxInt32
	}
	n := int(min(files.Cur, math.MaxInt32))
	return max(1, n-n/8-48)
}
