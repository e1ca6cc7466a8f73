package hub

import (
	"context"
	"errors"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

func TestBusyHubGivesWayToTheCacheAtOnce(t *testing.T) {
	own := hubtest.Repo{Files: map[string][]byte{"train.jsonl": []byte("{}"), "test.jsonl": []byte("{ }")}}
	for name, c := range map[string]struct {
		repo hubtest.Repo
		// byPython leaves only what huggingface_hub would have cached.
		byPython bool
	}{
		"own files":        {repo: own},
		"cached by Python": {repo: own, byPython: true},
		"Parquet copy":     {repo: hubtest.Repo{Parquet: map[string][][]byte{"default/train": {noise(9)}, "default/test": {noise(8)}}}},
	} {
		for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
			h, client := newClient(t)
			h.AddDataset("org/data", c.repo)
			fetch := func(split string, patience time.Duration) error {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				found, err := client.Resolve(ctx, "org/data", "", split)
				if err == nil {
					_, err = client.Download(ctx, found.Files[0])
				}
				return err
			}
			if err := fetch("train", time.Minute); err != nil {
				t.Fatal(err)
			}
			if c.byPython {
				_ = os.RemoveAll(client.repoCache(Repo{dataset: true, id: "org/data"}).path(".tokentape"))
			}
			h.Intercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool {
				w.Header().Set("Retry-After", "60")
				w.WriteHeader(status)
				return true
			})
			if err := fetch("train", 5*time.Second); err != nil {
				t.Errorf("%s, %d: %v", name, status, err)
			}
			if err := fetch("test", 100*time.Millisecond); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%s, %d: a file that is not cached was not waited for: %v", name, status, err)
			}
		}
	}
}
