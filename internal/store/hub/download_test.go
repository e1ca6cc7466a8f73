package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

// withFile returns a Hub whose org/model holds one file of ten and a half blocks.
func withFile(t *testing.T) (*hubtest.Hub, *Client, File, []byte) {
	h, c := newClient(t)
	data := noise(10*blockSize + blockSize/2)
	h.AddModel("org/model", hubtest.Repo{Files: map[string][]byte{"a b/c(1).bin": data}})
	return h, c, modelFile("a b/c(1).bin"), data
}

func mustOpen(t *testing.T, c *Client, f File) *Reader {
	t.Helper()
	r, err := c.Open(t.Context(), f)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func checkRead(t *testing.T, r *Reader, data []byte, off, n int) {
	t.Helper()
	got := make([]byte, n)
	if _, err := r.ReadAt(got, int64(off)); err != nil || !bytes.Equal(got, data[off:off+n]) {
		t.Errorf("reading %d bytes at %d: wrong bytes, or %v", n, off, err)
	}
}

func TestOnlyWhatIsReadIsDownloadedAndOnlyOnce(t *testing.T) {
	h, c, f, data := withFile(t)
	var progress strings.Builder
	c.Progress = &progress
	r := mustOpen(t, c, f)
	checkRead(t, r, data, len(data)-8, 8)
	checkRead(t, r, data, 3*blockSize-1, 2)
	if err := r.Close(); err != nil || h.Sent() != 2*blockSize+blockSize/2 {
		t.Errorf("%d bytes were sent; closing gave %v", h.Sent(), err)
	}
	if want := "downloaded org/model/a b/c(1).bin: 164 kB of 688 kB\n"; !strings.HasSuffix(progress.String(), want) {
		t.Errorf("the progress is %q, want %q", progress.String(), want)
	}

	c.Offline = true
	r = mustOpen(t, c, f)
	checkRead(t, r, data, 2*blockSize, 2*blockSize)
	if _, err := r.ReadAt(make([]byte, 1), 0); !errors.Is(err, ErrOffline) {
		t.Errorf("offline, a missing block gave %v", err)
	}

	c.Offline = false
	if _, got := mustDownload(t, c, f); !bytes.Equal(got, data) || h.Sent() != int64(len(data)) {
		t.Errorf("wrong bytes, or %d sent for a file of %d", h.Sent(), len(data))
	}
}

func TestReaderUnderConcurrentReads(t *testing.T) {
	_, c, f, data := withFile(t)
	var wg sync.WaitGroup
	// Two Readers of one file stand for two processes.
	for i, r := range slices.Repeat([]*Reader{mustOpen(t, c, f), mustOpen(t, c, f)}, 2) {
		wg.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for range 50 {
				off := random.IntN(len(data))
				checkRead(t, r, data, off, random.IntN(min(len(data)-off, blockSize)))
			}
		})
		wg.Go(func() {
			if path, err := c.Download(t.Context(), f); err != nil || !isFile(path) {
				t.Errorf("got %s, %v", path, err)
			}
		})
	}
	wg.Wait()
	got := make([]byte, len(data)+1)
	if n, err := mustOpen(t, c, f).ReadAt(got, 0); !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], data) {
		t.Errorf("reading past the end gave %d bytes and %v", n, err)
	}
}

func TestCacheIsHuggingFaceHubs(t *testing.T) {
	h, c, f, data := withFile(t)
	path, _ := mustDownload(t, c, f)
	repoCache := filepath.Join(h.Home, "hub", "models--org--model")
	commit := hubtest.Commit(map[string][]byte{f.Path: data})
	ref, _ := os.ReadFile(filepath.Join(repoCache, "refs", "main"))
	link, _ := os.Readlink(path)
	if path != filepath.Join(repoCache, "snapshots", commit, f.Path) || string(ref) != commit || link != fmt.Sprintf("../../../blobs/%x", sha256.Sum256(data)) {
		t.Errorf("the file is %s, a link to %s, and main is %s", path, link, ref)
	}

	// What is left is what Python would have written.
	if err := os.RemoveAll(filepath.Join(repoCache, ".tokentape")); err != nil {
		t.Fatal(err)
	}
	down := hubtest.New(t)
	down.Intercept(func(http.ResponseWriter, *http.Request, bool) bool { panic(http.ErrAbortHandler) })
	before := len(h.Requests())
	for _, client := range []*Client{{Endpoint: h.URL, Offline: true}, {Endpoint: down.URL}, {Endpoint: h.URL}} {
		if client.Cache = c.Cache; len(h.Requests()) != before {
			t.Errorf("the Hub was asked while offline: %v", h.Requests()[before:])
		}
		if _, got := mustDownload(t, client, f); !bytes.Equal(got, data) || h.Sent() != int64(len(data)) {
			t.Errorf("%+v did not use the cache", client)
		}
	}

	h.AddModel("org/model", hubtest.Repo{Files: map[string][]byte{f.Path: []byte("newer")}})
	if _, got := mustDownload(t, c, f); string(got) != "newer" {
		t.Error("the cache hid a newer file")
	}
}

