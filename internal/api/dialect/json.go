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

// A Count is a number of tokens that an engine may have left out.
type Count struct {
	Tokens int
	Known  bool
}

// countOf reads a count. A number that no engine could mean is not one.
func countOf(v gjson.Result) Count {
	if v.Type != gjson.Number || !(v.Num >= 0 && v.Num < 1<<31) {
		return Count{}
	}
	return Count{int(v.Num), true}
}

// update replaces c if the engine gave a newer value.
func (c *Count) update(newer Count) {
	if newer.Known {
		*c = newer
	}
}

func (c Count) plus(other Count) Count {
	return Count{c.Tokens + other.Tokens, c.Known || other.Known}
}
