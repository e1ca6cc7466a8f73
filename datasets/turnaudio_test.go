package datasets

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestAudioInAConversation(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte(wavOf(125)))
	says := func(content, rest string) string {
		return `{"messages":[{"role":"user","content":` + content + `},{"role":"assistant","content":"Rain fell."}]` + rest + `}`
	}
	for _, c := range []struct{ name, row, want, failure string }{
		{"a marker", says(`"<audio>What is said?"`, `,"audios":["a.wav"]`), `[500ms before Rain fell.] What is said? | Rain fell.`, ""},
		{"no marker", says(`"Who speaks?"`, `,"audio":"a.wav"`), `[500ms] Who speaks? | Rain fell.`, ""},
		{"two clips", says(`"<audio>\nTranscribe.<audio>"`, `,"audios":["a.wav","b.wav"]`), `[500ms before] [250ms] Transcribe. | Rain fell.`, ""},
		{"a translation", says(`"Transcribe and translate."`, `,"audio":"a.wav"`), `[500ms] Transcribe and translate. | Rain fell.`, ""},
		{"a spoken question", says(`"<audio>"`, `,"audio":"a.wav","transcript":"What fell?"`), `[500ms before] | Rain fell.`, ""},
		{"a stated transcript", says(`"Transcribe."`, `,"audio":"a.wav","transcript":"RAIN"`), `[500ms RAIN] Transcribe. | Rain fell.`, ""},
		{"a reply that is the transcript", says(`"Write."`, `,"audio":"a.wav","sentence":"RAIN FELL."`), `[500ms RAIN FELL.] Write. | Rain fell.`, ""},
		{"an HTML tag", says(`"What is <audio>?"`, `,"audios":[]`), `What is <audio>? | Rain fell.`, ""},
		{"input_audio", says(`[{"type":"text","text":"Who?"},{"type":"input_audio","input_audio":{"data":"`+encoded+`","format":"wav"}}]`, `,"audio":"a.wav"`), `[125ms] Who? | Rain fell.`, ""},
		{"a data URL", says(`[{"type":"audio_url","audio_url":{"url":"data:audio/wav;base64,`+encoded+`"}}]`, ``), `[125ms before url] | Rain fell.`, ""},
		{"a link", says(`[{"type":"audio_url","audio_url":{"url":"http://clips.invalid/a.wav"}}]`, ``), `[0s before url http://clips.invalid/a.wav] | Rain fell.`, ""},
		{"a path in a part", says(`[{"type":"audio","audio":"b.wav"}]`, ``), `[250ms before] | Rain fell.`, ""},
		{"later turns", `{"messages":["Hi",{"role":"user","content":[{"type":"audio"}]}],"audios":["b.wav"]}`, `Hi | [250ms before]`, ""},
		{"too few clips", says(`"<audio><audio>"`, `,"audios":["a.wav"]`), "", "no audio"},
		{"a missing file", says(`"<audio>"`, `,"audios":["c.wav"]`), "", "audio file not found"},
		{"not base64", says(`[{"type":"input_audio","input_audio":{"data":"?"}}]`, ``), "", "not base64"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path := filepath.Join(files{"rows.jsonl": c.row, "a.wav": wavOf(500), "b.wav": wavOf(250)}.write(t), "rows.jsonl")
			if c.failure != "" {
				failsWith(t, readError(t, path, Options{}), c.failure)
				return
			}
			var turns []string
			for _, turn := range all(t, open(t, path, Options{}))[0].Turns {
				var text string
				for _, clip := range turn.Clips {
					facts := fmt.Sprintln(clip.Duration, map[bool]string{true: "before"}[clip.BeforeText], map[bool]string{true: "url"}[clip.AsURL], clip.URL, clip.Transcript)
					text += "[" + strings.Join(strings.Fields(facts), " ") + "] "
				}
				turns = append(turns, strings.TrimSpace(text+turn.Text))
			}
			equal(t, strings.Join(turns, " | "), c.want)
		})
	}
}
