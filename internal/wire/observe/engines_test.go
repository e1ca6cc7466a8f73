package observe

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

// The replies are of vLLM 0.10.2, Ollama 0.24.0 and transformers 5.17.0, stored
// without transfer framing. The table has what Python's json module finds in them:
// the engine's counts for an ok reply, and the frames with text.
func TestRepliesOfMoreEngines(t *testing.T) {
	table, err := os.ReadFile("testdata/replies.tsv")
	if err != nil {
		t.Fatal(err)
	}
	rows := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
	files := 0
	for _, engine := range []string{"ollama", "transformers", "vllm"} {
		names, _ := filepath.Glob(filepath.Join("testdata", engine, "*.http"))
		files += len(names)
	}
	if files != len(rows) {
		t.Errorf("the table has %d of %d replies", len(rows), files)
	}
	for _, row := range rows {
		want := strings.Fields(row)
		raw, err := os.ReadFile(filepath.Join("testdata", want[0]+".http"))
		if err != nil {
			t.Fatal(err)
		}
		header, body, _ := strings.Cut(string(raw), "\r\n\r\n")
		status, _ := strconv.Atoi(strings.Fields(header)[1])
		x := script{request: Request{Target: want[1]}, status: status, header: header, reads: paced(body)}.run(t)
		counted := func(c capture.Count) string {
			if c.Source != capture.FromEngine || x.Outcome != capture.OK {
				return "-"
			}
			return strconv.Itoa(c.Tokens)
		}
		got := []string{string(x.Outcome), counted(x.Usage.Input), counted(x.Usage.Output), strconv.Itoa(len(x.Reply.Events))}
		if !slices.Equal(got, want[2:]) || x.Reply.Unread > 0 || x.Outcome != capture.OK && x.ErrorMessage == "" {
			t.Errorf("%s: got %v with %d unread frames and the message %q, want %v", want[0], got, x.Reply.Unread, x.ErrorMessage, want[2:])
		}
	}
}
