package dialect

import (
	"encoding/json"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// view reads bytes as a string without copying them. Whatever is kept of it
// after the bytes may change has to be cloned.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// valid reports whether s is JSON. gjson is the faster but recurses without
// limit, so it only gets what cannot be nested deeply.
func valid(s string) bool {
	const shallow = 1000
	if len(s) < shallow || strings.Count(s, "[")+strings.Count(s, "{") < shallow {
		return gjson.Valid(s)
	}
	return json.Valid(unsafe.Slice(unsafe.StringData(s), len(s)))
}

// each visits the elements of an array, and nothing of any other value.
func each(array gjson.Result, visit func(i int, v gjson.Result)) {
	if !array.IsArray() {
		return
	}
	i := 0
	array.ForEach(func(_, v gjson.Result) bool {
		visit(i, v)
		i++
		return true
	})
}
