package bench

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestAudioInAConversation(t *testing.T) {
	// Half a second at 1 kHz.
	wav := "RIFF\x18\x02\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\xe8\x03\x00\x00\xe8\x03\x00\x00\x01\x00\x08\x00data\xf4\x01\x00\x00" + strings.Repeat("\x80", 500)
	encoded := base64.StdEncoding.EncodeToString([]byte(wav))
	clip := `"data:audio/wav;base64,` + encoded + `"`
	const reply = `{"role":"assistant","content":"Rain fell."}`
	path := write(t, "rows.jsonl", `{"messages":[{"role":"system","content":"Listen."},{"role":"user","content":"<audio>Transcribe."},`+reply+`],"audios":[`+clip+`]}
		{"messages":[{"role":"user","content":[{"type":"text","text":"Who?"},{"type":"audio_url","audio_url":{"url":`+clip+`}}]},`+reply+`]}
		{"messages":[{"role":"user","content":[{"type":"audio_url","audio_url":{"url":"http://clips.invalid/a"}}]},`+reply+`]}`)
	want := []struct {
		messages, reference string
		audio               time.Duration
	}{
		{`[{"role":"system","content":"Listen."},{"role":"user","content":[{"type":"input_audio","input_audio":{"data":"` + encoded + `","format":"wav"}},{"type":"text","text":"Transcribe."}]}]`, "Rain fell.", time.Second / 2},
		{`[{"role":"user","content":[{"type":"text","text":"Who?"},{"type":"audio_url","audio_url":{"url":` + clip + `}}]}]`, "", time.Second / 2},
		{`[{"role":"user","content":[{"type":"audio_url","audio_url":{"url":"http://clips.invalid/a"}}]}]`, "", 0},
	}
	for _, dataset := range []Dataset{ShareGPT, Custom, CustomMM, HF, Speech} {
		o := options(Data{Dataset: dataset, Path: path}, 3)
		o.NoShuffle = true
		if _, err := newBenchmark(t.Context(), nil, o); err == nil {
			t.Errorf("%s: completions took the audio", dataset)
		}
		o.Backend, o.Endpoint = dialect.ChatBackend, "/v1/chat/completions"
		for i, r := range requests(t, prepare(t, nil, o)) {
			messages, limit := r.body.Get("messages").Raw, r.body.Get("max_completion_tokens").Int()
			if w := want[i]; messages != w.messages || r.Reference != w.reference || r.Audio != w.audio || (limit == 1024) != (w.reference != "") {
				t.Errorf("%s, row %d: got %s, reference %q, %v, cap %d", dataset, i, messages, r.Reference, r.Audio, limit)
			}
		}
	}
}
