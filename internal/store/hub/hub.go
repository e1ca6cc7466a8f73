// Package hub fetches datasets and tokenizers from the Hugging Face Hub into
// the cache that Python's libraries use.
package hub

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Client talks to one Hub and keeps what it gets in one cache. It is safe
// for concurrent use.
type Client struct {
	// Endpoint is the Hub's base URL, without a final slash.
	Endpoint string
	// Token is sent to Endpoint's own scheme, host and port, and nowhere else.
	Token string
	// Cache is the folder that holds one folder for each repository.
	Cache string
	// Offline forbids requests, which leaves what the cache holds.
	Offline bool
	// Progress gets a bar if it is a terminal, else a line now and then. Nil is silent.
	Progress io.Writer

	transport http.RoundTripper // nil is sharedTransport
}

// FromEnv returns a client set up by the variables that huggingface_hub reads.
func FromEnv(progress io.Writer) *Client {
	userHome, _ := os.UserHomeDir() // without one, the cache is under the working folder
	folder := func(name string) string {
		path := os.ExpandEnv(os.Getenv(name))
		if path == "~" || strings.HasPrefix(path, "~/") {
			return userHome + path[1:]
		}
		return path
	}
	home := cmp.Or(folder("HF_HOME"), filepath.Join(cmp.Or(folder("XDG_CACHE_HOME"), filepath.Join(userHome, ".cache")), "huggingface"))
	c := &Client{
		Endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		Cache:    cmp.Or(folder("HF_HUB_CACHE"), folder("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")),
		Offline:  isSet("HF_HUB_OFFLINE") || isSet("TRANSFORMERS_OFFLINE"),
		Progress: progress,
	}
	if !isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		saved, _ := os.ReadFile(cmp.Or(folder("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // most users have none
		c.Token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"), string(saved)))
	}
	return c
}

func isSet(name string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(name)))
}

// A Repo is one revision of a model or a dataset.
type Repo struct {
	dataset      bool
	id, revision string
}

// Neither part may hold "--", which would let two ids share a cache folder.
var repoID = regexp.MustCompile(`^\w(-?[\w.])*(/\w(-?[\w.])*)?$`)

// Model returns the model named "owner/name" or "owner/name@revision".
func Model(name string) (Repo, error) { return parseRepo(name, false) }

func parseRepo(name string, dataset bool) (Repo, error) {
	id, revision, _ := strings.Cut(name, "@")
	revision, err := url.PathUnescape(cmp.Or(revision, "main"))
	if err != nil || !repoID.MatchString(id) || strings.Contains(id, "..") || !isLocalPath(revision) {
		return Repo{}, fmt.Errorf("%q is not a Hub id, which looks like owner/name", name)
	}
	return Repo{dataset, id, revision}, nil
}

// String returns the repository's id.
func (r Repo) String() string { return r.id }

// File names a file of the repository, which need not exist.
func (r Repo) File(path string) File { return File{Path: path, repo: r} }

// A File is a file on the Hub.
type File struct {
	// Path is the file's place in its repository, with slashes.
	Path string

	repo Repo
	// link is the address given by the Parquet API, which redirects to the file.
	link string
}

// String names the file in a message.
func (f File) String() string { return f.repo.id + "/" + f.Path }

// Sibling names a file by its path from the folder of f. It is not ok if the
// path leads out of the repository.
func (f File) Sibling(name string) (sibling File, ok bool) {
	joined := path.Join(path.Dir(f.Path), name)
	return f.repo.File(joined), !path.IsAbs(name) && isLocalPath(joined)
}

func (c *Client) fileURL(f File) string {
	if f.link != "" {
		return f.link
	}
	parts := strings.Split(f.Path, "/")
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	base := c.Endpoint + "/"
	if f.repo.dataset {
		base += "datasets/"
	}
	return base + f.repo.id + "/resolve/" + url.PathEscape(f.repo.revision) + "/" + strings.Join(parts, "/")
}
