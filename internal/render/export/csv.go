package export

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/render"
)

// CSV writes a header and a row for each exchange, and returns how many rows it wrote.
func CSV(w io.Writer, columns []query.Field, exchanges query.Exchanges) (written int, err error) {
	out, row := csv.NewWriter(w), make([]string, len(columns))
	// This flushes even after an error, so that the output ends on a whole row.
	defer func() {
		out.Flush()
		err = cmp.Or(err, out.Error())
	}()
	for i, column := range columns {
		row[i] = spreadsheetText(column.Name)
	}
	if err := out.Write(row); err != nil {
		return 0, err
	}
	for x, err := range exchanges {
		if err != nil {
			return written, err
		}
		for i, column := range columns {
			row[i] = csvCell(column, x)
		}
		if err := out.Write(row); err != nil {
			return written, err
		}
		written++
	}
	return written, nil
}

func csvCell(column query.Field, x *capture.Exchange) string {
	if text, ok := column.Text(x); ok {
		return spreadsheetText(text)
	}
	if at, ok := column.Time(x); ok {
		return at.UTC().Format(timestampLayout)
	}
	n, ok := column.Number(x)
	if !ok {
		return ""
	}
	cell := strconv.FormatFloat(n, 'f', -1, 64)
	// Readers guess a column's type from its first rows, which may all be whole.
	if column.Type() == query.DecimalType && !strings.Contains(cell, ".") {
		cell += ".0"
	}
	return cell
}

// spreadsheetText puts an apostrophe before each sign that would start a formula.
// A cell may also start inside the text: many locales split a CSV at semicolons,
// and then its quoting does not hold.
func spreadsheetText(text string) string {
	var safe strings.Builder
	safe.Grow(len(text))
	cellStart := true
	for _, r := range render.Printable(text) {
		if cellStart && strings.ContainsRune("=+-@＝＋－＠", r) {
			safe.WriteByte('\'')
		}
		safe.WriteRune(r)
		cellStart = r == ';' || r == '\t' || r == '\n' || cellStart && (r == '"' || unicode.IsSpace(r))
	}
	return safe.String()
}