func TestAwkwardCDNs(t *testing.T) {
	type answer func(w http.ResponseWriter, data []byte)
	for name, c := range map[string]struct {
		first     answer
		nextRange string
		failure   string
	}{
		"breaks off": {first: func(w http.ResponseWriter, data []byte) {
			w.Header().Set("Content-Length", fmt.Sprint(len(data)))
			_, _ = w.Write(data[:3*blockSize+5])
		}, nextRange: fmt.Sprintf("bytes=%d-", 3*blockSize)},
		"ignores the range":  {first: func(w http.ResponseWriter, data []byte) { _, _ = w.Write(data) }},
		"sends other bytes":  {first: func(w http.ResponseWriter, data []byte) { _, _ = w.Write(make([]byte, len(data))) }, failure: "SHA-256"},
		"sends another file": {first: func(w http.ResponseWriter, _ []byte) { _, _ = w.Write([]byte("short")) }, failure: "changed"},
		"sends another range": {first: func(w http.ResponseWriter, data []byte) {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes 1-2/%d", len(data)))
			w.WriteHeader(http.StatusPartialContent)
		}, failure: "bytes 1-2"},
	} {
		t.Run(name, func(t *testing.T) {
			h, client, f, data := withFile(t)
			var used atomic.Bool
			h.Intercept(func(w http.ResponseWriter, _ *http.Request, cdn bool) bool {
				if !cdn || used.Swap(true) {
					return false
				}
				c.first(w, data)
				return true
			})
			if c.failure != "" {
				if _, err := client.Download(t.Context(), f); err == nil || !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got %v, want %q", err, c.failure)
				}
			}
			if _, got := mustDownload(t, client, f); !bytes.Equal(got, data) {
				t.Error("wrong bytes")
			}
			if requests := h.Requests(); !strings.HasPrefix(requests[len(requests)-1].Range, c.nextRange) {
				t.Errorf("it did not resume: %v", requests)
			}
		})
	}
}

func TestExpiredLinkIsRenewedUnlessTheFileChanged(t *testing.T) {
	h, c, f, data := withFile(t)
	var expired atomic.Bool
	h.Intercept(func(w http.ResponseWriter, _ *http.Request, cdn bool) bool {
		if !cdn || !expired.Swap(false) {
			return false
		}
		w.WriteHeader(http.StatusForbidden)
		return true
	})
	r := mustOpen(t, c, f)
	checkRead(t, r, data, 0, 1)
	expired.Store(true)
	checkRead(t, r, data, blockSize, 1)

	expired.Store(true)
	h.AddModel("org/model", hubtest.Repo{Files: map[string][]byte{f.Path: make([]byte, len(data))}})
	if _, err := r.ReadAt(make([]byte, 1), 2*blockSize); !errors.Is(err, errChanged) {
		t.Errorf("got %v", err)
	}
}

func TestEmptyFile(t *testing.T) {
	h, c := newClient(t)
	h.AddModel("org/model", hubtest.Repo{Files: map[string][]byte{"empty": nil}})
	if _, got := mustDownload(t, c, modelFile("empty")); len(got) != 0 {
		t.Errorf("got %q", got)
	}
}

func TestProgressCountsWhatAnEarlierRunLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for terminal, want := range map[bool]string{
			true:  clearLine + `a\x1b.json [===============     ] 30 MB of 40 MB` + clearLine,
			false: `downloading a\x1b.json: 30 MB of 40 MB` + "\n",
		} {
			var out strings.Builder
			m := (&Client{Progress: &out}).newProgressBar("a\x1b.json", 40e6, 10e6)
			m.terminal = terminal
			m.add(10e6)
			time.Sleep(lineEvery)
			m.add(10e6)
			m.pause()
			if out.String() != want {
				t.Errorf("got %q, want %q", out.String(), want)
			}
		}
	})
}

// answerer is a Hub without a socket that can also stay silent.
type answerer func(*http.Request) (*http.Response, error)

func (answer answerer) RoundTrip(r *http.Request) (*http.Response, error) { return answer(r) }

// silence is the rest of an answer that never comes.
type silence struct{ request *http.Request }

func (s silence) Read([]byte) (int, error) {
	<-s.request.Context().Done()
	return 0, context.Cause(s.request.Context())
}

func TestSilentDownloadResumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := noise(5 * blockSize)
		serve := inMemory(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		})
		var asked []string
		began := time.Now()
		c := &Client{Endpoint: "http://hub.invalid", Cache: t.TempDir(), transport: answerer(func(r *http.Request) (*http.Response, error) {
			resp, err := serve.RoundTrip(r)
			if r.Method == http.MethodGet {
				if asked = append(asked, fmt.Sprint(r.Header.Get("Range"), " at ", time.Since(began))); len(asked) == 1 {
					resp.Body = io.NopCloser(io.MultiReader(io.LimitReader(resp.Body, 2*blockSize+5), silence{r}))
				}
			}
			return resp, err
		})}
		_, got := mustDownload(t, c, modelFile("file"))
		if want := []string{"bytes=0-327679 at 0s", "bytes=131072-327679 at 30s"}; !bytes.Equal(got, data) || !slices.Equal(asked, want) {
			t.Errorf("wrong bytes, or asked for %q, want %q", asked, want)
		}
	})
}

func TestSilentHubIsSoonGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := &Client{Endpoint: "http://hub.invalid", Cache: t.TempDir(), transport: answerer(func(r *http.Request) (*http.Response, error) {
			_, err := silence{r}.Read(nil)
			return nil, err
		})}
		began := time.Now()
		if _, err := c.Download(t.Context(), modelFile("file")); !errors.Is(err, ErrUnreachable) || time.Since(began) != 10*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
