package datasets

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// Parquet stores a billion equal values, or a long text many times over, in a few
// bytes. These limits are on what such a file unpacks to.
const (
	maxParquetBytes = 256 << 20
	// maxPacking lets larger pages through if the file is large too, as with media.
	maxPacking = 100
)

var (
	errLargeParquetRow = fmt.Errorf("the row is larger than %d MiB", maxParquetBytes>>20)
	errLargePages      = fmt.Errorf("its pages unpack to more than %d MiB and %d times their size; write the file with smaller row groups", maxParquetBytes>>20, maxPacking)
)

// rowWithLongLists returns the first row of a group, from 1, whose lists have more
// than maxValues items, or 0. The library would read all of them before we see one.
func rowWithLongLists(ctx context.Context, group parquet.RowGroup, layout format.RowGroup) (first int, err error) {
	// Only an item after the first of its list is counted, so short lists need no reading.
	later := func(column int) int64 { return layout.Columns[column].MetaData.NumValues - layout.NumRows }
	var total int64
	for i := range layout.Columns {
		total += max(later(i), 0)
	}
	if total <= maxValues {
		return 0, nil
	}
	items := map[int]int{}
	for i, column := range group.ColumnChunks() {
		if later(i) <= 0 {
			continue
		}
		if first, err = countItems(ctx, column, items); first > 0 || err != nil {
			return first, err
		}
	}
	return 0, nil
}

// countItems adds a column's long lists to items, by row, until a row has too many.
func countItems(ctx context.Context, column parquet.ColumnChunk, items map[int]int) (row int, err error) {
	const long = 1 << 10
	pages := column.Pages()
	defer pages.Close()
	length := 0
	for ctx.Err() == nil {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		for _, level := range page.RepetitionLevels() {
			if level == 0 {
				row, length = row+1, 0
			} else if length++; length%long == 0 {
				if items[row] += long; items[row] > maxValues {
					return max(row, 1), nil
				}
			}
		}
		parquet.Release(page)
	}
	return 0, context.Cause(ctx)
}

// checkRowSize comes before the row's values are copied out of their pages.
func checkRowSize(values parquet.Row) error {
	size := 0
	for _, v := range values {
		if kind := v.Kind(); kind == parquet.ByteArray || kind == parquet.FixedLenByteArray {
			size += len(v.ByteArray())
		}
	}
	switch {
	case len(values) > maxValues:
		return errManyValues
	case size > maxParquetBytes:
		return errLargeParquetRow
	}
	return nil
}
