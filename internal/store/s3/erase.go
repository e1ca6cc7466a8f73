package s3

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
)

// versions lists the versions and delete markers of the keys that begin with start,
// each key's newest first. A store without versioning may list none.
func (p *Prefix) versions(ctx context.Context, start string) (versions []minio.ObjectInfo, err error) {
	err = p.client.do(func(c *minio.Client) error {
		versions = nil
		for info := range c.ListObjectsIter(ctx, p.bucket, minio.ListObjectsOptions{Prefix: start, Recursive: true, WithVersions: true}) {
			if info.Err != nil {
				return info.Err
			}
			versions = append(versions, info)
		}
		return ctx.Err()
	})
	if statusOf(err) == http.StatusNotImplemented {
		return nil, nil
	}
	if err = p.explain("listing the versions of", start, err); statusOf(err) == http.StatusForbidden {
		err = fmt.Errorf("%w, which must include s3:ListBucketVersions", err)
	}
	return versions, err
}

// Erase deletes an object with all its versions, since a bucket with versioning only
// hides what is deleted. The present version goes last, so that an object which was
// erased in part is still listed.
func (p *Prefix) Erase(ctx context.Context, name string) error {
	key := p.key(name)
	versions, err := p.versions(ctx, key)
	if err != nil {
		return err
	}
	versions = slices.DeleteFunc(versions, func(v minio.ObjectInfo) bool { return v.Key != key })
	if len(versions) == 0 {
		versions = []minio.ObjectInfo{{}}
	}
	for _, v := range slices.Backward(versions) {
		err := p.client.do(func(c *minio.Client) error {
			return c.RemoveObject(ctx, p.bucket, key, minio.RemoveObjectOptions{VersionID: v.VersionID})
		})
		if err != nil {
			return p.explain("deleting", key, err)
		}
	}
	return nil
}

// Hidden returns the names of the deleted segments of which the bucket keeps a version.
func (p *Prefix) Hidden(ctx context.Context) (names []string, err error) {
	versions, err := p.versions(ctx, p.key(""))
	deleted := map[string]bool{}
	for _, v := range versions {
		if v.IsLatest && v.IsDeleteMarker {
			deleted[v.Key] = true
		}
	}
	for _, v := range versions {
		if deleted[v.Key] && !v.IsDeleteMarker && isSegment(v.Key) {
			names = append(names, strings.TrimPrefix(v.Key, p.key("")))
		}
	}
	return slices.Compact(names), err
}
