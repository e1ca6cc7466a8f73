package dialect

import (
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Transcription is OpenAI's transcriptions and translations, and whisper.cpp's
// /inference. Its requests are multipart forms.
var Transcription = &Dialect{
	name: "transcription",
	paths: []string{
		"/v1/audio/transcriptions", "/audio/transcriptions", "/v1/audio/translations", "/audio/translations", "/inference",
	},
	genericPath: true,
	frame:       readTranscriptFrame,
	whole:       readTranscript,
	text:        func(d *Decoder, body string) { d.emit(0, answerText, transcriptOf(body)) },
	grammar: grammar{
		write: func(o *object, r Request) {
			if len(r.Turns) > 0 && r.Turns[0].Text() != "" {
				o.set("prompt", quote(r.Turns[0].Text()))
			}
		},
		benchFields: transcriptionFields,
	},
}

func transcriptionFields(o *object, r Request, vllm bool) {
	if o.setCap("max_completion_tokens", r).set("stream", "true"); vllm {
		const pythonTrue = `"True"`
		o.set("stream", pythonTrue).set("language", `"en"`)
		o.set("stream_include_usage", pythonTrue).set("stream_continuous_usage_stats", pythonTrue)
	}
}

// readUpload reads a transcription request.
func readUpload(contentType string, body []byte) (Request, error) {
	f, err := readForm(contentType, body)
	if err != nil {
		return Request{}, err
	}
	var t Turn
	if file, ok := f.field("file"); ok {
		t.Parts = append(t.Parts, Part{Kind: Audio, Name: file.file, Upload: f.value("file")})
	}
	if prompt := f.value("prompt"); len(prompt) > 0 {
		t.Parts = append(t.Parts, Part{Kind: Text, Text: string(prompt)})
	}
	return Request{
		Model:   string(f.value("model")),
		Stream:  f.isTrue("stream"),
		Cap:     countOf(gjson.ParseBytes(f.value("max_completion_tokens"))).Tokens,
		Choices: 1,
		Turns:   []Turn{t},
	}, nil
}

func readTranscriptFrame(d *Decoder, v gjson.Result) {
	switch v.Get("type").Str {
	case "transcript.text.delta":
		d.emit(0, answerText, v.Get("delta").Str)
		d.blank(0, BlankToken)
	case "transcript.text.segment":
		d.emit(0, answerText, v.Get("text").Str+" ")
	case "transcript.text.done":
		if d.reply.TextSize == 0 {
			d.emit(0, answerText, v.Get("text").Str)
		}
		d.close("")
		d.readUsage(v.Get("usage"), allChoices)
	default:
		if text := v.Get("text"); text.Type == gjson.String && !d.failed(v) {
			d.emitPiece(text.Str)
			d.readUsage(v.Get("usage"), allChoices)
		} else {
			readChoices(d, v) // vLLM and SGLang stream transcripts as they do chat
		}
	}
}

// joints says how the pieces of a transcript that streams as plain text, or as
// {"text": ...}, are to be joined. Tokens bring their own spaces, and segments may not.
type joints struct{ marked, spaced bool }

// joint marks the end of each piece until that is known.
const joint = "\x00"

func (d *Decoder) emitPiece(piece string) {
	j, trimmed := &d.joints, strings.TrimSpace(piece)
	j.marked, j.spaced, d.reply.Endless = true, j.spaced || trimmed != piece, true
	d.answers.at(0)
	if d.passOver(); trimmed != "" {
		d.markOutput(0, answerText)
	}
	d.addText(0, answerText, piece+joint)
}

func (j joints) resolve(text string) string {
	switch {
	case !j.marked:
		return text
	case j.spaced:
		return strings.ReplaceAll(text, joint, "")
	}
	return strings.TrimSpace(strings.ReplaceAll(text, joint, " "))
}

func readTranscript(d *Decoder, v gjson.Result) {
	text := v.Get("text")
	if d.failed(v) || !text.Exists() {
		return
	}
	d.emit(0, answerText, text.Str)
	d.close("")
	d.readUsage(v.Get("usage"), allChoices)
	// usage.seconds is rounded up, so only "duration" will do. vLLM's is a string.
	if seconds := v.Get("duration").Float(); seconds > 0 && seconds < 1e6 {
		d.reply.Audio = time.Duration(seconds * float64(time.Second))
	}
}

// transcriptOf returns the spoken words of plain text or of SRT or WebVTT
// subtitles, whose cue numbers and times would count as errors.
func transcriptOf(text string) string {
	if !strings.Contains(text, "-->") {
		return text
	}
	var spoken []string
	inCue := false
	for line := range strings.Lines(text) {
		switch line = strings.TrimSpace(line); {
		case line == "":
			inCue = false
		case inCue:
			spoken = append(spoken, line)
		default:
			inCue = strings.Contains(line, "-->")
		}
	}
	return strings.Join(spoken, " ")
}
