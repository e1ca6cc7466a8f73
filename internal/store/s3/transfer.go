package s3

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// uploadTimeout ends an upload to a store that has stopped reading. It lets a
// file through at about 1 Mbit/s.
func uploadTimeout(local string) time.Duration {
	var size int64
	if info, err := os.Stat(local); err == nil { // or else the upload fails at once
		size = info.Size()
	}
	return max(10*time.Minute, time.Duration(size/(110<<10))*time.Second)
}

// ErrNoneInWindow is Download's error for a capture whose segments all lie
// outside the window.
var ErrNoneInWindow = errors.New("no segment has exchanges between --since and --until")

// Download copies what the Prefix names into dir, and returns the path of the
// copy: a file if it names one object, and else a folder. Of a capture it takes
// only the segments that may hold a start from since up to until, where a zero
// time is no bound.
func (p *Prefix) Download(ctx context.Context, dir string, since, until time.Time) (string, error) {
	objects, err := p.list(ctx, "")
	// Keys that may read one object need not be allowed to list.
	if len(objects) == 0 && p.path != "" && (err == nil || statusOf(err) == http.StatusForbidden) {
		local := filepath.Join(dir, path.Base(p.path))
		if getErr := p.download(ctx, p.path, local); statusOf(getErr) != http.StatusNotFound {
			return local, getErr
		}
	}
	if err != nil {
		return "", err
	}
	if len(objects) == 0 {
		return "", fmt.Errorf("%s holds nothing; check the bucket and the prefix", p)
	}
	if slices.ContainsFunc(objects, isSegment) {
		objects = slices.DeleteFunc(objects, func(name string) bool { return !isSegment(name) || outside(name, since, until) })
		if len(objects) == 0 {
			return "", fmt.Errorf("%s: %w", p, ErrNoneInWindow)
		}
	}
	// Some datasets are known by the name of their folder.
	local := filepath.Join(dir, filepath.Base(filepath.Clean("/"+p.bucket+"/"+p.path)))
	return local, p.downloadAll(ctx, objects, local)
}

// Update downloads the segments that dir, a copy made by Download, lacks.
func (p *Prefix) Update(ctx context.Context, dir string) error {
	objects, err := p.list(ctx, "")
	if err != nil {
		return err
	}
	return p.downloadAll(ctx, slices.DeleteFunc(objects, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return !isSegment(name) || err == nil
	}), dir)
}

func (p *Prefix) downloadAll(ctx context.Context, objects []string, local string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, name := range objects {
		group.Go(func() error {
			if !filepath.IsLocal(name) {
				return fmt.Errorf("%s holds an object named %q, which cannot be a file here", p, name)
			}
			return p.download(ctx, p.key(name), filepath.Join(local, name))
		})
	}
	return group.Wait()
}

func isSegment(name string) bool { return segment.Named(path.Base(name)) }

// outside is false for a segment whose name does not give its times.
func outside(name string, since, until time.Time) bool {
	sealed, ok := segment.ParseName(path.Base(name))
	return ok && (!since.IsZero() && sealed.Last.Before(since) || !until.IsZero() && !sealed.First.Before(until))
}

func (p *Prefix) download(ctx context.Context, key, local string) error {
	if err := os.MkdirAll(filepath.Dir(local), 0o700); err != nil {
		return p.explain("downloading", key, err)
	}
	file, err := os.OpenFile(local, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return p.explain("downloading", key, err)
	}
	return p.explain("downloading", key, errors.Join(p.get(ctx, key, file), file.Close()))
}

// Upload copies the files that lie directly in dir.
func (p *Prefix) Upload(ctx context.Context, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Type().IsRegular() {
			if err := p.upload(ctx, filepath.Join(dir, e.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Prefix) upload(ctx context.Context, local string) error {
	return p.Put(ctx, filepath.Base(local), local)
}

// Put uploads a file under name. It makes one request, so a failure leaves no parts
// behind to be paid for.
func (p *Prefix) Put(ctx context.Context, name, local string) error {
	ctx, cancel := context.WithTimeout(ctx, uploadTimeout(local))
	defer cancel()
	key := p.key(name)
	return p.explain("uploading", key, p.client.do(func(c *minio.Client) error {
		_, err := c.FPutObject(ctx, p.bucket, key, local, minio.PutObjectOptions{DisableMultipart: true, SendContentMd5: true})
		return err
	}))
}

// Check finds out whether the store answers, has the bucket and takes the keys.
func (p *Prefix) Check(ctx context.Context) error {
	return p.explain("listing", p.key(""), p.client.do(func(c *minio.Client) error {
		for info := range c.ListObjectsIter(ctx, p.bucket, minio.ListObjectsOptions{Prefix: p.key(""), MaxKeys: 1}) {
			return info.Err
		}
		return ctx.Err()
	}))
}

// HasSegments reports whether there is a capture below the Prefix.
func (p *Prefix) HasSegments(ctx context.Context) (bool, error) {
	objects, err := p.list(ctx, "")
	return slices.ContainsFunc(objects, isSegment), err
}
