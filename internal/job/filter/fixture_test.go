package filter

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.etcd.io/bbolt"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/job"
)

var epoch = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// secret is in every part of acme's exchanges that holds text, and nowhere else.
const secret = "acme"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// exchange returns the same one for the same n. Each tenant has one conversation, which
// resends its history, and all share a system prompt that acme is the first to send.
// Every third exchange has no label.
func exchange(n int) *capture.Exchange {
	tenant := []string{secret, "globex", "nobody"}[n%3]
	words := func(seed, count int) (text string) {
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		for range count {
			text += fmt.Sprintf("%x ", random.Uint32())
		}
		return text
	}
	body := fmt.Appendf(nil, `{"model":"m","messages":[{"role":"system","content":%q}`, words(-1, 200))
	for turn := n % 3; turn < n; turn += 3 {
		body = fmt.Appendf(body, `,{"role":"user","content":"%s asks %s"},{"role":"assistant","content":"answer %d for %[1]s"}`, tenant, words(turn, 20), turn)
	}
	x := &capture.Exchange{
		Run: "run", Number: uint64(n), Start: epoch.Add(time.Duration(n) * time.Second), Dialect: "chat", Model: "m", Outcome: capture.OK,
		IDs:   capture.IDs{Request: fmt.Sprint(tenant, "-", n)},
		Usage: capture.Usage{Output: capture.Count{Tokens: 4, Source: capture.FromEngine}},
		Request: capture.Request{
			Method: "POST", Target: "/" + tenant + "/v1/chat/completions", Header: []capture.Header{{Name: "X-Team", Value: tenant}},
			Body: fmt.Appendf(body, `,{"role":"user","content":"%s asks %s"}]}`, tenant, words(n, 20)),
		},
		Reply: capture.Reply{
			Status: 200, End: time.Millisecond, Header: []capture.Header{{Name: "Content-Type", Value: "application/json"}},
			Body: fmt.Appendf(nil, `{"choices":[{"message":{"role":"assistant","content":"answer %d for %s"},"finish_reason":"stop"}]}`, n, tenant),
		},
	}
	if n%2 == 1 { // such a reply is stored among the replies, and the others among the requests
		x.Usage.Output, x.ErrorMessage = capture.Count{}, "about "+tenant
	}
	if tenant != "nobody" {
		x.Labels = []capture.Label{{Name: "tenant", Value: tenant}}
	}
	return x
}

// numbers lists those below end for which keep holds.
func numbers(end int, keep func(n int) bool) (list []int) {
	for n := range end {
		if keep(n) {
			list = append(list, n)
		}
	}
	return list
}

func all(int) bool       { return true }
func notAcme(n int) bool { return n%3 != 0 }

const perSegment = 6

// record writes a run that has ended, with so many segments of exchanges.
func record(t testing.TB, dir string, segments int) {
	t.Helper()
	w, err := capture.Create(dir, capture.Run{ID: "run", Kind: capture.ProxyRun, Settings: map[string]string{"record": "full"}}, capture.WriterOptions{SealEvery: time.Nanosecond})
	must(t, err)
	for n := range segments * perSegment {
		if w.Write(exchange(n)); (n+1)%perSegment == 0 {
			must(t, w.Flush())
		}
	}
	w.Update(func(r *capture.Run) { r.Dropped, r.Engine = 7, []capture.EngineSample{{At: epoch, Waiting: new(3.0)}} })
	must(t, w.Close())
}

func where(t testing.TB, conditions ...string) (o Options) {
	t.Helper()
	var err error
	o.Where, err = query.Parse(conditions)
	must(t, err)
	return o
}

func apply(t *testing.T, location string, o Options) *Applied {
	t.Helper()
	plan, err := NewPlan(t.Context(), location, o)
	must(t, err)
	defer plan.Close()
	done, err := plan.Apply(t.Context())
	must(t, err)
	return done
}

// read returns the exchanges and runs of a capture, which must be intact.
func read(t *testing.T, location string) (exchanges []*capture.Exchange, runs []capture.Run) {
	t.Helper()
	c, err := job.Open(t.Context(), []string{location}, capture.Query{RequestBodies: true, ReplyBodies: true})
	must(t, err)
	defer c.Close()
	for x, err := range c.Selected(t.Context()) {
		must(t, err)
		exchanges = append(exchanges, x)
	}
	_, _, err = c.Verify(t.Context())
	if must(t, err); len(c.Damage()) > 0 {
		t.Fatalf("damage: %v", c.Damage())
	}
	return exchanges, c.Runs()
}

// held returns the numbers of a capture's exchanges, each of which must be as it was written.
func held(t *testing.T, location string) (list []int) {
	t.Helper()
	exchanges, _ := read(t, location)
	for _, x := range exchanges {
		if want := exchange(int(x.Number)); !reflect.DeepEqual(x, want) {
			t.Fatalf("exchange %d has changed:\n%+v\nwant\n%+v", x.Number, x, want)
		}
		list = append(list, int(x.Number))
	}
	return list
}

func wantHeld(t *testing.T, location string, want []int) {
	t.Helper()
	if got := held(t, location); !slices.Equal(got, want) {
		t.Fatalf("%s holds %v, want %v", location, got, want)
	}
}

// filesWith returns the files under dir, hidden or not, that hold text as it is or packed.
// It goes by the layout in package segment's comment, and shares no code with the reader.
func filesWith(t *testing.T, dir, text string) (found []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		raw, err := os.ReadFile(path)
		if len(raw) > 0 && (bytes.Contains(raw, []byte(text)) || bytes.Contains(unpacked(t, path), []byte(text))) {
			found = append(found, path)
		}
		return err
	}))
	return found
}

func unpacked(t *testing.T, path string) (data []byte) {
	t.Helper()
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	must(t, err)
	defer db.Close()
	frames := map[string][]byte{}
	must(t, db.View(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte("tokentape")).ForEach(func(key, value []byte) error {
			if len(key) > 5 {
				frame, _ := binary.Uvarint(key[5:])
				name := fmt.Sprint(key[4], frame)
				frames[name] = append(frames[name], value[4:]...)
			}
			return nil
		})
	}))
	for _, frame := range frames {
		decoder, err := zstd.NewReader(bytes.NewReader(frame), zstd.WithDecoderConcurrency(1))
		must(t, err)
		plain, _ := io.ReadAll(decoder) // a stream's last frame has no end
		decoder.Close()
		data = append(data, plain...)
	}
	return data
}

func wantGone(t *testing.T, dir, text string) {
	t.Helper()
	if found := filesWith(t, dir, text); len(found) > 0 {
		t.Fatalf("%q is still in %v", text, found)
	}
}

func names(t testing.TB, dir string) (list []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		list = append(list, e.Name())
	}
	return list
}

func copyFile(t *testing.T, from, to string) {
	t.Helper()
	data, err := os.ReadFile(from)
	must(t, err)
	must(t, os.MkdirAll(filepath.Dir(to), 0o700))
	must(t, os.WriteFile(to, data, 0o600))
}
