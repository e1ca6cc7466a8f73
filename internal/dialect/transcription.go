package dialect

import (
	"bytes"
	"errors"
	"mime/multipart"
	"net/textproto"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Transcription is OpenAI's transcriptions and translations, and whisper.cpp's
// /inference. Its requests are multipart forms.
var Transcription = &Dialect{
	name:  "transcription",
	paths: []string{"/v1/audio/transcriptions", "/audio/transcriptions", "/audio/translations", "/inference"},
	vague: true,
	frame: readTranscriptFrame,
	whole: readTranscript,
}

func readTranscriptFrame(d *Decoder, v gjson.Result) {
	switch v.Get("type").Str {
	case "transcript.text.delta":
		d.emit(0, answerText, v.Get("delta").Str)
	case "transcript.text.segment":
		d.emit(0, answerText, v.Get("text").Str+" ")
	case "transcript.text.done":
		if d.reply.TextSize == 0 {
			d.emit(0, answerText, v.Get("text").Str)
		}
		d.close("")
		d.readUsage(v.Get("usage"), allChoices)
	default: // vLLM and SGLang stream transcripts as they do chat
		readChoices(d, v)
	}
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

// writeUpload takes WAV audio.
func writeUpload(r Request, settings Settings) (contentType string, body []byte, err error) {
	var b bytes.Buffer
	w := multipart.NewWriter(&b)
	// A fixed boundary makes the same request the same bytes.
	err = w.SetBoundary("tokentape-5d1c7f0b9e3a4c62")
	field := func(name, value string) {
		if value != "" {
			err = errors.Join(err, w.WriteField(name, value))
		}
	}
	field("model", r.Model)
	for name, value := range settings.sorted {
		field(name, value)
	}
	for _, t := range r.Turns {
		field("prompt", t.Text())
	}
	file, fileErr := w.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", "audio.wav")},
		"Content-Type":        {"audio/wav"},
	})
	if fileErr == nil {
		_, fileErr = file.Write(r.Audio())
	}
	err = errors.Join(err, fileErr, w.Close())
	return w.FormDataContentType(), b.Bytes(), err
}
