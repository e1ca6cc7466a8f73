package filter

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/store/s3"
)

func ship(t *testing.T, dir, location string) {
	t.Helper()
	prefix, err := s3.Open(location)
	must(t, err)
	must(t, s3.Ship(dir, prefix, zerolog.Nop()).Close(context.Background()))
}

func TestObjectStorage(t *testing.T) {
	store, err := url.Parse(testenv.Seaweed(t))
	must(t, err)
	// The store refuses every change after so many.
	var changesLeft atomic.Int64
	const plenty = 1 << 30
	changesLeft.Store(plenty)
	relay := httputil.NewSingleHostReverseProxy(store)
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if (r.Method == http.MethodPut || r.Method == http.MethodDelete) && changesLeft.Add(-1) < 0 {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		relay.ServeHTTP(w, r)
	}))
	defer gate.Close()
	testenv.UseS3(t, gate.URL)
	client, err := minio.New(store.Host, &minio.Options{Creds: credentials.NewEnvAWS(), Region: "us-east-1"})
	must(t, err)
	const bucket = "s3://" + testenv.Bucket + "/"

	// everyVersion downloads all that the bucket holds below a prefix.
	everyVersion := func(t *testing.T, prefix string) string {
		dir, n := t.TempDir(), 0
		for info := range client.ListObjectsIter(t.Context(), testenv.Bucket, minio.ListObjectsOptions{Prefix: prefix + "/", Recursive: true, WithVersions: true}) {
			if must(t, info.Err); !info.IsDeleteMarker && !strings.HasSuffix(info.Key, "/") {
				n++
				must(t, client.FGetObject(t.Context(), testenv.Bucket, info.Key, filepath.Join(dir, strconv.Itoa(n)), minio.GetObjectOptions{VersionID: info.VersionID}))
			}
		}
		if len(filesWith(t, dir, "globex")) == 0 {
			t.Fatal("the search finds nothing")
		}
		return dir
	}

	t.Run("a shipped folder, then its prefix", func(t *testing.T) {
		dir := t.TempDir()
		record(t, dir, 2)
		ship(t, dir, bucket+"pods/a")
		plan, err := NewPlan(t.Context(), dir, where(t, "tenant!=acme"))
		must(t, err)
		defer plan.Close()
		if _, err = plan.Apply(t.Context()); err != nil || !plan.Shipped {
			t.Fatalf("shipped: %v; error: %v", plan.Shipped, err)
		}
		changesLeft.Store(0) // a rewritten segment is not uploaded again
		ship(t, dir, bucket+"pods/a")
		changesLeft.Store(plenty)

		_, err = Copy(t.Context(), []string{bucket + "pods"}, bucket+"copy", where(t, "tenant!=acme"))
		must(t, err)
		wantRemains(t, apply(t, bucket+"pods", where(t, "tenant!=acme")))
		wantHeld(t, bucket+"pods/a", numbers(12, notAcme))
		wantHeld(t, bucket+"copy", numbers(12, notAcme))
		wantGone(t, everyVersion(t, "pods"), secret)
		wantGone(t, everyVersion(t, "copy"), secret)
	})

	t.Run("a segment that is shipped meanwhile", func(t *testing.T) {
		dir, late := t.TempDir(), t.TempDir()
		record(t, dir, 2)
		first := names(t, dir)[0]
		must(t, os.Rename(filepath.Join(dir, first), filepath.Join(late, first)))
		ship(t, dir, bucket+"late")
		plan, err := NewPlan(t.Context(), bucket+"late", where(t, "tenant!=acme"))
		must(t, err)
		defer plan.Close()
		ship(t, late, bucket+"late")
		done, err := plan.Apply(t.Context())
		must(t, err)
		wantRemains(t, done, bucket+"late/"+first+" came meanwhile")
	})

	must(t, client.EnableVersioning(t.Context(), testenv.Bucket))
	dir := t.TempDir()
	record(t, dir, 2)
	uploadTwice := func(t *testing.T, name string) {
		prefix, err := s3.Open(bucket + name)
		must(t, err)
		defer prefix.Close()
		must(t, prefix.Upload(t.Context(), dir))
		must(t, prefix.Upload(t.Context(), dir))
	}

	t.Run("versions, cut short at each request", func(t *testing.T) {
		// Each of two segments takes an upload and two deletions.
		for changes := range int64(6) {
			name := "versions" + strconv.FormatInt(changes, 10)
			uploadTwice(t, name)
			plan, err := NewPlan(t.Context(), bucket+name, where(t, "tenant!=acme"))
			must(t, err)
			changesLeft.Store(changes)
			_, err = plan.Apply(t.Context())
			changesLeft.Store(plenty)
			plan.Close()
			kept := slices.DeleteFunc(held(t, bucket+name), func(n int) bool { return !notAcme(n) })
			if err == nil || !slices.Equal(kept, numbers(12, notAcme)) {
				t.Fatalf("after %d changes: error %v, and the store holds %v", changes, err, kept)
			}
			wantRemains(t, apply(t, bucket+name, where(t, "tenant!=acme")))
			wantHeld(t, bucket+name, numbers(12, notAcme))
			wantGone(t, everyVersion(t, name), secret)
		}
	})

	t.Run("versions behind a delete marker", func(t *testing.T) {
		uploadTwice(t, "expired")
		must(t, client.RemoveObject(t.Context(), testenv.Bucket, "expired/"+names(t, dir)[0], minio.RemoveObjectOptions{}))
		wantRemains(t, apply(t, bucket+"expired", where(t, "tenant!=acme")), "old versions of 1 deleted segment,")
	})
}
