package datasets

import (
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestIndexLeavesRolesUnchecked(t *testing.T) {
	const rows = `[{"conversations":[{"from":"gpt","value":"a"},{"from":"narrator","value":"b"}]},
		{"conversations":[{"from":"human","value":"c"}]},
		{"id":"no conversations"},
		{"conversations":[{"from":"human","value":"d"},{"from":"gpt","value":"e"}],"image":"missing.png"}]`
	for _, text := range []string{rows, gzipped(t, rows)} {
		path, scratch := writeRows(t, text), t.TempDir()
		t.Setenv("TMPDIR", scratch)
		d := open(t, path, Options{})
		ix, err := d.Index()
		check(t, err)
		equal(t, []int{ix.Len(), ix.Turns(0), ix.Turns(1), ix.Turns(2), ix.Turns(3)}, []int{4, 2, 1, 0, 2})

		var readers sync.WaitGroup
		for range 4 {
			readers.Go(func() {
				s, _ := ix.Sample(0)
				equal(t, s.Turns, []Turn{assistant("a"), {Role: "narrator", Text: "b"}})
			})
		}
		readers.Wait()
		_, err = ix.Sample(2)
		failsWith(t, err, `rows:3: no "conversations" field`)
		if _, err := ix.Sample(3); !errors.Is(err, ErrSkipped) {
			t.Errorf("a row without its image gave %v", err)
		}

		check(t, d.Close())
		left, err := os.ReadDir(scratch)
		check(t, err)
		equal(t, len(left), 0)
	}
}

// shareGPTCopies writes 500 real records that many times over, 3.5 MB each.
func shareGPTCopies(b *testing.B, copies int) string {
	data, err := os.ReadFile(testenv.Data(b, "sharegpt/derived/sharegpt_v3_500.json"))
	check(b, err)
	records := strings.Trim(string(data), "[]\n")
	b.SetBytes(int64(copies * len(records)))
	b.ReportAllocs()
	return writeRows(b, "["+strings.Repeat(records+",", copies-1)+records+"]")
}

func BenchmarkIndexShareGPT(b *testing.B) {
	d := open(b, shareGPTCopies(b, 10), Options{})
	for b.Loop() {
		_, err := d.Index()
		check(b, err)
	}
}

func BenchmarkSamplesShareGPT(b *testing.B) {
	d := open(b, shareGPTCopies(b, 10), Options{})
	for b.Loop() {
		for _, err := range d.Samples() {
			check(b, err)
		}
	}
}
