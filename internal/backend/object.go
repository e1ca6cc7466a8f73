package backend

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/datasets"
)

// An object is fields in the order that they were first set.
type object []Field

func (o *object) set(name string, value json.RawMessage) {
	switch i := slices.IndexFunc(*o, func(f Field) bool { return f.Name == name }); {
	case i >= 0 && value == nil:
		*o = slices.Delete(*o, i, i+1)
	case i >= 0:
		(*o)[i].Value = value
	case value != nil:
		*o = append(*o, Field{name, value})
	}
}

func (o *object) setCap(name string, tokens int) {
	if tokens > 0 {
		o.set(name, []byte(strconv.Itoa(tokens)))
	}
}

func (o *object) setStream() {
	o.set("stream", []byte("true"))
	o.set("stream_options", []byte(`{"include_usage":true}`))
}

func (o object) json() []byte {
	size := 2
	for _, field := range o {
		size += len(field.Name) + len(field.Value) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for i, field := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(append(out, quote(field.Name)...), ':'), field.Value...)
	}
	return append(out, '}')
}

// boundary is fixed so that a clip always gives the same bytes.
const boundary = "tokentape-6f1d0c5b9a4e47d2b83a7c19e5f2d804"

func (o object) form(audio *datasets.Audio) ([]byte, error) {
	clip, err := audio.Bytes()
	if err != nil {
		return nil, err
	}
	if bytes.Contains(clip, []byte(boundary)) {
		return nil, fmt.Errorf("%s holds the boundary of the form that would carry it", audio.Name)
	}
	out := bytes.NewBuffer(make([]byte, 0, len(clip)+1024))
	// Writes to a bytes.Buffer do not fail, and the boundary is valid.
	form := multipart.NewWriter(out)
	_ = form.SetBoundary(boundary)
	file, _ := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", audio.Name)},
		"Content-Type":        {audio.MIME},
	})
	_, _ = file.Write(clip)
	for _, field := range o {
		value := gjson.ParseBytes(field.Value)
		if value.Type == gjson.String {
			value.Raw = value.Str
		}
		_ = form.WriteField(field.Name, value.Raw)
	}
	err = form.Close()
	return out.Bytes(), err
}

// quote returns text as a JSON string, with <, > and & as themselves.
func quote(text string) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text)
	return out.Bytes()[:out.Len()-1]
}

func quoteAll(texts []string) []byte {
	items := make([][]byte, len(texts))
	for i, text := range texts {
		items[i] = quote(text)
	}
	return array(items)
}

func array(items [][]byte) []byte {
	return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
}
