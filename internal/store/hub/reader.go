package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// A Reader reads a file of the Hub, and downloads only the parts that are read
// and that the cache lacks. It is safe for concurrent use.
type Reader struct {
	name string
	size int64
	data *os.File
	// local is where the file lies once it is whole.
	local string

	mu       sync.Mutex
	download *download // nil if the cache had the whole file
}

// Open returns a Reader, whose downloads end with ctx.
func (c *Client) Open(ctx context.Context, f File) (*Reader, error) {
	r, err := c.open(ctx, f)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f, err)
	}
	return r, nil
}

func (c *Client) open(ctx context.Context, f File) (*Reader, error) {
	if !isLocalPath(f.Path) {
		return nil, errors.New("the name would lead out of the cache")
	}
	s := c.repoCache(f.repo)
	held := s.held(f.repo.revision, f.Path)
	var answered bool
	v, err := withCacheFallback(s, c.fileURL(f), func(once bool) (fileInfo, error) {
		v, err := c.stat(ctx, f, once || held != "")
		answered = err == nil
		return v, err
	})
	// Whoever fetched a gated file had the right to, and may have no token here.
	if held != "" && !answered && (err == nil || isUnreachable(err) || errors.Is(err, errGated) || errors.Is(err, errNoRepo)) {
		return openWhole(f, held)
	}
	if err != nil {
		return nil, err
	}
	whole := func() bool { return isFile(s.place(v)) || isFile(s.path("blobs", v.Blob)) }
	if !whole() {
		p, err := openPartial(s.path(".tokentape", "partial", v.Blob), v.Size)
		if err != nil {
			return nil, err
		}
		// Had another process finished just now, p's two files might not be a pair.
		if !whole() {
			d := &download{ctx: ctx, client: c, file: f, fileInfo: v, partial: p, progressBar: c.newProgressBar(f.String(), v.Size, p.heldBytes())}
			return &Reader{name: f.String(), size: v.Size, data: p.data, local: s.place(v), download: d}, nil
		}
		_ = p.close()
		p.remove()
	}
	if err := s.publish(v); err != nil && !isFile(s.place(v)) {
		return nil, err
	}
	return openWhole(f, s.place(v))
}

func openWhole(f File, path string) (*Reader, error) {
	data, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := data.Stat()
	if err != nil {
		return nil, errors.Join(err, data.Close())
	}
	return &Reader{name: f.String(), size: info.Size(), data: data, local: path}, nil
}

// Size returns the length of the whole file.
func (r *Reader) Size() int64 { return r.size }

// ReadAt implements io.ReaderAt. A read of what the cache lacks costs a request.
func (r *Reader) ReadAt(p []byte, off int64) (int, error) {
	if err := r.Prefetch(off, int64(len(p))); err != nil {
		return 0, err
	}
	return io.NewSectionReader(r.data, 0, r.size).ReadAt(p, off)
}

// Prefetch downloads n bytes from off in one request, so that the many small
// reads of a Parquet row group need none.
func (r *Reader) Prefetch(off, n int64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.download == nil || off < 0 || off >= r.size || n <= 0 {
		return nil
	}
	if err := r.download.fill(off, off+min(n, r.size-off)); err != nil {
		return fmt.Errorf("downloading %s: %w", r.name, err)
	}
	return nil
}

// Close keeps what was downloaded. A file that has become whole is checked and
// moves to where Python's libraries find it.
func (r *Reader) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	d := r.download
	if d == nil {
		return r.data.Close()
	}
	r.download = nil
	if err := d.finish(); err != nil {
		return fmt.Errorf("downloading %s: %w", r.name, err)
	}
	return nil
}

// Download returns the path of a whole file in the cache. It ends in the file's
// own name, and files of one repository keep their places beside each other.
func (c *Client) Download(ctx context.Context, f File) (string, error) {
	r, err := c.Open(ctx, f)
	if err != nil {
		return "", err
	}
	if err := errors.Join(r.Prefetch(0, r.size), r.Close()); err != nil {
		return "", err
	}
	return r.local, nil
}
