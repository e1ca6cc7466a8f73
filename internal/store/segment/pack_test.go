package segment

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// letters returns random bytes of which there are so many different ones.
func letters(random *rand.Rand, size, different int) []byte {
	b := make([]byte, size)
	for i := range b {
		b[i] = byte(random.IntN(different))
	}
	return b
}

func TestHuffmanFramesAreZstd(t *testing.T) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	h := huffmanEncoder{windowSize: Requests.frameSize()}
	for range 40 {
		var frame bytes.Buffer
		var want []byte
		h.Reset(&frame)
		for range random.IntN(6) {
			p := letters(random, random.IntN(1<<random.IntN(18)), 1<<random.IntN(9))
			want = append(want, p...)
			_, err := h.Write(p)
			if must(t, err); random.IntN(2) == 0 {
				must(t, h.Flush())
			}
		}
		must(t, h.Close())
		if got, err := decoder.DecodeAll(frame.Bytes(), nil); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes came back as %d: %v", len(want), len(got), err)
		}
	}
}

func TestAFloodIsPackedHastilyAndReadsBack(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		packer := NewPacker()
		a, err := Create(dir, Stem("run", 1), packer)
		must(t, err)
		audio := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(audio)
		packer.requests.quick.paidUntil = time.Now().Add(burst - time.Second/4)
		body := base64.StdEncoding.AppendEncode(nil, audio)
		ranges := a.AddRequest(nil, body)
		if must(t, a.Commit()); packer.requests.effort != packer.requests.huffmanOnly || a.Size() > int64(len(audio))*105/100 {
			t.Errorf("packed by %T into %d bytes", packer.requests.effort.encoder, a.Size())
		}
		if time.Sleep(burst); packer.requests.nextEffort() != packer.requests.quick {
			t.Error("it stays Huffman-only after the flood")
		}
		name, err := a.Seal()
		must(t, err)
		f, err := Open(filepath.Join(dir, name))
		must(t, err)
		defer f.Close()
		for _, places := range []int{1, 10} {
			u := NewUnpacker()
			u.Share(1<<20, places)
			var got []byte
			for _, r := range ranges {
				got, err = u.Append(got, f, Requests, r)
				must(t, err)
			}
			if !bytes.Equal(got, body) || u.size > 1<<20 {
				t.Errorf("the body came back changed, or %d bytes were kept", u.size)
			}
		}
	})
}

func TestSealingAsOnWindows(t *testing.T) {
	defer func(was bool) { windows = was }(windows)
	windows = true
	dir := t.TempDir()
	a, err := Create(dir, Stem("run", 1), NewPacker())
	must(t, err)
	for n := range byte(60) {
		a.AddRun(bytes.Repeat([]byte{n}, 600))
		must(t, a.Commit())
	}
	reader, err := Open(a.path())
	must(t, err)
	defer reader.Close()
	name, err := a.Seal()
	must(t, err)
	link := filepath.Join(t.TempDir(), name)
	if os.Symlink(filepath.Join(dir, name), link) != nil {
		link = filepath.Join(dir, name) // Windows grants links to few
	}
	sealed, err := Open(link)
	must(t, err)
	defer sealed.Close()
	if reader.runs[59].offset == sealed.runs[59].offset {
		t.Error("the fragmented segment was not copied")
	}
	for _, f := range []*File{reader, sealed} {
		if runs, err := f.Runs(); err != nil || len(runs) != 60 || f.Check() != nil {
			t.Errorf("%s has %d records: %v, %v", f.name, len(runs), err, f.Check())
		}
	}
}

func TestConversationsArePackedThoroughlyAtAnyPace(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		packer, random := NewPacker(), rand.New(rand.NewPCG(5, 6))
		a, err := Create(dir, Stem("run", 1), packer)
		must(t, err)
		defer a.Abandon()
		for packer.requests.size < 2*thoroughRate*int64(burst/time.Second) {
			history := letters(random, 20_000, 26)
			for turn := range 10 {
				if a.AddRequest(nil, history[:2000*(turn+1)]); packer.requests.effort != packer.requests.thorough {
					t.Fatalf("Huffman-only after %d bytes", packer.requests.size)
				}
			}
		}
	})
}

func TestPieceTableKeepsWhatIsInUse(t *testing.T) {
	table := newPieceTable()
	prompt, other := table.cut([]byte("the system prompt"), 0, 1)[0], make([]byte, 4)
	table.place(prompt, 0)
	for n := range int64(8 * pieceRows) {
		le.PutUint32(other, uint32(n))
		if table.place(table.cut(other, 0, 1)[0], n+1) != n+1 || table.place(prompt, -1&offsetMask) != 0 {
			t.Fatalf("wrong after %d pieces", n)
		}
	}
}

func TestPieceTableGrowsForLongBodies(t *testing.T) {
	table, text := newPieceTable(), make([]byte, 4)
	place := func(n, next int64) int64 {
		le.PutUint32(text, uint32(n))
		return table.place(table.cut(text, 0, 1)[0], next)
	}
	const pieces = 4 * pieceRows
	for n := range int64(pieces) {
		place(n, n)
		table.noteLong(600)
	}
	forgotten := 0
	for n := range int64(pieces) {
		if place(n, pieces) != n {
			forgotten++
		}
	}
	if table.reset(); forgotten > pieces/50 || len(table.rows) != pieceRows {
		t.Errorf("%d of %d pieces were forgotten, and a reset leaves %d rows", forgotten, pieces, len(table.rows))
	}
}

func TestSmallBodiesOfAFloodReadBackAndAreSharedOnceQuoted(t *testing.T) {
	packer, random := NewPacker(), rand.New(rand.NewPCG(7, 8))
	a, err := Create(t.TempDir(), Stem("run", 1), packer)
	must(t, err)
	defer a.Abandon()
	packer.requests.thorough.paidUntil = time.Now().Add(time.Hour)
	var bodies [][]byte
	var stored [][]Range
	for range 200 {
		body := letters(random, random.IntN(smallBody), 26)
		var before int64
		for range 3 {
			before = packer.requests.size
			bodies, stored = append(bodies, body), append(stored, a.AddRequest(nil, body))
		}
		if packer.requests.size != before {
			t.Fatalf("a body of %d bytes was stored a third time", len(body))
		}
	}
	must(t, a.Commit())
	f, err := Open(a.path())
	must(t, err)
	defer f.Close()
	u := NewUnpacker()
	for i, want := range bodies {
		var got []byte
		for _, r := range stored[i] {
			got, err = u.Append(got, f, Requests, r)
			must(t, err)
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("body %d came back changed", i)
		}
	}
}

func TestCutsFollowTheContent(t *testing.T) {
	ends := func(body []byte) (fromEnd []int) {
		for at := 0; at < len(body); {
			at += pieceSize(body, at)
			fromEnd = append(fromEnd, len(body)-at)
		}
		return fromEnd
	}
	text := letters(rand.New(rand.NewPCG(3, 4)), 20_000, 26)
	plain, shifted := ends(text), ends(append([]byte("a field before"), text...))
	if len(plain) < 110 || !slices.Equal(plain[len(plain)-100:], shifted[len(shifted)-100:]) {
		t.Errorf("cut at %v, and shifted at %v", plain, shifted)
	}
}
