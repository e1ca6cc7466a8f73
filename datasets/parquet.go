package datasets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

const (
	parquetMagic  = "PAR1"
	largeRowGroup = 16 << 20
)

// readParquet reads a row group only when its first row is asked for. A group of media
// needs memory of about four times its size.
func readParquet(ctx context.Context, f *file, c content, next emit) error {
	r := row{file: f}
	var opened *parquet.File
	if err := parquetCall(func() (err error) {
		if err := checkFooter(c); err != nil {
			return err
		}
		opened, err = parquet.OpenFile(c, c.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		return err
	}); err != nil {
		return r.wrap(err)
	}
	for i, group := range opened.RowGroups() {
		layout := opened.Metadata().RowGroups[i]
		start, end := extent(layout)
		if start < 0 || end < start || end > c.Size() {
			return r.wrap(fmt.Errorf("damaged Parquet: row group %d lies outside the file", i+1))
		}
		if err := prefetch(c, start, end-start); err != nil {
			return err
		}
		var long int
		if err := parquetCall(func() (err error) {
			if err = checkPages(ctx, c, layout); err == nil {
				long, err = rowWithLongLists(ctx, group, layout)
			}
			return err
		}); errors.Is(err, errLargePages) {
			return fmt.Errorf("%s: row group %d: %w", f.name, i+1, errLargePages)
		} else if err != nil {
			return r.wrap(err)
		}
		if long > 0 {
			r.number += long
			return r.wrap(errManyValues)
		}
		if more, err := readRowGroup(group, end-start > largeRowGroup, &r, next); !more {
			return r.wrap(err)
		}
	}
	return nil
}

// extent returns where in the file a row group's pages lie.
func extent(group format.RowGroup) (start, end int64) {
	for i, column := range group.Columns {
		from := firstPage(&column.MetaData)
		if i == 0 || from < start {
			start = from
		}
		end = max(end, from+column.MetaData.TotalCompressedSize)
	}
	return start, end
}

func firstPage(column *format.ColumnMetaData) int64 {
	return cmp.Or(column.DictionaryPageOffset, column.DataPageOffset)
}

func readRowGroup(group parquet.RowGroup, large bool, r *row, next emit) (more bool, err error) {
	var reader *parquet.GenericReader[any]
	if err := parquetCall(func() error {
		reader = parquet.NewGenericRowGroupReader[any](group)
		return nil
	}); err != nil {
		return false, err
	}
	defer reader.Close()
	dates := dateColumns(group.Schema())
	var values [1]parquet.Row
	for i := range group.NumRows() {
		// A group of media tends to be one page, which the library holds three times
		// over while it reads the first row. Left to itself, the collector would keep
		// those beside the group before, and then let the heap double. It takes two
		// collections to empty the library's pools.
		if large && i < 2 {
			runtime.GC()
			debug.FreeOSMemory()
		}
		r.number++
		if err := parquetCall(func() error {
			n, err := reader.ReadRows(values[:])
			switch {
			case n == 0 && (err == nil || errors.Is(err, io.EOF)):
				return io.ErrUnexpectedEOF
			case errors.Is(err, io.EOF):
				return nil
			}
			return err
		}); err != nil {
			return false, err
		}
		if err := checkRowSize(values[0]); err != nil {
			return false, err
		}
		var columns any
		if err := parquetCall(func() error { return reader.Schema().Reconstruct(&columns, values[0]) }); err != nil {
			return false, err
		}
		setDates(columns, dates)
		if r.value = (value{columns}); !next(r) {
			return false, nil
		}
	}
	return true, nil
}

// dateColumns returns the top-level timestamps, which the library gives as bare
// numbers of some unit.
func dateColumns(schema *parquet.Schema) (dates []parquet.Field) {
	for _, field := range schema.Fields() {
		if logical := field.Type().LogicalType(); logical != nil {
			if _, ok := logical.Value.(*format.TimestampType); ok {
				dates = append(dates, field)
			}
		}
	}
	return dates
}

func setDates(row any, dates []parquet.Field) {
	columns, _ := row.(map[string]any)
	for _, field := range dates {
		var date time.Time
		if n, ok := columns[field.Name()].(int64); ok && field.Type().AssignValue(reflect.ValueOf(&date).Elem(), parquet.Int64Value(n)) == nil {
			columns[field.Name()] = date
		}
	}
}

// parquetCall runs a call of the Parquet library, which panics on some damage.
func parquetCall(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("damaged or unsupported Parquet: %v", cause)
		}
	}()
	if err := call(); err != nil {
		return fmt.Errorf("reading Parquet: %w", err)
	}
	return nil
}
