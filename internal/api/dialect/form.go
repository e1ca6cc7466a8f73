package dialect

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A form is a multipart body and where its fields lie, so that one can be read
// without copying the audio and edited without touching the rest.
type form struct {
	body     []byte
	boundary string
	fields   []field
	// closing is where the last delimiter begins.
	closing int
}

type field struct {
	name, file string
	// The value lies from start to end, and its delimiter begins at opening.
	opening, start, end int
}

const maxFields = 256

var errNotForm = errors.New("the request's body is not a whole multipart form")

func readForm(contentType string, body []byte) (form, error) {
	_, params, err := mime.ParseMediaType(contentType)
	f := form{body: body, boundary: params["boundary"]}
	delimiter := []byte("\r\n--" + f.boundary)
	at := bytes.Index(body, delimiter[2:])
	if err != nil || f.boundary == "" || at < 0 {
		return form{}, errNotForm
	}
	for len(f.fields) < maxFields {
		f.closing = at
		at += len(delimiter) - 2
		if bytes.HasPrefix(body[at:], []byte("--")) {
			return f, nil
		}
		size := bytes.Index(body[at:], delimiter)
		if size < 0 {
			break
		}
		// The blank line of a field with no value may end with the delimiter's own CRLF.
		head, _, ok := bytes.Cut(body[at:at+size+2], []byte("\r\n\r\n"))
		if !ok {
			break
		}
		next := field{opening: f.closing, start: min(at+len(head)+4, at+size), end: at + size}
		for line := range strings.Lines(view(head)) {
			if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(name, "Content-Disposition") {
				_, params, _ := mime.ParseMediaType(strings.Clone(strings.TrimSpace(value)))
				next.name, next.file = params["name"], params["filename"]
			}
		}
		f.fields = append(f.fields, next)
		at += size + 2
	}
	return f, errNotForm
}

// A FormField is where the value of a multipart field lies in its body.
type FormField struct {
	Name       string
	Start, End int
}

// FormFields returns the fields that are not files, as far as the form can be read.
func FormFields(contentType string, body []byte) (fields []FormField) {
	f, _ := readForm(contentType, body)
	for _, fd := range f.fields {
		if fd.file == "" {
			fields = append(fields, FormField{fd.name, fd.start, fd.end})
		}
	}
	return fields
}

func (f form) field(name string) (field, bool) {
	for _, fd := range slices.Backward(f.fields) {
		if fd.name == name {
			return fd, true
		}
	}
	return field{}, false
}

func (f form) value(name string) []byte {
	fd, ok := f.field(name)
	if !ok {
		return nil
	}
	return f.body[fd.start:fd.end:fd.end]
}

func (f form) isTrue(name string) bool { return strings.EqualFold(view(f.value(name)), "true") }

// with returns a new body in which a field has a value.
func (f form) with(name, value string) []byte {
	if fd, ok := f.field(name); ok {
		return slices.Concat(f.body[:fd.start], []byte(value), f.body[fd.end:])
	}
	added := "--" + f.boundary + "\r\nContent-Disposition: form-data; name=\"" + name + "\"\r\n\r\n" + value + "\r\n"
	return slices.Concat(f.body[:f.closing], []byte(added), f.body[f.closing:])
}

// without returns a body that has no field of that name.
func (f form) without(name string) []byte {
	var splices []splice
	for _, fd := range f.fields {
		if fd.name == name {
			splices = append(splices, splice{fd.opening, fd.end + len("\r\n"), ""})
		}
	}
	return apply(f.body, splices)
}

// formValue writes a JSON value as a form has it: a string without its quotes.
func formValue(value string) string {
	if v := gjson.Parse(value); v.Type == gjson.String {
		return v.Str
	}
	return value
}

// Fixed boundaries make the same request the same bytes. Trace files of shapes
// hold the first in a header, and a dataset's fingerprint depends on the second.
const (
	formType       = "multipart/form-data; boundary="
	fillerBoundary = "tokentape-5d1c7f0b9e3a4c62"
	clipBoundary   = "tokentape-6f1d0c5b9a4e47d2b83a7c19e5f2d804"
)

// writeForm writes a clip, which is WAV unless it says otherwise, and then the
// members of o.
func writeForm(boundary string, o *object, clip Part) ([]byte, error) {
	if bytes.Contains(clip.Upload, []byte(boundary)) {
		return nil, fmt.Errorf("%s holds the boundary of the form that would carry it", clip.Name)
	}
	out := bytes.NewBuffer(make([]byte, 0, len(clip.Upload)+1024))
	// Writes to a bytes.Buffer do not fail, and the boundary is valid.
	w := multipart.NewWriter(out)
	_ = w.SetBoundary(boundary)
	file, _ := w.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", cmp.Or(clip.Name, "audio.wav"))},
		"Content-Type":        {cmp.Or(clip.MIME, "audio/wav")},
	})
	_, _ = file.Write(clip.Upload)
	for _, m := range o.members {
		_ = w.WriteField(m.key, formValue(m.value))
	}
	err := w.Close()
	return out.Bytes(), err
}
