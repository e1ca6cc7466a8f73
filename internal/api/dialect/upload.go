package dialect

import (
	"bytes"
	"errors"
	"mime/multipart"
	"net/textproto"

	"github.com/tidwall/gjson"
)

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
