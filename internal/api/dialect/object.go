package dialect

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// An object is a valid JSON object being edited. Whatever is not edited keeps
// its bytes, and a key that is there twice is edited twice, since parsers
// disagree on which one counts.
type object struct {
	open, close string
	members     []member
}

type member struct {
	key string
	// lead runs from after the comma to the value, and trail on to the next comma.
	lead, value, trail string
}

// parseObject reads valid JSON. Anything but an object gives an empty one.
func parseObject(raw string) *object {
	root := gjson.Parse(raw)
	if !root.IsObject() {
		return &object{open: "{", close: "}"}
	}
	at := root.Index + 1
	o := &object{open: raw[:at]}
	root.ForEach(func(key, v gjson.Result) bool {
		if n := len(o.members); n > 0 {
			comma := at + strings.IndexByte(raw[at:], ',')
			o.members[n-1].trail, at = raw[at:comma], comma+1
		}
		o.members = append(o.members, member{key: key.Str, lead: raw[at:v.Index], value: v.Raw})
		at = v.Index + len(v.Raw)
		return true
	})
	o.close = raw[at:]
	return o
}

func (o *object) get(key string) gjson.Result {
	for _, m := range slices.Backward(o.members) {
		if m.key == key {
			return gjson.Parse(m.value)
		}
	}
	return gjson.Result{}
}

// set gives a key a value, which is JSON.
func (o *object) set(key, value string) *object {
	found := false
	for i := range o.members {
		if o.members[i].key == key {
			o.members[i].value, found = value, true
		}
	}
	if !found {
		o.members = append(o.members, member{key: key, lead: quote(key) + ":", value: value})
	}
	return o
}

func (o *object) remove(keys ...string) {
	o.members = slices.DeleteFunc(o.members, func(m member) bool { return slices.Contains(keys, m.key) })
}

// within edits the object at a dotted path, which it makes if need be. The
// empty path is o itself.
func (o *object) within(path string, edit func(*object)) {
	if path == "" {
		edit(o)
		return
	}
	key, rest, _ := strings.Cut(path, ".")
	inner := parseObject(o.get(key).Raw)
	inner.within(rest, edit)
	o.set(key, inner.String())
}

func (o *object) bytes() []byte {
	size := len(o.open) + len(o.close)
	for _, m := range o.members {
		size += len(m.lead) + len(m.value) + len(m.trail) + 1
	}
	b := append(make([]byte, 0, size), o.open...)
	for i, m := range o.members {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(append(b, m.lead...), m.value...), m.trail...)
	}
	return append(b, o.close...)
}

func (o *object) String() string { return view(o.bytes()) }

// objectOf writes an object from keys and JSON values in turn.
func objectOf(pairs ...string) string {
	o := parseObject("")
	for pair := range slices.Chunk(pairs, 2) {
		o.set(pair[0], pair[1])
	}
	return o.String()
}

// arrayOf writes an array of the JSON that write makes of each item, leaving out "".
func arrayOf[T any](items []T, write func(T) string) string {
	values := make([]string, 0, len(items))
	for _, item := range items {
		if value := write(item); value != "" {
			values = append(values, value)
		}
	}
	return "[" + strings.Join(values, ",") + "]"
}

func quote(s string) string {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	_ = e.Encode(s) // a string always encodes
	return view(b.Bytes()[:b.Len()-1])
}
