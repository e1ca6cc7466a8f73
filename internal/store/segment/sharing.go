package segment

import (
	"os"
	"path/filepath"
	"runtime"
)

// Windows lets an open file be renamed or deleted only if everyone has opened it
// through a Root. bbolt's lock there is mandatory, but covers a byte far past the
// file's end, so it does not stop plain reads.

// windows is a variable so that a test can take these ways on any system.
var windows = runtime.GOOS == "windows"

func createIn(dir, name string) (*os.File, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

// openShared opens a file for reading without holding up its sealing or deletion.
func openShared(path string) (*os.File, error) {
	if !windows {
		return os.Open(path)
	}
	// A Root follows no link out of its folder.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	return os.OpenInRoot(filepath.Dir(path), filepath.Base(path))
}

// unmap readies the file for sealing on Windows, where bbolt pads it to the size
// of its mapping and a mapped file can be neither cut nor replaced. Elsewhere the
// lock is kept until the file has its last name.
func (a *Appender) unmap() {
	if windows && a.suffix == LiveSuffix {
		a.Abandon()
		_ = os.Truncate(a.path(), a.size) // the padding only takes room
	}
}
