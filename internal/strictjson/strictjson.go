// Package strictjson reads and writes the JSON of files that people edit.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ErrSeveralValues is the error for JSON that goes on after its value.
var ErrSeveralValues = errors.New("the line holds more than one JSON value")

// Marshal is json.Marshal that leaves <, > and & readable.
func Marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Unmarshal reads data, which must be one JSON value with no unknown field: a
// misspelled "body" must not be sent as an empty one.
func Unmarshal(data []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if wrong.Field == "" {
			return fmt.Errorf("a JSON %s stands where an object or a string should", wrong.Value)
		}
		return fmt.Errorf("%q cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "fields."), wrong.Value)
	}
	switch {
	case err != nil:
		return err
	case decoder.InputOffset() < int64(len(data)):
		return ErrSeveralValues
	case !utf8.Valid(data):
		return errors.New("the line is not UTF-8")
	}
	return nil
}
