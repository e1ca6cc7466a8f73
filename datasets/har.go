package datasets

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/skip"
)

// harKind is an HTTP Archive, as browsers and debugging proxies save it. Its rows
// are the entries.
var harKind = &kind{
	name:  "har",
	timed: true,
	is:    func(r *row) bool { return r.has("startedDateTime", "request") },
	read:  readHAREntry,
}

func readHAREntry(dec *rowDecoder, r *row, s *Sample) (err error) {
	if err := r.need("startedDateTime", "request"); err != nil {
		return err
	}
	request, response := r.get("request"), r.get("response")
	address, err := url.Parse(request.get("url").label())
	// The rest of an archive is a person's browsing, and is never sent.
	if err != nil || !strings.EqualFold(request.get("method").label(), "POST") || dialect.ByPath(address.EscapedPath()) == nil {
		return skip.For("not a POST to a known inference API")
	}
	c := call{target: address.RequestURI()}
	if c.start, err = r.instant("startedDateTime", time.Second); err != nil {
		return err
	}
	took, _ := r.time("time", time.Millisecond) // -1 if it never ended
	c.end = c.start + min(took, 24*time.Hour)
	if c.header, c.body = harMessage(request, request.get("postData")); len(c.body) == 0 {
		return skip.For("the body was not recorded whole")
	}
	c.replyHeader, c.reply = harMessage(response, response.get("content"))
	if status, _ := strconv.Atoi(response.get("status").label()); status >= 200 && status < 600 {
		c.status = status
	}
	dec.record(&c, s)
	return nil
}

// harMessage returns a header as lines, and a body. Browsers save bodies unzipped,
// and some recorders as they came.
func harMessage(message, content value) (header, body []byte) {
	text, _ := content.get("text").text()
	contentType := content.get("mimeType").label()
	add := func(name, value string) {
		if line := name + ": " + value; !strings.ContainsAny(line, "\r\n\x00") {
			header = append(header, line+"\r\n"...)
		}
	}
	body, encoding := []byte(text), ""
	for _, h := range message.get("headers").items() {
		switch name, value := h.get("name").label(), h.get("value").label(); strings.ToLower(name) {
		case "content-type":
			contentType = cmp.Or(value, contentType)
		case "content-encoding":
			encoding = value
		case "content-length", "cookie", "set-cookie":
		default:
			add(name, value)
		}
	}
	if content.get("encoding", "_encoding").label() == "base64" {
		var err error
		if body, err = harBytes(text); err != nil {
			return nil, nil
		}
		if encoding != "" && !json.Valid(body) && (message.has("postData") || !utf8.Valid(body)) {
			add("Content-Encoding", encoding)
		}
	} else if message.has("postData") && (strings.HasPrefix(contentType, "multipart/") || encoding != "" && !json.Valid(body)) {
		return nil, nil // bytes do not survive as text
	}
	add("Content-Type", cmp.Or(contentType, "application/json"))
	return header, body
}

// harBytes decodes base64, or the JSON list of pieces in base64 that Polly.JS writes.
func harBytes(text string) (data []byte, err error) {
	if !strings.HasPrefix(text, "[") {
		return base64.StdEncoding.DecodeString(text)
	}
	var pieces [][]byte
	err = json.Unmarshal([]byte(text), &pieces)
	return slices.Concat(pieces...), err
}

// isHAR reports whether JSON that may be cut short begins an archive.
func isHAR(head []byte) bool {
	if len(head) == 0 || head[0] != '{' {
		return false
	}
	log := gjson.GetBytes(head, "log")
	return log.IsObject() && (log.Get("entries").IsArray() || log.Get("creator").IsObject() && log.Get("version").Exists())
}

// readHAR yields the entries one by one, since an archive can be of any size.
func readHAR(f *file, text io.Reader, next emit) error {
	bounded := &io.LimitedReader{R: text, N: maxRowBytes}
	decoder, r := json.NewDecoder(bounded), row{file: f, offset: -1}
	explain := func(err error) error {
		switch {
		case bounded.N == 0:
			return r.wrap(errLongRow)
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return r.wrap(errors.New("the archive ends before its entries do; is it cut short?"))
		}
		return r.wrap(fmt.Errorf("not a valid HAR file: %w", err))
	}
	if err := cmp.Or(enter(decoder, "log"), enter(decoder, "entries")); err != nil {
		return explain(err)
	}
	if token, err := decoder.Token(); token != json.Delim('[') {
		return explain(cmp.Or(err, errors.New(`"entries" is not a list`)))
	}
	for decoder.More() {
		bounded.N = maxRowBytes
		r.number++
		if err := decoder.Decode((*json.RawMessage)(&r.raw)); err != nil {
			return explain(err)
		}
		if err := r.parse(new(fastjson.Parser)); err != nil {
			return err
		}
		if !next(&r) {
			return nil
		}
	}
	if _, err := decoder.Token(); err != nil {
		return explain(err)
	}
	// Archives that were joined with cat would lose all but the first.
	for depth := 2; depth > 0; {
		token, err := decoder.Token()
		switch token {
		case json.Delim('{'), json.Delim('['):
			depth++
		case json.Delim('}'), json.Delim(']'):
			depth--
		}
		if err != nil {
			return explain(err)
		}
	}
	if r.number = 0; decoder.More() {
		return r.wrap(errors.New("more follows the archive; put each in a file of its own, and name their folder"))
	}
	return nil
}

// enter reads the object that comes next up to the value of one of its fields.
func enter(decoder *json.Decoder, field string) error {
	if token, err := decoder.Token(); token != json.Delim('{') {
		return cmp.Or(err, fmt.Errorf("no object holds %q", field))
	}
	for decoder.More() {
		if key, err := decoder.Token(); err != nil || key == field {
			return err
		}
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return err
		}
	}
	return fmt.Errorf("it has no %q", field)
}
