package hub

import (
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

func newClient(t *testing.T) (*hubtest.Hub, *Client) {
	h := hubtest.New(t)
	return h, &Client{Endpoint: h.URL, Cache: filepath.Join(h.Home, "hub")}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

func modelFile(path string) File { return Repo{id: "org/model", revision: "main"}.File(path) }

func mustDownload(t *testing.T, c *Client, f File) (path string, data []byte) {
	t.Helper()
	path, err := c.Download(t.Context(), f)
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path, data
}

// inMemory answers without a socket, so that synctest can skip the waits.
type inMemory http.HandlerFunc

func (serve inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	serve(w, r)
	return w.Result(), nil
}

func TestFromEnv(t *testing.T) {
	h := hubtest.New(t)
	h.Setenv(t)
	home := t.TempDir()
	if err := os.WriteFile(filepath.Join(home, "token"), []byte(" saved\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for _, step := range []struct {
		name, value string
		want        Client
	}{
		{"HF_ENDPOINT", "http://127.0.0.1:1//", Client{Cache: h.Home + "/hub"}},
		{"HF_HOME", "~", Client{Cache: home + "/hub", Token: "saved"}},
		{"HF_TOKEN", "given\n", Client{Cache: home + "/hub", Token: "given"}},
		{"HF_HUB_CACHE", "$HOME/big", Client{Cache: home + "/big", Token: "given"}},
		{"HF_HUB_OFFLINE", "0", Client{Cache: home + "/big", Token: "given"}},
		{"HF_HUB_OFFLINE", "yes", Client{Cache: home + "/big", Token: "given", Offline: true}},
		{"HF_HUB_DISABLE_IMPLICIT_TOKEN", "True", Client{Cache: home + "/big", Offline: true}},
	} {
		t.Setenv(step.name, step.value)
		step.want.Endpoint = "http://127.0.0.1:1"
		if got := FromEnv(nil); *got != step.want {
			t.Errorf("after %s=%s: got %+v, want %+v", step.name, step.value, *got, step.want)
		}
	}
}

func TestRefusalsHaveTheirOwnErrors(t *testing.T) {
	h, c := newClient(t)
	files := map[string][]byte{"a.json": []byte("{}")}
	h.AddModel("org/open", hubtest.Repo{Files: files})
	h.AddModel("org/gated", hubtest.Repo{Files: files, Gated: true})
	h.AddModel("org/denied", hubtest.Repo{Files: files, Denied: true})
	for _, r := range []struct {
		model, file, token string
		want               error
		says               string
	}{
		{"org/gated", "a.json", "", errGated, "then set HF_TOKEN"},
		{"org/denied", "a.json", hubtest.Token, errGated, "has no access"},
		{"org/typo", "a.json", "", errNoRepo, "org/typo"},
		{"org/typo", "a.json", hubtest.Token, errNoRepo, "spelling"},
		{"org/open", "a.json", "stale", errBadToken, "check HF_TOKEN"},
		{"org/open", "b.json", "", ErrNoFile, "b.json"},
		{"org/open@v2", "a.json", "", errNoRevision, "org/open"},
		{"org/gated", "a.json", hubtest.Token, nil, ""},
		{"org/gated", "a.json", "", nil, ""}, // from the cache
	} {
		repo, _ := Model(r.model)
		c.Token = r.token
		if _, err := c.Download(t.Context(), repo.File(r.file)); !errors.Is(err, r.want) || err != nil && !strings.Contains(err.Error(), r.says) {
			t.Errorf("%+v: got %v", r, err)
		}
	}
}

func TestTokenStaysWithTheHub(t *testing.T) {
	h, c := newClient(t)
	c.Token = hubtest.Token
	h.AddModel("org/renamed", hubtest.Repo{Files: map[string][]byte{"a.bin": noise(100)}, Gated: true})
	h.Intercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		rest, old := strings.CutPrefix(r.URL.Path, "/org/model/")
		if old {
			http.Redirect(w, r, "/org/renamed/"+rest, http.StatusTemporaryRedirect)
		}
		return old
	})
	mustDownload(t, c, modelFile("a.bin"))
	requests := h.Requests()
	for _, r := range requests {
		if r.CDN != (r.Authorization == "") {
			t.Errorf("%+v", r)
		}
	}
	// The CDN differs from the Hub only in its port.
	if !slices.ContainsFunc(requests, func(r hubtest.Request) bool { return r.CDN }) {
		t.Error("the CDN was never asked")
	}
}

func TestWaits(t *testing.T) {
	for name, c := range map[string]struct {
		status, times int
		header        http.Header
		waited        time.Duration
		want          error
	}{
		"quota":        {429, 1, http.Header{"Ratelimit": {`"api";r=0;t=55`}}, 56 * time.Second, nil},
		"retry-after":  {429, 2, http.Header{"Retry-After": {"7"}}, 14 * time.Second, nil},
		"outage":       {503, 5, http.Header{"Ratelimit": {`"api";r=9;t=55`}}, (1 + 2 + 4 + 8 + 8) * time.Second, nil},
		"never lifted": {429, 99, nil, 23 * time.Second, errRateLimited},
		"an hour":      {429, 1, http.Header{"Retry-After": {"3600"}}, 0, errRateLimited},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var notes strings.Builder
				client := &Client{Endpoint: "http://hub.invalid", Progress: &notes}
				client.transport = inMemory(func(w http.ResponseWriter, _ *http.Request) {
					if c.times--; c.times >= 0 {
						for name, values := range c.header {
							w.Header()[name] = values
						}
						w.WriteHeader(c.status)
					}
				})
				began := time.Now()
				_, err := client.do(t.Context(), request{method: http.MethodGet, url: client.Endpoint})
				if waited := time.Since(began); !errors.Is(err, c.want) || waited != c.waited || (notes.Len() > 0) != (waited > 0) {
					t.Errorf("got %v after %v, with the notes %q", err, waited, notes.String())
				}
			})
		})
	}
}

