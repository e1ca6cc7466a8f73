package capture

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// sealedSegment returns the name and bytes of a segment with the first count
// exchanges, written in a few commits so that it has freed pages too.
func sealedSegment(t testing.TB, count int) (name string, data []byte) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	for n := 0; n < count; n += count / 4 {
		writeNumbered(t, w, n, n+count/4)
	}
	must(t, w.Close())
	path := glob(t, dir, "*.seg")[0]
	data, err := os.ReadFile(path)
	must(t, err)
	return filepath.Base(path), data
}

// readDamaged checks what holds for any bytes in place of a sealed segment: all
// that is read is right, any loss is reported, and Verify finds the change. It
// returns the number of exchanges that were read.
func readDamaged(t *testing.T, path string, original, data []byte, count int) int {
	t.Helper()
	must(t, os.WriteFile(path, data, 0o600))
	r, err := Open(path)
	if err != nil {
		if !strings.Contains(err.Error(), path) {
			t.Fatalf("the error does not name the file: %v", err)
		}
		return 0
	}
	defer r.Close()
	got := collect(t, r, allBodies)
	lost := len(got) != count
	for i, x := range got {
		want := numbered(int(x.Number))
		if want.Lost = x.Lost; x.Lost.RequestBody {
			want.Request.Body, lost = nil, true
		}
		if x.Lost.ReplyBody {
			want.Reply.Body, lost = nil, true
		}
		if wantEqual(t, x, want); i > 0 && got[i-1].Number >= x.Number {
			t.Fatalf("exchange %d follows %d", x.Number, got[i-1].Number)
		}
	}
	if damage := r.Damage(); lost && (len(damage) != 1 || damage[0].Lost == "nothing") {
		t.Fatalf("read %d of %d exchanges, and the damage is %v", len(got), count, damage)
	}
	_, _, err = r.Verify(t.Context())
	must(t, err)
	if damage := r.Damage(); (len(damage) == 0) != bytes.Equal(data, original) {
		t.Fatalf("Verify found %v", damage)
	}
	return len(got)
}

func TestFlippedBits(t *testing.T) {
	const count, flips = 20, 150
	name, original := sealedSegment(t, count)
	path := filepath.Join(t.TempDir(), name)
	random := rand.New(rand.NewPCG(5, 6))
	read := 0
	for i := range flips {
		at := random.IntN(len(original))
		if i%2 == 0 { // a page's header and elements, which bbolt does not check
			at = at/1024*1024 + at%80
		}
		data := bytes.Clone(original)
		data[at] ^= 1 << random.IntN(8)
		read += readDamaged(t, path, original, data, count)
	}
	if read < flips*count*8/10 {
		t.Errorf("one bit costs %.1f of %d exchanges on average", count-float64(read)/flips, count)
	}
}

func TestTruncated(t *testing.T) {
	const count = 400
	name, original := sealedSegment(t, count)
	path := filepath.Join(t.TempDir(), name)
	for size := 0; size < len(original); size += 1 + size/3 {
		readDamaged(t, path, original, original[:size], count)
	}
	if read := readDamaged(t, path, original, original[:len(original)*2/3], count); read < count/2 {
		t.Errorf("two thirds of the file give %d of %d exchanges", read, count)
	}
}

// bbolt's own cursor would follow such pages until memory ran out.
func TestPagesThatPointAtThemselves(t *testing.T) {
	const count = 400
	name, original := sealedSegment(t, count)
	data := bytes.Clone(original)
	for id := 2; id < len(data)/1024; id++ {
		if page := data[id*1024:]; binary.LittleEndian.Uint64(page) == uint64(id) && page[8] == 1 {
			binary.LittleEndian.PutUint64(page[24:], uint64(id))
		}
	}
	if bytes.Equal(data, original) {
		t.Fatal("the segment has no branch page")
	}
	if read := readDamaged(t, filepath.Join(t.TempDir(), name), original, data, count); read != count {
		t.Errorf("read %d of %d", read, count)
	}
}

func editBolt(t *testing.T, path string, edit func(*bbolt.Tx) error) {
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(edit))
	must(t, db.Close())
}

func TestStrangersAreNamedAndTheRestIsUsed(t *testing.T) {
	dir := t.TempDir()
	name, data := sealedSegment(t, 8)
	for name, data := range map[string][]byte{
		name: data, "._" + name: {1}, "empty.seg": nil, "noise.seg": noise(1, 50_000), "cut_000001.open": data[:1500], "void_000001.open": nil,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	editBolt(t, filepath.Join(dir, "other.seg"), func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("users"))
		return err
	})
	must(t, create(t, dir, WriterOptions{}).Close()) // it tries to seal the live ones

	r := open(t, dir)
	var got []string
	for _, d := range r.Damage() {
		got = append(got, strings.TrimPrefix(d.String(), dir+string(filepath.Separator)))
	}
	want := []string{"cut_000001.open: it is cut short", "empty.seg: it is empty; lost: all that it held", "noise.seg: it does not begin", "other.seg: it is a bbolt database, but", "void_000001.open: it is empty"}
	if !slices.EqualFunc(got, want, strings.HasPrefix) || len(collect(t, r, Query{})) != 8 {
		t.Errorf("damage: %q", got)
	}
}

func TestNewerFormatSaysToUpgrade(t *testing.T) {
	dir := t.TempDir()
	name, data := sealedSegment(t, 8)
	must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "newer.seg"), data, 0o600))
	editBolt(t, filepath.Join(dir, "newer.seg"), func(tx *bbolt.Tx) error {
		const key = "\x00\x00\x00\x01f"
		return tx.Bucket([]byte("tokentape")).Put([]byte(key), append(binary.LittleEndian.AppendUint32(nil, segment.Checksum([]byte(key+"\x02"))), 2))
	})
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "newer.seg: it has capture format 2") || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("got %v", err)
	}
}

// FuzzSegment overwrites a stretch of a real segment and cuts off its end.
func FuzzSegment(f *testing.F) {
	const count = 12
	name, original := sealedSegment(f, count)
	path := filepath.Join(f.TempDir(), name)
	for page := range len(original) / 1024 {
		f.Add(uint16(page*1024+8), []byte{1, 0, 255, 255}, uint16(0))
	}
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut uint16) {
		data := bytes.Clone(original)
		copy(data[int(at)%len(data):], patch)
		readDamaged(t, path, original, data[:len(data)-int(cut)%len(data)], count)
	})
}
