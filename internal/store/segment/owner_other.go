//go:build !unix

package segment

import "io/fs"

func copyOwner(string, fs.FileInfo) error { return nil }
