package export

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/query"
)

// maxLabelColumns bounds a table's width, since a trace may name any number of labels.
const maxLabelColumns = 1000

// Columns reads the exchanges to find a table's columns: the built-in fields, and
// then the labels in order of name. --where takes each column's name.
func Columns(exchanges query.Exchanges) ([]query.Field, error) {
	labels := map[string]bool{}
	for x, err := range exchanges {
		if err != nil {
			return nil, err
		}
		for _, l := range x.Labels {
			labels[l.Name] = true
		}
		if len(labels) > maxLabelColumns {
			return nil, fmt.Errorf("there are over %d names of labels, and each would be a column; select fewer exchanges, or use --format jsonl", maxLabelColumns)
		}
	}
	columns := query.Fields()
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		column := query.Label(name)
		// SQL ignores the letter case of a column's name.
		if query.IsField(strings.ToLower(name)) {
			column.Name = query.LabelPrefix + name
		}
		columns = append(columns, column)
	}
	return columns, nil
}
