package datasets

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/strictjson"
)

// value is a piece of a row, so that one reader of a kind serves JSON, CSV and
// Parquet. It holds nil (absent or null), a *fastjson.Value, *jsonText, *cells, or
// what Parquet decodes to: a string, a number, []any or map[string]any.
type value struct{ v any }

// cells is a line of a CSV file.
type cells struct{ header, fields []string }

func jsonValue(v *fastjson.Value) value {
	if v == nil || v.Type() == fastjson.TypeNull {
		return value{}
	}
	return value{v}
}

func (v value) isNull() bool { return v.v == nil }

// isEmpty reports whether the value is null or blank text.
func (v value) isEmpty() bool {
	s, isText := v.text()
	return isText && strings.TrimSpace(s) == ""
}

// keys returns the names of an object's fields, and nil for anything else.
func (v value) keys() (keys []string) {
	switch v := v.v.(type) {
	case *fastjson.Value:
		v.GetObject().Visit(func(key []byte, _ *fastjson.Value) { keys = append(keys, string(key)) })
	case *jsonText:
		for _, m := range v.fields() {
			keys = append(keys, m.key)
		}
	case *cells:
		return v.header
	case map[string]any:
		return slices.Sorted(maps.Keys(v))
	}
	return keys
}

// field finds a field by its name, or else by a near spelling of it.
func (v value) field(name string) (found value, ok bool) {
	switch v := v.v.(type) {
	case *fastjson.Value:
		object := v.GetObject()
		if object == nil {
			return value{}, false
		}
		if child := object.Get(name); child != nil {
			return jsonValue(child), true
		}
		object.Visit(func(key []byte, child *fastjson.Value) {
			if !ok && sameName(string(key), name) {
				found, ok = jsonValue(child), true
			}
		})
	case *jsonText:
		return v.field(name)
	case *cells:
		i := slices.Index(v.header, name)
		if i < 0 {
			i = slices.IndexFunc(v.header, func(key string) bool { return sameName(key, name) })
		}
		if ok = i >= 0; ok && i < len(v.fields) && v.fields[i] != "" {
			found = value{v.fields[i]}
		}
	case map[string]any:
		if child, ok := v[name]; ok {
			return value{child}, true
		}
		best := ""
		for key, child := range v {
			if sameName(key, name) && (!ok || key < best) { // a map has no order of its own
				found, ok, best = value{child}, true, key
			}
		}
	}
	return found, ok
}

// has reports whether all the fields are there, if only as null.
func (v value) has(names ...string) bool {
	for _, name := range names {
		if _, ok := v.field(name); !ok {
			return false
		}
	}
	return true
}

// hasAny reports whether one of the fields is there and not null.
func (v value) hasAny(names ...string) bool { return !v.get(names...).isNull() }

// members yields the fields of an object.
func (v value) members(yield func(key string, child value) bool) {
	switch object := v.v.(type) {
	case *fastjson.Value:
		more := true
		object.GetObject().Visit(func(key []byte, child *fastjson.Value) { more = more && yield(string(key), jsonValue(child)) })
	case *jsonText:
		for _, m := range object.fields() {
			if !yield(m.key, m.value) {
				return
			}
		}
	case map[string]any:
		for key, child := range object {
			if !yield(key, value{child}) {
				return
			}
		}
	}
}

// get returns the first of the fields that is not null.
func (v value) get(names ...string) value {
	for _, name := range names {
		if child, _ := v.field(name); !child.isNull() {
			return child
		}
	}
	return value{}
}

func (v value) list() (items []value, ok bool) {
	switch v := v.v.(type) {
	case *fastjson.Value:
		if v.Type() != fastjson.TypeArray {
			return nil, false
		}
		items = make([]value, len(v.GetArray()))
		for i, item := range v.GetArray() {
			items[i] = jsonValue(item)
		}
		return items, true
	case *jsonText:
		return v.list()
	case []any:
		items = make([]value, len(v))
		for i, item := range v {
			items[i] = value{item}
		}
		return items, true
	}
	return nil, false
}

