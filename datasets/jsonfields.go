package datasets

import (
	"cmp"
	"fmt"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// jsonFields gathers the fields of a body. The first value for each name counts.
type jsonFields struct {
	list []dialect.Field
	err  error
}

func (f *jsonFields) set(name string, v value) {
	if v.isNull() || dialect.HasField(f.list, name) {
		return
	}
	data, err := v.json()
	if err != nil && f.err == nil {
		f.err = fmt.Errorf("%q is not valid JSON", name)
	}
	f.list = append(f.list, dialect.Field{Name: name, Value: data})
}

func (f *jsonFields) object() ([]byte, error) {
	data, err := dialect.Chat.SetFields("application/json", []byte("{}"), f.list)
	return data, cmp.Or(f.err, err)
}
