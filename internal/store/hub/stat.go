package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// maxFileSize is above the Hub's own limit, and bounds the map of held blocks.
const maxFileSize = 1 << 40

// A fileInfo is what the Hub says that a file is at present. Each of its names
// is safe in a path.
type fileInfo struct {
	Revision, Path string
	// Commit is empty if the server named none.
	Commit string
	// Blob names the content. For a large file it is the SHA-256.
	Blob string
	Size int64
}

var (
	resolvePath = regexp.MustCompile(`^.*?/resolve/([^/]+)/(.+)$`)
	plainTag    = regexp.MustCompile(`^[0-9A-Za-z][\w-]{15,99}$`)
)

// stat asks the Hub about a file, without retries if once is set.
func (c *Client) stat(ctx context.Context, f File, once bool) (fileInfo, error) {
	v := fileInfo{Revision: f.repo.revision, Path: f.Path, Size: -1}
	var tag string
	hop := func(resp *http.Response) bool {
		if resp.StatusCode >= http.StatusBadRequest {
			return false
		}
		if c.isHub(resp.Request.URL) {
			// Only this redirect tells where the Parquet API's file really is.
			if m := resolvePath.FindStringSubmatch(resp.Request.URL.EscapedPath()); m != nil && f.link != "" {
				v.Revision, _ = url.PathUnescape(m[1])
				v.Path, _ = url.PathUnescape(m[2])
			}
			if commit := resp.Header.Get("X-Repo-Commit"); commitHash.MatchString(commit) {
				v.Commit = commit
			}
			tag = cmp.Or(tag, resp.Header.Get("X-Linked-Etag"))
			if size, err := strconv.ParseInt(resp.Header.Get("X-Linked-Size"), 10, 64); err == nil {
				v.Size = size
			}
		}
		if resp.StatusCode == http.StatusOK {
			tag = cmp.Or(tag, resp.Header.Get("ETag"))
			if v.Size < 0 {
				v.Size = resp.ContentLength
			}
		}
		return tag == "" || v.Size < 0
	}
	resp, err := c.do(ctx, request{method: http.MethodHead, url: c.fileURL(f), hop: hop, once: once})
	if err != nil {
		return fileInfo{}, err
	}
	_ = resp.Body.Close()
	switch {
	case !isLocalPath(v.Revision) || !isLocalPath(v.Path):
		return fileInfo{}, fmt.Errorf("the Hub calls it %q, which would lead out of the cache", v.Revision+"/"+v.Path)
	case v.Size < 0 || v.Size > maxFileSize:
		return fileInfo{}, errors.New("the Hub gave no usable size for it; check HF_ENDPOINT")
	}
	if v.Blob = bareTag(tag); !plainTag.MatchString(v.Blob) {
		v.Blob = digest(fmt.Sprint(tag, v.Commit, v.Path, v.Size))
	}
	return v, nil
}

func bareTag(tag string) string { return strings.Trim(strings.TrimPrefix(tag, "W/"), `"`) }
