package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

func openPrefix(t *testing.T, path string) *Prefix {
	t.Helper()
	p, err := Open("s3://" + testenv.Bucket + "/" + path)
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// A gate stands before the store, to count downloads and to cause outages.
type gate struct {
	down                        atomic.Bool
	refused, downloads, uploads atomic.Int64
}

func newGate(t *testing.T, store string) *gate {
	target, err := url.Parse(store)
	must(t, err)
	g, relay, transport := new(gate), httputil.NewSingleHostReverseProxy(target), new(http.Transport)
	relay.Transport = transport
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case g.down.Load():
			g.refused.Add(1)
			panic(http.ErrAbortHandler)
		case r.Method == http.MethodPut:
			g.uploads.Add(1)
		case strings.HasSuffix(r.URL.Path, ".seg"):
			g.downloads.Add(1)
		}
		relay.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(transport.CloseIdleConnections)
	testenv.UseS3(t, server.URL)
	return g
}

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return epoch.Add(time.Duration(n) * time.Minute) }

// record writes one exchange for each minute, and seals a segment after each.
func record(t *testing.T, dir string, o capture.WriterOptions, minutes ...int) *capture.Writer {
	o.SealEvery = time.Nanosecond
	w, err := capture.Create(dir, capture.Run{}, o)
	must(t, err)
	for _, n := range minutes {
		w.Write(&capture.Exchange{Number: uint64(n), Start: minute(n)})
		must(t, w.Flush())
	}
	return w
}

func minutesAt(t *testing.T, p *Prefix, since, until time.Time) (minutes []uint64) {
	t.Helper()
	local, err := p.Download(t.Context(), t.TempDir(), since, until)
	must(t, err)
	r, err := capture.Open(local)
	must(t, err)
	defer r.Close()
	for x, err := range r.Exchanges(capture.Query{}) {
		must(t, err)
		minutes = append(minutes, x.Number)
	}
	if _, _, err := r.Verify(t.Context()); err != nil || len(r.Damage()) > 0 {
		t.Errorf("%v %v", err, r.Damage())
	}
	return minutes
}

func wantMinutes(t *testing.T, got []uint64, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("the store has the minutes %v, want %s", got, want)
	}
}

func await(t *testing.T, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came true")
		}
	}
}

// The server takes seconds to start, so the tests share one.
func TestSeaweed(t *testing.T) {
	store := testenv.Seaweed(t)
	for name, test := range map[string]func(*testing.T, *gate){
		"pods and windows": testPodsAndWindows, "outage": testOutage, "restart": testRestart,
		"long listing": testLongListing, "create": testCreate, "files": testFiles, "refusals": testRefusals,
	} {
		t.Run(name, func(t *testing.T) { test(t, newGate(t, store)) })
	}
}

func testPodsAndWindows(t *testing.T, g *gate) {
	for pod, minutes := range map[string][]int{"fleet/a": {0, 2, 4}, "fleet/b": {1, 3, 5}, "fleet-other": {9}} {
		dir := t.TempDir()
		shipper := Ship(dir, openPrefix(t, pod), zerolog.Nop())
		must(t, record(t, dir, capture.WriterOptions{Shipper: shipper}, minutes...).Close())
		must(t, shipper.Close(t.Context()))
	}
	fleet := openPrefix(t, "fleet")
	wantMinutes(t, minutesAt(t, fleet, time.Time{}, time.Time{}), "[0 1 2 3 4 5]")

	g.downloads.Store(0)
	wantMinutes(t, minutesAt(t, fleet, minute(2), minute(4)), "[2 3]")
	if n := g.downloads.Load(); n != 2 {
		t.Errorf("downloaded %d segments", n)
	}
	if _, err := fleet.Download(t.Context(), t.TempDir(), minute(20), minute(30)); !errors.Is(err, ErrNoneInWindow) {
		t.Errorf("an empty window gives %v", err)
	}
}

func testOutage(t *testing.T, g *gate) {
	var log strings.Builder
	dir := t.TempDir()
	g.down.Store(true)
	shipper := Ship(dir, openPrefix(t, "outage"), zerolog.New(&log))
	w := record(t, dir, capture.WriterOptions{Shipper: shipper}, 0, 1)
	await(t, func() bool { return g.refused.Load() > attempts })
	g.down.Store(false)
	await(t, func() bool { return g.uploads.Load() == 2 })
	must(t, w.Close())
	must(t, shipper.Close(t.Context()))
	wantMinutes(t, minutesAt(t, openPrefix(t, "outage"), time.Time{}, time.Time{}), "[0 1]")
	if strings.Count(log.String(), "cannot ship") != 1 || strings.Count(log.String(), "has resumed") != 1 {
		t.Errorf("logged:\n%s", &log)
	}
}

