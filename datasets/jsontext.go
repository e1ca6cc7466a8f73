package datasets

import (
	"strings"

	"github.com/tidwall/gjson"
)

// maxTreeValues is the most values that are parsed into a tree. That is the
// fastest way, but fastjson takes some 400 bytes for each.
const maxTreeValues = 1 << 16

// jsonText is valid JSON with too many values for a tree, or a piece of such. Only
// what is asked for is taken apart.
type jsonText struct {
	raw string
	// members are those of an object, once a field has been looked up.
	members []member
}

type member struct {
	key string
	value
}

func textValue(v gjson.Result) value {
	if v.Type == gjson.Null {
		return value{}
	}
	return value{&jsonText{raw: v.Raw}}
}

func (t *jsonText) fields() []member {
	if t.members == nil && t.raw[0] == '{' {
		for key, child := range gjson.Parse(t.raw).ForEach {
			t.members = append(t.members, member{key.Str, textValue(child)})
		}
	}
	return t.members
}

func (t *jsonText) field(name string) (found value, ok bool) {
	for _, m := range t.fields() {
		if m.key == name {
			return m.value, true
		}
		if !ok && sameName(m.key, name) {
			found, ok = m.value, true
		}
	}
	return found, ok
}

func (t *jsonText) list() (items []value, ok bool) {
	if t.raw[0] != '[' {
		return nil, false
	}
	for _, item := range gjson.Parse(t.raw).ForEach {
		items = append(items, textValue(item))
	}
	return items, true
}

// text returns a copy, so that a sample does not keep its whole row alive.
func (t *jsonText) text() (s string, ok bool) {
	switch t.raw[0] {
	case '[', '{':
		return "", false
	case '"':
		return strings.Clone(gjson.Parse(t.raw).Str), true
	}
	return strings.Clone(t.raw), true
}
