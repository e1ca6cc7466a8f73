package hub

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxAnswerSize = 64 << 20
	maxPages      = 1000 // of 1,000 files each
)

var nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next\b`)

// getJSON decodes one answer of the API and returns the address of its next page.
func (c *Client) getJSON(ctx context.Context, r request, answer any) (next string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.method = http.MethodGet
	resp, err := c.do(ctx, r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	defer time.AfterFunc(4*stallTimeout, cancel).Stop()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxAnswerSize)).Decode(answer); err != nil {
		return "", fmt.Errorf("reading the Hub's answer to %s: %w", resp.Request.URL.Path, err)
	}
	link := nextPage.FindStringSubmatch(strings.Join(resp.Header.Values("Link"), ","))
	if link == nil {
		return "", nil
	}
	page, err := resp.Request.URL.Parse(link[1])
	if err != nil {
		return "", err
	}
	return page.String(), nil
}

// list returns the paths of a dataset's files, sorted. With once, a busy Hub is
// not waited for.
func (c *Client) list(ctx context.Context, r Repo, once bool) ([]string, error) {
	first := c.Endpoint + "/api/datasets/" + r.id + "/tree/" + url.PathEscape(r.revision) + "?recursive=true"
	paths, err := withCacheFallback(c.repoCache(r), first, func(cached bool) ([]string, error) { return c.listPages(ctx, first, once || cached) })
	if isUnreachable(err) {
		if held := c.repoCache(r).list(r.revision); len(held) > 0 {
			if !errors.Is(err, ErrOffline) {
				c.notef("%v; using only the files of %s that the cache holds", err, r)
			}
			paths, err = held, nil
		}
	}
	slices.Sort(paths)
	return paths, err
}

func (c *Client) listPages(ctx context.Context, page string, once bool) ([]string, error) {
	var paths []string
	for range maxPages {
		var entries []struct{ Type, Path string }
		next, err := c.getJSON(ctx, request{url: page, once: once}, &entries)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.Type != "file" {
				continue
			}
			if !isLocalPath(entry.Path) {
				return nil, fmt.Errorf("the Hub lists a file %q, which would lead out of the cache", entry.Path)
			}
			paths = append(paths, entry.Path)
		}
		if page = next; page == "" {
			return paths, nil
		}
	}
	return nil, fmt.Errorf("the list of files has more than %d pages; name one file after the id", maxPages)
}

// converted returns the Hub's own Parquet copy of a dataset.
func (c *Client) converted(ctx context.Context, r Repo) (catalogue, error) {
	address := c.Endpoint + "/api/datasets/" + r.id + "/parquet"
	links, err := withCacheFallback(c.repoCache(r), address, func(once bool) (links map[string]map[string][]string, err error) {
		// A dataset that was never converted gets a 500 however often it is retried.
		_, err = c.getJSON(ctx, request{url: address, once: true}, &links)
		if !once && errors.Is(err, errRateLimited) {
			_, err = c.getJSON(ctx, request{url: address}, &links)
		}
		return links, err
	})
	if err != nil {
		return catalogue{}, err
	}
	r.revision = convertedRevision
	var cat catalogue
	for config, splits := range links {
		for split, urls := range splits {
			for i, link := range urls {
				// A mirror passes on links that name the real Hub.
				if _, rest, ok := strings.Cut(link, "/api/datasets/"); ok {
					link = c.Endpoint + "/api/datasets/" + rest
				}
				cat.add(config, split, File{Path: fmt.Sprintf("%s/%s/%04d.parquet", config, split, i), repo: r, link: link})
			}
		}
	}
	return cat, nil
}
