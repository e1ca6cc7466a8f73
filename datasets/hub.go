package datasets

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/store/hub"
)

const hubPrefix = "hf:"

// maxHubMisses stops a dataset whose media is kept elsewhere from spending a
// request of the user's quota on every row.
const maxHubMisses = 20

func (d *Dataset) useHub(id string) error {
	client := hub.FromEnv(d.options.Progress)
	split, err := client.Resolve(d.ctx, id, d.options.Config, d.options.Split)
	if err != nil {
		return err
	}
	var misses atomic.Int64 // in a row
	return d.useSplit(hubPrefix+id, split, func(f hub.File) *file {
		return &file{
			name: f.String(),
			open: func() (content, error) { return client.Open(d.ctx, f) },
			sibling: func(name string) (string, error) {
				// A Hub dataset is untrusted, so its rows may not name local files.
				sibling, ok := f.Sibling(filepath.ToSlash(name))
				if !ok {
					return "", skip.For("a file outside the dataset")
				}
				path, err := client.Download(d.ctx, sibling)
				switch {
				case !errors.Is(err, hub.ErrNoFile):
					misses.Store(0)
					return path, err
				case misses.Add(1) > maxHubMisses:
					return "", fmt.Errorf("%w, like the %d before it; put the dataset and its media in one folder and give that", err, maxHubMisses)
				}
				return "", fs.ErrNotExist
			},
		}
	})
}

// prefetch asks a remote file for a range in one request.
func prefetch(c content, offset, length int64) error {
	if remote, ok := c.(*hub.Reader); ok {
		return remote.Prefetch(offset, length)
	}
	return nil
}

// readAhead reads a file from its start. It asks for ranges that double, so a
// short reading downloads little and a long one needs few requests.
type readAhead struct {
	content
	offset, fetched int64
}

func (r *readAhead) Read(p []byte) (int, error) {
	const least, most = 256 << 10, 64 << 20
	if r.offset >= r.Size() {
		return 0, io.EOF
	}
	if r.offset >= r.fetched {
		length := min(max(r.offset, least), most)
		if err := prefetch(r.content, r.offset, length); err != nil {
			return 0, err
		}
		r.fetched = r.offset + length
	}
	n, err := r.ReadAt(p[:min(int64(len(p)), r.fetched-r.offset)], r.offset)
	r.offset += int64(n)
	return n, err
}
