package export

import (
	"io"
	"math"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// rowGroupRows bounds the memory, since a row group is held until it is whole.
const rowGroupRows = 1 << 16

var parquetTypes = map[query.Type]parquet.Node{
	// Not every reader knows the library's default encoding of strings.
	query.TextType:    parquet.Encoded(parquet.String(), &parquet.Plain),
	query.BooleanType: parquet.Leaf(parquet.BooleanType),
	query.IntegerType: parquet.Int(64),
	query.DecimalType: parquet.Leaf(parquet.DoubleType),
	query.TimeType:    parquet.Timestamp(parquet.Microsecond),
}

// An orderedGroup keeps the order of its fields, which a parquet.Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func parquetSchema(columns []query.Field) *parquet.Schema {
	root := orderedGroup{Group: parquet.Group{}}
	for _, column := range columns {
		name, node := validUTF8(column.Name), parquet.Optional(parquetTypes[column.Type()])
		root.Group[name] = node
		root.fields = append(root.fields, parquet.Group{name: node}.Fields()...)
	}
	return parquet.NewSchema("exchange", root)
}

// Parquet writes a row for each exchange, and returns how many it wrote. After an
// error the file has no footer, so no reader takes a part for the whole.
func Parquet(w io.Writer, columns []query.Field, exchanges query.Exchanges) (written int, err error) {
	out := parquet.NewWriter(w, parquetSchema(columns), parquet.Compression(&parquet.Zstd), parquet.MaxRowsPerRowGroup(rowGroupRows))
	rows := []parquet.Row{make(parquet.Row, len(columns))}
	for x, err := range exchanges {
		if err != nil {
			return written, err
		}
		for i, column := range columns {
			rows[0][i] = parquet.NullValue().Level(0, 0, i)
			if value, ok := parquetValue(column, x); ok {
				rows[0][i] = value.Level(0, 1, i)
			}
		}
		if _, err := out.WriteRows(rows); err != nil {
			return written, err
		}
		written++
	}
	return written, out.Close()
}

func parquetValue(column query.Field, x *capture.Exchange) (parquet.Value, bool) {
	switch column.Type() {
	case query.BooleanType:
		text, ok := column.Text(x)
		return parquet.BooleanValue(text == "true"), ok
	case query.IntegerType:
		// An engine may report any count, and the largest round up to beyond an int64.
		n, ok := column.Number(x)
		return parquet.Int64Value(int64(min(n, math.Nextafter(math.MaxInt64, 0)))), ok
	case query.DecimalType:
		n, ok := column.Number(x)
		return parquet.DoubleValue(n), ok
	case query.TimeType:
		at, ok := column.Time(x)
		return parquet.Int64Value(at.UnixMicro()), ok
	default:
		text, ok := column.Text(x)
		return parquet.ByteArrayValue([]byte(validUTF8(text))), ok
	}
}

// validUTF8 is needed because readers refuse a whole file for one broken string.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
