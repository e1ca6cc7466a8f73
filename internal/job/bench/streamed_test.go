package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestClipsOfALocalDataset(t *testing.T) {
	// Of its twelve clips, these last from 1.1 to 1.4 seconds.
	inOrder := []string{"OKAY LET'S START", "WE NEED A BUDGET", "WHAT ABOUT COLOUR", "ANY QUESTIONS"}
	o := options(Data{Dataset: Speech, Path: "../../../datasets/testdata/ami-like.parquet"}, 4)
	o.Backend, o.Endpoint, o.Data.MinSeconds, o.Data.MaxSeconds = dialect.AudioBackend, "/v1/audio/transcriptions", 1.1, 1.4
	check := func(name string, want ...string) {
		var got []string
		for _, r := range requests(t, prepare(t, nil, o)) {
			got = append(got, r.Reference)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	check("fib's flags", inOrder...)
	// CPython shuffles four items, with seed 0, to 2 0 1 3.
	o.Data.Dataset = HF
	check("vLLM's flags", inOrder[2], inOrder[0], inOrder[1], inOrder[3])
	o.Endpoint += "?api-version=1"
	check("a query", inOrder[2], inOrder[0], inOrder[1], inOrder[3])
	o.Endpoint = "/v1/audio/translations"
	check("translations", "", "", "", "")
}

func TestSeedChoosesTheRowsOfAStreamedDataset(t *testing.T) {
	rows := func(n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, "{\"prompt\": \"%d\"}\n", i)
		}
		return text.String()
	}
	o := options(Data{Dataset: HF, SkipTemplate: true, Path: write(t, "ten.jsonl", rows(10))}, 3)
	// CPython shuffles 0 to 9, with seed 0, to 7 8 1 5 and so on.
	if got := field(t, prepare(t, nil, o), "prompt"); got != "7|8|1" {
		t.Errorf("got %s", got)
	}
	o.NoShuffle = true
	if got := field(t, prepare(t, nil, o), "prompt"); got != "0|1|2" {
		t.Errorf("in order, got %s", got)
	}
	// No row past the margin is read.
	o.NoShuffle, o.Data.Path = false, write(t, "long.jsonl", rows(1003)+"{broken\n")
	prepare(t, nil, o)
}
