package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/tokentape/tokentape/internal/pause"
)

// markEvery bounds what a killed process has to download again.
const markEvery = 16 << 20

var (
	errBrokenOff = errors.New("the download broke off")
	errChanged   = errors.New("the file changed on the Hub during the download; run the command again")
)

// A download fills a partial file from the Hub.
type download struct {
	ctx         context.Context
	client      *Client
	file        File
	fileInfo    fileInfo
	partial     *partial
	progressBar *progressBar
	// signed is where the Hub last redirected to. Going there directly spares the
	// Hub's quota, until the link expires.
	signed string
}

// fill makes sure that the bytes [off, end) are held.
func (d *download) fill(off, end int64) error {
	for from, failures := off/blockSize, 0; ; {
		first, last, found := d.partial.gap(from, blocks(end))
		if !found {
			return nil
		}
		from = first
		err := d.fetch(first*blockSize, min(last*blockSize, d.fileInfo.Size))
		switch {
		case d.ctx.Err() != nil:
			return d.ctx.Err()
		case err != nil && !errors.Is(err, errBrokenOff):
			return err
		case d.partial.held[first] != 0:
			failures = 0
		case failures == maxRetries:
			return fmt.Errorf("%w; the next run will resume it", cmp.Or(err, errBrokenOff))
		case !pause.For(d.ctx, backoff(failures)):
			return d.ctx.Err()
		default:
			failures++
		}
	}
}

// fetch makes one request and keeps as much of its answer as arrives.
func (d *download) fetch(off, end int64) error {
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	resp, err := d.request(ctx, fmt.Sprintf("bytes=%d-%d", off, end-1))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	size := d.fileInfo.Size
	switch resp.StatusCode {
	case http.StatusOK: // the server ignored the range
		off, end = 0, size
		if resp.ContentLength >= 0 && resp.ContentLength != size {
			return errChanged
		}
	case http.StatusPartialContent:
		var first, last, total int64
		given := resp.Header.Get("Content-Range")
		if _, err := fmt.Sscanf(given, "bytes %d-%d/%d", &first, &last, &total); err != nil || first != off {
			return fmt.Errorf("asked for the bytes from %d, the server sent %q", off, given)
		}
		if total != size {
			return errChanged
		}
		end = min(end, last+1)
	default:
		return &statusError{status: resp.StatusCode}
	}
	stalled := time.AfterFunc(stallTimeout, cancel)
	defer stalled.Stop()
	return d.store(resp.Body, off, end, func() { stalled.Reset(stallTimeout) })
}

func (d *download) request(ctx context.Context, byteRange string) (*http.Response, error) {
	c := d.client
	if d.signed != "" {
		if resp, err := c.do(ctx, request{method: http.MethodGet, url: d.signed, byteRange: byteRange, once: true}); err == nil {
			return resp, nil
		}
	}
	changed := false
	hop := func(resp *http.Response) bool {
		tag := bareTag(resp.Header.Get("X-Linked-Etag"))
		changed = changed || plainTag.MatchString(tag) && tag != d.fileInfo.Blob
		return !changed
	}
	resp, err := c.do(ctx, request{method: http.MethodGet, url: c.fileURL(d.file), byteRange: byteRange, hop: hop})
	if err != nil {
		return nil, err
	}
	if changed {
		return nil, errors.Join(errChanged, resp.Body.Close())
	}
	if !c.isHub(resp.Request.URL) {
		d.signed = resp.Request.URL.String()
	}
	return resp, nil
}

// store writes body to the bytes [off, end), of which off starts a block.
func (d *download) store(body io.Reader, off, end int64, alive func()) (err error) {
	marked := off / blockSize
	mark := func() error {
		from := marked
		if marked = off / blockSize; off == d.fileInfo.Size {
			marked = blocks(off)
		}
		return d.partial.mark(from, marked)
	}
	defer func() { err = cmp.Or(mark(), err) }()
	defer d.progressBar.pause()

	buffer := make([]byte, min(end-off, 4*blockSize))
	for off < end {
		n, readErr := body.Read(buffer[:min(int64(len(buffer)), end-off)])
		alive()
		if _, err := d.partial.data.WriteAt(buffer[:n], off); err != nil {
			return err
		}
		off += int64(n)
		d.progressBar.add(int64(n))
		if readErr != nil && off < end {
			return fmt.Errorf("%w: %w", errBrokenOff, readErr)
		}
		if off-marked*blockSize >= markEvery {
			if err := mark(); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish closes the partial file and, if it is whole, makes it a blob.
func (d *download) finish() error {
	d.progressBar.finish()
	p, s := d.partial, d.client.repoCache(d.file.repo)
	if !p.whole() {
		return p.close()
	}
	if err := errors.Join(d.verify(), p.close()); err != nil {
		p.remove()
		return err
	}
	blob := s.path("blobs", d.fileInfo.Blob)
	if err := os.MkdirAll(filepath.Dir(blob), 0o755); err != nil {
		return err
	}
	// Another process may have finished first.
	if !isFile(blob) {
		if err := os.Rename(p.data.Name(), blob); err != nil && !isFile(blob) {
			return err
		}
	}
	p.remove()
	return s.publish(d.fileInfo)
}

// verify checks a whole file against the Hub's SHA-256, if it gave one. The ranges of
// a file that is not yet whole cannot be checked.
func (d *download) verify() error {
	if !sha256Hash.MatchString(d.fileInfo.Blob) {
		return nil
	}
	hash := sha256.New()
	if _, err := io.Copy(hash, io.NewSectionReader(d.partial.data, 0, d.fileInfo.Size)); err != nil {
		return err
	}
	if fmt.Sprintf("%x", hash.Sum(nil)) != d.fileInfo.Blob {
		return errors.New("its SHA-256 is not the one that the Hub gave, so it was discarded; run the command again")
	}
	return nil
}
