package observe

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/shape"
)

func BenchmarkShapeOfAMegabyte(b *testing.B) {
	prose := strings.ReplaceAll(string(shape.NewFiller(nil).Append(nil, 1, 650)), "e ", `e\n`)
	body := `{"messages":[` + strings.Repeat(`{"role":"user","content":"`+prose+`"},`, 1e6/len(prose)) + `{"role":"user"}],"model":"m"}`
	for b.Loop() {
		script{options: Options{ShapeKey: []byte("key")}, body: body}.run(b)
	}
}
