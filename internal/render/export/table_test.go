package export

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var tables = map[string]func(io.Writer, []query.Field, query.Exchanges) (int, error){"csv": CSV, "parquet": Parquet}

func table(t testing.TB, format string, exchanges query.Exchanges) []byte {
	t.Helper()
	var out bytes.Buffer
	columns, err := Columns(exchanges)
	if err == nil {
		_, err = tables[format](&out, columns, exchanges)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// duckDB exports the exchanges, and returns what DuckDB prints for SQL on them as the view t.
func duckDB(t *testing.T, format string, exchanges query.Exchanges, sql string) string {
	t.Helper()
	program, dir := testenv.Program(t, "duckdb"), t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "t."+format), table(t, format, exchanges), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, "-bail", "-list", "-noheader", "-nullvalue", "NULL",
		"-c", "SET autoinstall_known_extensions = false; CREATE VIEW t AS FROM 't."+format+"'; "+sql)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TZ=UTC"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", format, err, out)
	}
	return strings.TrimSpace(string(out))
}

func TestDuckDBReadsTheValuesAndTypes(t *testing.T) {
	first := streamed()
	first.KernelTimes, first.Usage.Cached, first.Reply.ReasoningTokens = true, engine(0), 1
	first.Speech = &capture.Speech{Output: 1500 * time.Millisecond, FirstSound: 30 * time.Millisecond, Underrun: 4 * time.Millisecond, Edits: 2, Words: 8}
	failed := &capture.Exchange{
		Run: "r", Number: 4, Due: epoch, Start: epoch.Add(1500 * time.Microsecond).In(time.FixedZone("", 3600)),
		Outcome: capture.Unreachable, Model: "é,\"b\"\xff", Labels: []capture.Label{{Name: "Model", Value: "large"}, {Name: "area", Value: "=1+1"}},
	}
	const want = `id VARCHAR, run VARCHAR, number BIGINT, session VARCHAR, due TIMESTAMP WITH TIME ZONE, start TIMESTAMP WITH TIME ZONE, ` +
		`dialect VARCHAR, model VARCHAR, path VARCHAR, upstream VARCHAR, outcome VARCHAR, status BIGINT, finish_reason VARCHAR, ` +
		`input_tokens BIGINT, output_tokens BIGINT, cached_tokens BIGINT, reasoning_tokens BIGINT, ttft_ms DOUBLE, tpot_ms DOUBLE, e2el_ms DOUBLE, lag_ms DOUBLE, ` +
		`ttfs_ms DOUBLE, underrun_ms DOUBLE, generated_seconds DOUBLE, wer DOUBLE, word_edits BIGINT, reference_words BIGINT, ` +
		`kernel_times BOOLEAN, held_back BOOLEAN, labels.Model VARCHAR, area VARCHAR, tenant VARCHAR
r/3|r|3|s|2026-03-01 12:00:00+00|2026-03-01 12:00:00.002+00|chat|m|/v1/chat/completions|a:1|ok|200|stop|7|3|0|1|200.0|20.0|240.0|2.0|30.0|4.0|1.5|0.25|2|8|true|false|NULL|NULL|acme
r/4|r|4|NULL|2026-03-01 12:00:00+00|2026-03-01 12:00:00.0015+00|NULL|é,"b"�|NULL|NULL|unreachable|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|false|false|large|%s|NULL`
	for format, formula := range map[string]string{"csv": "'=1+1", "parquet": "=1+1"} {
		got := duckDB(t, format, sequence(first, failed), "SELECT string_agg(column_name || ' ' || column_type, ', ') FROM (DESCRIBE t); FROM t")
		if diff := cmp.Diff(fmt.Sprintf(want, formula), got); diff != "" {
			t.Errorf("%s: %s", format, diff)
		}
	}
}

// counted yields n exchanges whose prompts have 0, 1, 2... tokens. Only the last has a label.
func counted(n int) query.Exchanges {
	return func(yield func(*capture.Exchange, error) bool) {
		x := streamed()
		labels := x.Labels
		for i := range n {
			x.Number, x.Usage.Input, x.Labels = uint64(i), engine(i), nil
			if i == n-1 {
				x.Labels = labels
			}
			if !yield(x, nil) {
				return
			}
		}
	}
}

