package render

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/tokentape/tokentape/internal/strictjson"
)

// An Object is a JSON object that keeps its keys in order.
type Object []Field

// A Field is a key with any value that encoding/json can write.
type Field struct {
	Key   string
	Value any
}

// Set replaces the value of a key, or adds the key at the end.
func (o *Object) Set(key string, value any) {
	if i := o.index(key); i >= 0 {
		(*o)[i].Value = value
		return
	}
	*o = append(*o, Field{key, value})
}

// InsertAfter puts fields behind a key, or at the end if there is no such key.
func (o *Object) InsertAfter(key string, fields ...Field) {
	at := o.index(key) + 1
	if at == 0 {
		at = len(*o)
	}
	*o = slices.Insert(*o, at, fields...)
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(f Field) bool { return f.Key == key })
}

// MarshalJSON writes the object on one line.
func (o Object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, field := range o {
		key, _ := strictjson.Marshal(field.Key) // a string always encodes
		value, err := strictjson.Marshal(field.Value)
		if err != nil {
			return nil, fmt.Errorf("writing %q: %w", field.Key, err)
		}
		members[i] = fmt.Appendf(nil, "%s:%s", key, value)
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), nil
}

// JSON writes the object indented, with a final newline.
func JSON(w io.Writer, o Object) error {
	encoder := NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(o)
}

// objects makes a list that is written as [] when it is empty.
func objects[T any](items []T, object func(T) Object) []Object {
	list := make([]Object, len(items))
	for i, item := range items {
		list[i] = object(item)
	}
	return list
}

// OrNull makes the zero value null.
func OrNull[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
