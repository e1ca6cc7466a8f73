package bench

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestUnusedColumnsAreNamed(t *testing.T) {
	o := options(Data{Dataset: Custom, Path: write(t, "p.jsonl", `{"prompt":"which?","choices":["a","b"]}`)}, 1)
	o.Backend = dialect.ChatBackend
	if got := strings.Join(prepare(t, nil, o).Trace.Warnings(), "\n"); strings.Count(got, `"choices" is not used`) != 1 {
		t.Errorf("got the warnings %q", got)
	}
}