func TestDuckDBReadsTablesOfAnyLength(t *testing.T) {
	const n = rowGroupRows + 10
	for format := range tables {
		got := duckDB(t, format, counted(n), "SELECT count(DISTINCT id), sum(input_tokens), count(tenant) FROM t WHERE id = 'r/' || input_tokens")
		if want := fmt.Sprintf("%d|%d|1", n, int64(n)*(n-1)/2); got != want {
			t.Errorf("%s: got %s, want %s", format, got, want)
		}
		if got := duckDB(t, format, counted(0), "SELECT count(ttft_ms) FROM t"); got != "0" {
			t.Errorf("%s: an empty table has %s rows", format, got)
		}
	}
}

func TestDuckDBReadsAnAbsurdCount(t *testing.T) {
	x := streamed()
	x.Usage.Input = engine(math.MaxInt)
	if got := duckDB(t, "parquet", sequence(x), "SELECT input_tokens > 0 FROM t"); got != "true" {
		t.Error("the count overflowed")
	}
}

func TestRowsLeaveBeforeTheLastIsRead(t *testing.T) {
	broken := errors.New("broken")
	for format, write := range tables {
		var out bytes.Buffer
		early := 0
		_, err := write(&out, query.Fields(), func(yield func(*capture.Exchange, error) bool) {
			counted(rowGroupRows + 1)(yield)
			early = out.Len()
			yield(nil, broken)
		})
		if !errors.Is(err, broken) || early == 0 {
			t.Errorf("%s: %v, after %d bytes", format, err, early)
		}
		if format == "csv" && !bytes.HasSuffix(out.Bytes(), []byte("false,false\n")) || bytes.HasSuffix(out.Bytes(), []byte("PAR1")) {
			t.Errorf("%s: an error leaves whole rows of CSV, and no footer of Parquet", format)
		}
	}
}

func TestAFailedWriteIsAnError(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	for format, write := range tables {
		if _, err := write(w, query.Fields(), counted(1)); !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestTooManyLabelsAreRefused(t *testing.T) {
	x := streamed()
	for i := range maxLabelColumns {
		x.Labels = append(x.Labels, capture.Label{Name: strconv.Itoa(i), Value: "v"})
	}
	if _, err := Columns(sequence(x)); err == nil || !strings.Contains(err.Error(), "--format jsonl") {
		t.Error(err)
	}
}

func TestSpreadsheetText(t *testing.T) {
	for text, want := range map[string]string{
		"gpt-4 a=b;c@d": "gpt-4 a=b;c@d", "=1+1": "'=1+1", "-1": "'-1", "+a": "'+a", "@a": "'@a", "＝1": "'＝1",
		" =1": " '=1", "a;=1": "a;'=1", "a\n\"=1": "a\n\"'=1", "\r=1": "�=1", "\x1b[2J": "�[2J",
	} {
		if got := spreadsheetText(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func FuzzNoCellIsAFormula(f *testing.F) {
	for _, text := range []string{"=1+1", "a;=1;", "a\t@b", "\",=1", "a\r\n-1", "\xff+1", "a;\"=1\""} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		x := streamed()
		x.Model, x.Session, x.Reply.FinishReason, x.Labels = text, text, text, []capture.Label{{Name: text, Value: text}}
		out := table(t, "csv", sequence(x))
		for _, comma := range ",;\t" {
			r := csv.NewReader(bytes.NewReader(out))
			if r.Comma = comma; comma != ',' {
				r.LazyQuotes, r.FieldsPerRecord = true, -1
			}
			rows, err := r.ReadAll()
			if err != nil || comma == ',' && len(rows) != 2 || !utf8.Valid(out) {
				t.Fatalf("%d rows and %v in %q", len(rows), err, out)
			}
			for _, row := range rows {
				for _, cell := range row {
					if strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
						t.Errorf("split at %q, a cell is %q", comma, cell)
					}
				}
			}
		}
	})
}

func BenchmarkTables(b *testing.B) {
	for format, write := range tables {
		b.Run(format, func(b *testing.B) {
			if _, err := write(io.Discard, query.Fields(), counted(b.N)); err != nil {
				b.Fatal(err)
			}
		})
	}
}
