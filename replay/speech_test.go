package replay

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/replay/trace"
)

func TestTheRecordedTranscriptIsTheReference(t *testing.T) {
	hearing := func(text string) string {
		return script(t, func(w http.ResponseWriter, _ arrived) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"text":%q}`, text)
		}).URL
	}
	clip := func(id, target string) trace.Request {
		return trace.Request{
			ID: id, Target: target, Reference: "one two three four", Header: []capture.Header{{Name: "Content-Type", Value: "multipart/form-data; boundary=b"}},
			Body: fixed("--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\naudio\r\n--b--\r\n"),
		}
	}
	recording := t.TempDir()
	first := Options{BaseURL: hearing("one two tree four five"), Out: recording, MaxConcurrency: 1}
	if _, err := Run(t.Context(), traceOf(t, clip("a", "/v1/audio/transcriptions"), clip("b", "/v1/audio/translations")), first); err != nil {
		t.Fatal(err)
	}
	if x := readBack(t, recording).exchanges[0]; x.Speech.Edits != 2 || x.Origin.RecordedReference {
		t.Errorf("against the true transcript: %+v, %+v", x.Speech, x.Origin)
	}

	open := func(source string, o trace.Options) *trace.Trace {
		tr, err := trace.Open(t.Context(), []string{source}, o)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { tr.Close() })
		return tr
	}
	var file bytes.Buffer
	if err := open(recording, trace.Options{}).Write(t.Context(), &file); err != nil {
		t.Fatal(err)
	}
	for name, tr := range map[string]*trace.Trace{
		"a capture": open(recording, trace.Options{}), "its trace file": open("-", trace.Options{Stdin: &file}),
	} {
		p, err := playUntil(t.Context(), t, Options{BaseURL: hearing("one tree"), MaxConcurrency: 1}, tr)
		if err != nil {
			t.Fatal(err)
		}
		tally := measure.NewTally(p.runs, measure.Options{})
		for _, x := range p.exchanges {
			tally.Add(x)
		}
		s := tally.Summary()
		if s.Speech.Edits != 3 || s.Speech.Words != 5 || !strings.Contains(strings.Join(s.Warnings, " "), "1 of 1 clip is against the recorded transcript") {
			t.Errorf("%s: %+v, with the warnings %q", name, s.Speech, s.Warnings)
		}
	}
}
