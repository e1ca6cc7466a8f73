// Package s3 keeps captures in object storage. The rest of the program works on
// local files: this package downloads and uploads them.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/s3utils"
	"golang.org/x/sync/errgroup"
)

const scheme = "s3://"

// transfers is how many objects are moved at once.
const transfers = 8

// Is reports whether location is an s3:// URL.
func Is(location string) bool {
	return len(location) >= len(scheme) && strings.EqualFold(location[:len(scheme)], scheme)
}

// A Prefix is a folder in a bucket. Names below it are separated by slashes.
type Prefix struct {
	client *client
	bucket string
	// path has no slash at either end, and is empty for the whole bucket.
	path string
	// stallTimeout is how long a download may go without a byte.
	stallTimeout time.Duration
}

// Open reads the AWS variables and files, and asks the store nothing yet.
func Open(location string) (*Prefix, error) {
	if !Is(location) {
		return nil, fmt.Errorf("%q is not of the form s3://bucket/prefix", location)
	}
	bucket, path, _ := strings.Cut(location[len(scheme):], "/")
	if err := s3utils.CheckValidBucketName(bucket); err != nil {
		return nil, fmt.Errorf("%s: want s3://bucket/prefix: %w", location, err)
	}
	client, err := newClient()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, err)
	}
	return &Prefix{client, bucket, strings.Trim(path, "/"), time.Minute}, nil
}

// Close ends the connections that are kept for reuse.
func (p *Prefix) Close() { p.client.transport.CloseIdleConnections() }

func (p *Prefix) String() string { return scheme + strings.TrimSuffix(p.bucket+"/"+p.path, "/") }

func (p *Prefix) key(name string) string {
	if p.path == "" {
		return name
	}
	return p.path + "/" + name
}

// explain says what was being done to which object, and what to check.
func (p *Prefix) explain(doing, key string, err error) error {
	if err == nil {
		return nil
	}
	hint := ""
	switch reply := minio.ToErrorResponse(err); {
	case errors.Is(err, context.Canceled), errors.As(err, new(*keysError)):
	case reply.StatusCode == http.StatusForbidden && p.client.options.Creds == nil:
		hint = "; no credentials were found, so the request was unsigned: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	case reply.StatusCode == http.StatusForbidden:
		hint = "; check the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or of AWS_PROFILE, and their rights"
	case reply.Code == minio.NoSuchBucket:
		hint = "; create the bucket at " + p.client.host + ", or set AWS_ENDPOINT_URL"
	case errors.As(err, new(*url.Error)):
		hint = "; check AWS_ENDPOINT_URL and the network"
	}
	return fmt.Errorf("%s %s%s/%s: %w%s", doing, scheme, p.bucket, key, err, hint)
}

// statusOf returns the HTTP status of the store's refusal, or 0 for any other error.
func statusOf(err error) int {
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	return reply.StatusCode
}

// list returns the names, relative to the Prefix, that begin with start.
func (p *Prefix) list(ctx context.Context, start string) ([]string, error) {
	var objects []string
	err := p.client.do(func(c *minio.Client) error {
		objects = nil
		for info := range c.ListObjectsIter(ctx, p.bucket, minio.ListObjectsOptions{Prefix: p.key(start), Recursive: true}) {
			if info.Err != nil {
				return info.Err
			}
			// Consoles make such empty objects to stand for folders.
			if !strings.HasSuffix(info.Key, "/") {
				objects = append(objects, strings.TrimPrefix(info.Key, p.key("")))
			}
		}
		return nil
	})
	if err != nil {
		return nil, p.explain("listing", p.key(start), err)
	}
	// The listing ends without an error when ctx does.
	return objects, ctx.Err()
}

var errStalled = errors.New("the store has stopped sending")

func (p *Prefix) get(ctx context.Context, key string, w io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var body io.ReadCloser
	err := p.client.do(func(c *minio.Client) (err error) {
		body, _, _, err = minio.Core{Client: c}.GetObject(ctx, p.bucket, key, minio.GetObjectOptions{})
		return err
	})
	if err != nil {
		return err
	}
	defer body.Close()
	watchdog := time.AfterFunc(p.stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()
	if _, err = io.Copy(watchedWriter{w, watchdog, p.stallTimeout}, body); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// A watchedWriter puts off a timer at each write.
type watchedWriter struct {
	io.Writer
	timer *time.Timer
	delay time.Duration
}

func (w watchedWriter) Write(p []byte) (int, error) {
	defer w.timer.Reset(w.delay)
	return w.Writer.Write(p)
}

// Create stores a small object, unless one of that name exists: then the error
// is fs.ErrExist. Of several callers at once, exactly one succeeds.
func (p *Prefix) Create(ctx context.Context, name string, data []byte) error {
	// The client repeats a request whose answer was lost, and the repeat finds the
	// object there. The token tells that from another caller's object.
	token := rand.Text()
	options := minio.PutObjectOptions{SendContentMd5: true, UserMetadata: map[string]string{"Creator": token}}
	options.SetMatchETagExcept("*")
	err := p.client.do(func(c *minio.Client) error {
		_, err := c.PutObject(ctx, p.bucket, p.key(name), bytes.NewReader(data), int64(len(data)), options)
		return err
	})
	if status := statusOf(err); status == http.StatusPreconditionFailed || status == http.StatusConflict {
		err = fs.ErrExist
		if info, statErr := p.client.current.Load().StatObject(ctx, p.bucket, p.key(name), minio.StatObjectOptions{}); statErr == nil && info.UserMetadata["Creator"] == token {
			err = nil
		}
	}
	return p.explain("creating", p.key(name), err)
}

// Read returns the small objects whose names begin with start, by whole name.
func (p *Prefix) Read(ctx context.Context, start string) (map[string][]byte, error) {
	objects, err := p.list(ctx, start)
	if err != nil {
		return nil, err
	}
	contents := make([]bytes.Buffer, len(objects))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for i, name := range objects {
		group.Go(func() error { return p.explain("reading", p.key(name), p.get(ctx, p.key(name), &contents[i])) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	byName := make(map[string][]byte, len(objects))
	for i, name := range objects {
		byName[name] = contents[i].Bytes()
	}
	return byName, nil
}