func TestNamesCannotLeaveTheCache(t *testing.T) {
	h, c := newClient(t)
	h.AddDataset("org/listed", hubtest.Repo{Files: map[string][]byte{"../../../../out.json": []byte("{}")}})
	h.AddDataset("org/config", hubtest.Repo{Parquet: map[string][][]byte{"default/train": {noise(9)}}})
	if _, err := c.Resolve(t.Context(), "org/listed", "", ""); err == nil || !strings.Contains(err.Error(), "out of the cache") {
		t.Errorf("a listed name: got %v", err)
	}
	for _, name := range []string{"..", "org/..", "../x", "org/x@../../y", "org/x@%2E%2E", "a--b/c", "/etc", `org\x`, ""} {
		if _, err := c.Resolve(t.Context(), name, "", ""); err == nil || !strings.Contains(err.Error(), "not a Hub id") {
			t.Errorf("%q: got %v", name, err)
		}
	}
	for _, path := range []string{"../x", "/x", `..\x`, "a/../../x", "."} {
		if _, err := c.Download(t.Context(), modelFile(path)); err == nil || !strings.Contains(err.Error(), "out of the cache") {
			t.Errorf("%q: got %v", path, err)
		}
	}

	split, err := c.Resolve(t.Context(), "org/config", "", "")
	if err != nil {
		t.Fatal(err)
	}
	h.Intercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		if strings.HasSuffix(r.URL.Path, "/0.parquet") {
			w.Header().Set("Location", "/datasets/org/config/resolve/main/..%2F..%2F..%2Fout")
			w.WriteHeader(http.StatusFound)
			return true
		}
		w.Header().Set("ETag", `"../../../../tag"`)
		w.Header().Set("X-Repo-Commit", "../../../../commit")
		_, _ = io.WriteString(w, "content")
		return true
	})
	if _, err := c.Download(t.Context(), split.Files[0]); err == nil || !strings.Contains(err.Error(), "out of the cache") {
		t.Errorf("a redirect: got %v", err)
	}
	path, data := mustDownload(t, c, modelFile("a.txt"))
	blob, _ := filepath.EvalSymlinks(path)
	if cache, _ := filepath.EvalSymlinks(c.Cache); string(data) != "content" || !strings.HasPrefix(path, c.Cache) || !strings.HasPrefix(blob, cache) {
		t.Errorf("with bad headers, %s leads to %s and holds %q", path, blob, data)
	}
}
