// Package hubtest is a Hugging Face Hub on loopback, with a second server as
// its CDN, for tests.
package hubtest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Token is the one token that the Hub knows.
const Token = "hf_test"

// A Repo is a model or a dataset.
type Repo struct {
	// Files holds the main branch, by path.
	Files map[string][]byte
	// Parquet holds the Hub's converted copy, by "config/split". A split named
	// "partial-train" is listed as "train". Without any, that API answers 500.
	Parquet map[string][][]byte
	// Gated files need Token; Denied ones are refused even with it.
	Gated, Denied bool
}

// A Request is one that the Hub or its CDN got.
type Request struct {
	CDN                                bool
	Method, Path, Range, Authorization string
}

// A Hub serves the repositories added to it until the test ends.
type Hub struct {
	// URL is the value for HF_ENDPOINT.
	URL string
	// Home is an empty folder, the value for HF_HOME.
	Home string

	cdn  string
	sent atomic.Int64

	mu        sync.Mutex
	repos     map[string]Repo
	blobs     map[string][]byte
	requests  []Request
	intercept Interceptor
}

// An Interceptor may answer a request in the Hub's place, and says whether it did.
type Interceptor func(w http.ResponseWriter, r *http.Request, cdn bool) bool

// New starts an empty Hub.
func New(t testing.TB) *Hub {
	h := &Hub{Home: filepath.Join(t.TempDir(), "hf"), repos: map[string]Repo{}, blobs: map[string][]byte{}}
	start := func(cdn bool, serve http.HandlerFunc) string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.mu.Lock()
			h.requests = append(h.requests, Request{cdn, r.Method, r.URL.Path, r.Header.Get("Range"), r.Header.Get("Authorization")})
			intercept := h.intercept
			h.mu.Unlock()
			if intercept == nil || !intercept(w, r, cdn) {
				serve(w, r)
			}
		}))
		t.Cleanup(server.Close)
		return server.URL
	}
	h.cdn = start(true, h.serveBlob)
	h.URL = start(false, h.serveHub)
	return h
}

// Env returns NAME=value pairs that point a program at this Hub and at Home,
// whatever the user's own settings.
func (h *Hub) Env() []string {
	return []string{
		"HF_ENDPOINT=" + h.URL, "HF_HOME=" + h.Home,
		"HF_HUB_OFFLINE=", "TRANSFORMERS_OFFLINE=", "HF_HUB_CACHE=", "HUGGINGFACE_HUB_CACHE=",
		"HF_TOKEN=", "HUGGING_FACE_HUB_TOKEN=", "HF_TOKEN_PATH=", "HF_HUB_DISABLE_IMPLICIT_TOKEN=",
	}
}

// Setenv puts Env into the test's own environment.
func (h *Hub) Setenv(t testing.TB) {
	for _, pair := range h.Env() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

// AddDataset adds or replaces a dataset.
func (h *Hub) AddDataset(id string, r Repo) { h.AddModel("datasets/"+id, r) }

// AddModel adds or replaces a model.
func (h *Hub) AddModel(id string, r Repo) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.repos[id] = r
}

// Intercept sets the function that sees each request first; nil removes it.
func (h *Hub) Intercept(f Interceptor) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = f
}

// Requests returns the requests so far.
func (h *Hub) Requests() []Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.requests)
}

// Sent returns how many bytes of files were sent so far.
func (h *Hub) Sent() int64 { return h.sent.Load() }

var (
	apiRoute  = regexp.MustCompile(`^/api/(datasets/[^/]+(?:/[^/]+)??)/(parquet|tree)(?:/(.*))?$`)
	fileRoute = regexp.MustCompile(`^/(.+?)/(resolve)/(.+)$`)
)

func (h *Hub) serveHub(w http.ResponseWriter, r *http.Request) {
	route := apiRoute.FindStringSubmatch(r.URL.EscapedPath())
	if route == nil {
		route = fileRoute.FindStringSubmatch(r.URL.EscapedPath())
	}
	if route == nil {
		http.NotFound(w, r)
		return
	}
	id, action, rest := route[1], route[2], route[3]
	h.mu.Lock()
	repo, exists := h.repos[id]
	h.mu.Unlock()
	switch auth := r.Header.Get("Authorization"); {
	case auth != "" && auth != "Bearer "+Token:
		refuse(w, http.StatusUnauthorized, "", "Invalid credentials in Authorization header")
	case !exists && auth == "":
		refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
	case !exists:
		refuse(w, http.StatusNotFound, "RepoNotFound", "Repository not found")
	case action == "tree":
		repo.serveTree(w, r, rest)
	case (repo.Gated || repo.Denied) && auth == "":
		refuse(w, http.StatusUnauthorized, "GatedRepo", "Access is restricted.")
	case repo.Denied:
		refuse(w, http.StatusForbidden, "GatedRepo", "You are not in the authorized list.")
	case action == "parquet":
		repo.serveParquet(w, r, h.URL, id, rest)
	default:
		h.serveFile(w, r, repo, rest)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	if code != "" {
		w.Header().Set("X-Error-Code", code)
	}
	w.Header().Set("X-Error-Message", message)
	http.Error(w, message, status)
}

// serveFile sends Markdown itself, and leaves the rest to the CDN.
func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request, repo Repo, rest string) {
	revision, path, _ := strings.Cut(rest, "/")
	files, ok := repo.branch(revision)
	if !ok {
		refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id")
		return
	}
	w.Header().Set("X-Repo-Commit", Commit(files))
	path, _ = url.PathUnescape(path)
	data, ok := files[path]
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
	case strings.HasSuffix(path, ".md"):
		w.Header().Set("ETag", fmt.Sprintf(`W/"%x"`, sha1.Sum(data)))
		h.send(w, r, data)
	default:
		sum := fmt.Sprintf("%x", sha256.Sum256(data))
		h.mu.Lock()
		h.blobs["/"+sum] = data
		h.mu.Unlock()
		w.Header().Set("X-Linked-Etag", `"`+sum+`"`)
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(data)))
		http.Redirect(w, r, h.cdn+"/"+sum+"?Signature=signed", http.StatusFound)
	}
}

// Commit returns the commit of a branch that holds these files.
func Commit(files map[string][]byte) string {
	hash := sha1.New()
	for _, path := range slices.Sorted(maps.Keys(files)) {
		hash.Write([]byte(path))
		hash.Write(files[path])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func (h *Hub) serveBlob(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	data, ok := h.blobs[r.URL.Path]
	h.mu.Unlock()
	if !ok {
		http.NotFound(w, r)
		return
	}
	h.send(w, r, data)
}

func (h *Hub) send(w http.ResponseWriter, r *http.Request, data []byte) {
	http.ServeContent(counter{w, h}, r, "", time.Time{}, bytes.NewReader(data))
}

type counter struct {
	http.ResponseWriter
	hub *Hub
}

func (c counter) Write(p []byte) (int, error) {
	c.hub.sent.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}