func testRestart(t *testing.T, g *gate) {
	dir := t.TempDir()
	life := func(ctx context.Context, o capture.WriterOptions, minutes ...int) (capture.Stats, error) {
		shipper := Ship(dir, openPrefix(t, "restart"), zerolog.Nop())
		o.Shipper = shipper
		w := record(t, dir, o, minutes...)
		must(t, w.Close())
		return w.Stats(), shipper.Close(ctx)
	}
	impatient, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := life(t.Context(), capture.WriterOptions{}, 0)
	must(t, err)
	g.down.Store(true)
	_, err = life(impatient, capture.WriterOptions{}, 1)
	wantError(t, err, "ship after a restart")
	g.down.Store(false)
	_, err = life(t.Context(), capture.WriterOptions{})
	must(t, err)
	wantMinutes(t, minutesAt(t, openPrefix(t, "restart"), time.Time{}, time.Time{}), "[0 1]")
	segments, _ := filepath.Glob(filepath.Join(dir, "*.seg"))
	if g.uploads.Load() != int64(len(segments)) {
		t.Errorf("%d uploads of %d segments", g.uploads.Load(), len(segments))
	}

	// With no room at all, each segment pushes out the one before it.
	g.down.Store(true)
	stats, _ := life(impatient, capture.WriterOptions{MaxSize: 1}, 2, 3)
	if stats.DeletedUnshipped != 2 || stats.Deleted != int64(len(segments))+2 {
		t.Errorf("after %d shipped segments: %+v", len(segments), stats)
	}
}

func testLongListing(t *testing.T, _ *gate) {
	const count = 1100
	p := openPrefix(t, "long")
	var group errgroup.Group
	group.SetLimit(transfers)
	for n := range count {
		group.Go(func() error { return p.Create(t.Context(), fmt.Sprint("shard-", n), fmt.Append(nil, n)) })
	}
	must(t, group.Wait())
	objects, err := p.Read(t.Context(), "shard-")
	must(t, err)
	for n := range count {
		if got := objects[fmt.Sprint("shard-", n)]; string(got) != fmt.Sprint(n) {
			t.Fatalf("object %d of %d holds %q", n, len(objects), got)
		}
	}
}

func testCreate(t *testing.T, _ *gate) {
	p := openPrefix(t, "meeting")
	var group errgroup.Group
	winners := make(chan string, 8)
	for n := range cap(winners) {
		group.Go(func() error {
			err := p.Create(t.Context(), "job/start", fmt.Append(nil, n))
			if err == nil {
				winners <- fmt.Sprint(n)
			} else if !errors.Is(err, fs.ErrExist) {
				return err
			}
			return nil
		})
	}
	must(t, group.Wait())
	must(t, p.Create(t.Context(), "other/start", nil))
	objects, err := p.Read(t.Context(), "job/")
	must(t, err)
	if len(winners) != 1 || len(objects) != 1 || string(objects["job/start"]) != <-winners {
		t.Errorf("%d more winners, and the store has %q", len(winners), objects)
	}
}

func testFiles(t *testing.T, _ *gate) {
	const name = "a b+ü%.jsonl"
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte("rows"), 0o600))
	must(t, openPrefix(t, "data/set/").Upload(t.Context(), dir))
	for path, below := range map[string]string{"data/set/" + name: "", "data": "set/" + name} {
		local, err := openPrefix(t, path).Download(t.Context(), t.TempDir(), minute(1), minute(2))
		must(t, err)
		if data, err := os.ReadFile(filepath.Join(local, below)); string(data) != "rows" || filepath.Base(local) != filepath.Base(path) {
			t.Errorf("%s became %s with %q, %v", path, local, data, err)
		}
	}
}

func testRefusals(t *testing.T, _ *gate) {
	_, err := openPrefix(t, "nothing").Download(t.Context(), t.TempDir(), time.Time{}, time.Time{})
	wantError(t, err, "s3://tapes/nothing holds nothing")

	elsewhere, err := Open("s3://no-such-bucket/x")
	must(t, err)
	defer elsewhere.Close()
	wantError(t, elsewhere.Check(t.Context()), "create the bucket")

	t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
	wantError(t, openPrefix(t, "x").Check(t.Context()), "check the keys")
}
