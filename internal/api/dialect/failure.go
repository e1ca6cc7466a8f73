package dialect

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

// maxMessage is how much of an error message is kept, in bytes.
const maxMessage = 1 << 10

// isError reports whether the value of an "error" key tells of one. Some
// servers send the key with every frame, empty.
func isError(v gjson.Result) bool {
	return v.Str != "" || v.IsObject() && len(v.Raw) > len("{}")
}

// failed reads the error of a frame or body, if it has one.
func (d *Decoder) failed(v gjson.Result) bool {
	if !strings.Contains(v.Raw, `"error"`) {
		return false
	}
	if !isError(v.Get("error")) && v.Get("object").Str != "error" && v.Get("type").Str != "error" {
		return false
	}
	d.fail(v)
	return true
}

// failedInWrapper reads an error in another framework's wrapper. It is only for
// JSON in which nothing else was found, as these keys could mean anything.
func (d *Decoder) failedInWrapper(v gjson.Result) bool {
	for _, path := range []string{"0", "errors.0", "data", "response"} {
		if inner := v.Get(path); inner.IsObject() && d.failed(inner) {
			return true
		}
	}
	status := cmp.Or(v.Get("code").Int(), v.Get("status").Int(), v.Get("status_code").Int(), v.Get("statusCode").Int())
	switch {
	case d.failed(v):
	case isError(v.Get("errors.0")):
		d.failWithBody(v.Get("errors.0").String())
	case v.Get("base_resp.status_code").Int() != 0: // MiniMax
		d.failAs(v.Get("base_resp.status_code").String(), v.Get("base_resp.status_msg").Str)
	case status >= 400 || v.Get("status").Str == "error" || v.Get("detail").String() != "" || v.Get("error_message").Str != "":
		d.fail(v)
	default:
		return false
	}
	return true
}

// failWithBody reads text that is known to tell of an error, in JSON or not.
func (d *Decoder) failWithBody(text string) {
	if strings.HasPrefix(text, "{") {
		d.fail(gjson.Parse(text))
		return
	}
	d.failAs("", text)
}

// fail reads an error that is nested under "error", is that key's string, or
// lies flat in v.
func (d *Decoder) fail(v gjson.Result) {
	inner := v.Get("error")
	if inner.IsObject() {
		v = inner
	}
	kind := v.Get("type").Str
	if kind == "error" {
		kind = ""
	}
	kind = cmp.Or(kind, v.Get("error_type").Str, v.Get("code").String(), v.Get("http_status_code").String())
	d.failAs(kind, cmp.Or(v.Get("message").Str, inner.Str, v.Get("detail").String(), v.Get("error_message").Str, v.Raw))
}

// failAs keeps the first error that has a message.
func (d *Decoder) failAs(kind, message string) {
	if d.passOver(); d.reply.ErrorMessage != "" {
		return
	}
	d.reply.Failed, d.reply.ErrorType = true, identifier(kind)
	d.reply.ErrorMessage = strings.Clone(strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""))
}
