package datasets

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

const (
	parquetMagic  = "PAR1"
	largeRowGroup = 16 << 20
)

// readParquet reads a row group only when its first row is asked for.
func readParquet(f *file, c content, next emit) error {
	r := row{file: f}
	var opened *parquet.File
	if err := parquetCall(func() (err error) {
		opened, err = parquet.OpenFile(c, c.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		return err
	}); err != nil {
		return r.wrap(err)
	}
	for i, group := range opened.RowGroups() {
		start, end := extent(opened.Metadata().RowGroups[i])
		if err := prefetch(c, start, end-start); err != nil {
			return err
		}
		// The library's buffers for the group before, three times its size, would
		// otherwise stay beside the new ones.
		if end-start > largeRowGroup {
			runtime.GC()
		}
		if more, err := readRowGroup(group, &r, next); !more {
			return r.wrap(err)
		}
	}
	return nil
}

// extent returns where in the file a row group's pages lie.
func extent(group format.RowGroup) (start, end int64) {
	for i, column := range group.Columns {
		from := column.MetaData.DataPageOffset
		if dictionary := column.MetaData.DictionaryPageOffset; dictionary > 0 {
			from = min(from, dictionary)
		}
		if i == 0 || from < start {
			start = from
		}
		end = max(end, from+column.MetaData.TotalCompressedSize)
	}
	return start, end
}

func readRowGroup(group parquet.RowGroup, r *row, next emit) (more bool, err error) {
	var reader *parquet.GenericReader[any]
	if err := parquetCall(func() error {
		reader = parquet.NewGenericRowGroupReader[any](group)
		return nil
	}); err != nil {
		return false, err
	}
	defer reader.Close()
	for range group.NumRows() {
		r.number++
		var one [1]any
		if err := parquetCall(func() error {
			n, err := reader.Read(one[:])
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
		if r.value = (value{one[0]}); !next(r) {
			return false, nil
		}
	}
	return true, nil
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
