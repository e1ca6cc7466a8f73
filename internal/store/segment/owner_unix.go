//go:build unix

package segment

import (
	"io/fs"
	"os"
	"syscall"
)

// copyOwner keeps a file that root has written readable by the proxy's user.
func copyOwner(path string, like fs.FileInfo) error {
	stat, ok := like.Sys().(*syscall.Stat_t)
	if !ok {
		return nil
	}
	return os.Chown(path, int(stat.Uid), int(stat.Gid))
}