// items is list for a field that may also hold one item, or none.
func (v value) items() []value {
	if items, ok := v.list(); ok || v.isNull() {
		return items
	}
	return []value{v}
}

// first returns a list's first item, or null. It does not take a long list apart.
func (v value) first() value {
	if text, ok := v.v.(*jsonText); ok && text.raw[0] == '[' {
		return textValue(gjson.Get(text.raw, "0"))
	}
	if items, _ := v.list(); len(items) > 0 {
		return items[0]
	}
	return value{}
}

// text returns a copy of a string, a number as it is written, and "" for null.
// It is not ok for a list or an object.
func (v value) text() (s string, ok bool) {
	switch v := v.v.(type) {
	case nil:
		return "", true
	case string:
		return v, true
	case []byte:
		return string(v), true
	case *fastjson.Value:
		switch v.Type() {
		case fastjson.TypeString:
			return string(v.GetStringBytes()), true
		case fastjson.TypeArray, fastjson.TypeObject:
			return "", false
		}
		return v.String(), true
	case *jsonText:
		return v.text()
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64), true
	case time.Time:
		return v.Format(time.RFC3339Nano), true
	case *cells, []any, map[string]any:
		return "", false
	}
	return fmt.Sprint(v.v), true
}

// textOrJSON is text, and for a list or an object its JSON.
func (v value) textOrJSON() string {
	if text, ok := v.text(); ok {
		return text
	}
	data, _ := v.json()
	return string(data)
}

// label is text for a name or an id, where anything else counts as none.
func (v value) label() string {
	s, _ := v.text()
	return strings.TrimSpace(s)
}

// plain returns a string, a number or a boolean as Go's own type, so that it can be
// put in a list or a map. Anything else of JSON becomes nil.
func (v value) plain() any {
	switch v.v.(type) {
	case *fastjson.Value, *jsonText:
		data, _ := v.json()
		switch parsed := gjson.ParseBytes(data); parsed.Type {
		case gjson.Number:
			return json.Number(parsed.Raw)
		case gjson.JSON:
			return nil
		default:
			return parsed.Value()
		}
	}
	return v.v
}

// json returns the value as JSON. Keys keep their order where the source has
// one: a chat template prints tools as they come.
func (v value) json() (json.RawMessage, error) {
	if text, ok := v.v.(*jsonText); ok {
		var compact bytes.Buffer
		err := json.Compact(&compact, []byte(text.raw))
		return compact.Bytes(), err
	}
	parsed, ok := v.v.(*fastjson.Value)
	if !ok {
		return json.Marshal(v.v)
	}
	data := parsed.MarshalTo(nil)
	if fastjson.ValidateBytes(data) == nil {
		return data, nil
	}
	data = appendJSON(nil, parsed)
	return data, fastjson.ValidateBytes(data)
}

// appendJSON is for text with control characters, such as a terminal's colours,
// which fastjson escapes as Go does and JSON does not.
func appendJSON(data []byte, v *fastjson.Value) []byte {
	quote := func(text []byte) []byte {
		quoted, _ := strictjson.Marshal(string(text))
		return quoted
	}
	switch v.Type() {
	case fastjson.TypeString:
		return append(data, quote(v.GetStringBytes())...)
	case fastjson.TypeArray:
		data = append(data, '[')
		for _, item := range v.GetArray() {
			data = append(appendJSON(data, item), ',')
		}
		return append(bytes.TrimSuffix(data, []byte(",")), ']')
	case fastjson.TypeObject:
		data = append(data, '{')
		v.GetObject().Visit(func(key []byte, child *fastjson.Value) {
			data = append(appendJSON(append(append(data, quote(key)...), ':'), child), ',')
		})
		return append(bytes.TrimSuffix(data, []byte(",")), '}')
	}
	return v.MarshalTo(data)
}
