package replay

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// A Meeting is a place that every shard can read and write, where they leave
// each other small notes. Names are paths with forward slashes.
type Meeting interface {
	// Create writes a note, or fails with fs.ErrExist if there is one by that name.
	Create(ctx context.Context, name string, data []byte) error
	// Read returns the notes of one folder whose names begin with prefix, by name.
	Read(ctx context.Context, prefix string) (map[string][]byte, error)
}

// A folderMeeting is a folder on a local or shared disk. A reader may see a
// note before its bytes, so it must look again at one that does not parse.
type folderMeeting string

func (m folderMeeting) path(name string) string {
	return filepath.Join(string(m), filepath.FromSlash(name))
}

func (m folderMeeting) Create(_ context.Context, name string, data []byte) error {
	if err := os.MkdirAll(m.path(path.Dir(name)), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(m.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (m folderMeeting) Read(_ context.Context, prefix string) (map[string][]byte, error) {
	// Listing the folder makes NFS look afresh, where it would remember for up to
	// a minute that one name was absent.
	dir := path.Dir(prefix)
	entries, err := os.ReadDir(m.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	notes := map[string][]byte{}
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); strings.HasPrefix(name, prefix) {
			if notes[name], err = os.ReadFile(m.path(name)); err != nil {
				return nil, err
			}
		}
	}
	return notes, nil
}
