package datasets

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// The Parquet library allocates whatever a length in the file asks for, so one
// wrong bit could cost gigabytes. These checks come before it reads them.

// checkFooter walks the footer without keeping any of it, which fails where a
// list claims more items than follow.
func checkFooter(c content) error {
	var tail [8]byte
	if _, err := c.ReadAt(tail[:], max(c.Size()-8, 0)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	length := int64(binary.LittleEndian.Uint32(tail[:]))
	if string(tail[4:]) != parquetMagic || length > c.Size()-8 {
		return errors.New("the file does not end as Parquet does; is it cut short?")
	}
	if length > maxParquetBytes {
		return fmt.Errorf("its footer is larger than %d MiB", maxParquetBytes>>20)
	}
	footer := make([]byte, length)
	if _, err := c.ReadAt(footer, c.Size()-8-length); err != nil {
		return err
	}
	if _, err := decodeThrift(footer, new(struct{})); err != nil {
		return fmt.Errorf("its footer is damaged: %w", err)
	}
	return nil
}

func decodeThrift(data []byte, into any) (length int64, err error) {
	r := new(thrift.CompactProtocol).NewReaderFromBytes(data)
	err = thrift.NewDecoder(r).Decode(into)
	return int64(r.BytesRead()), err
}

// uncheckedSize is the size up to which a page may exceed its column's totals:
// some writers' totals are not exact, and so small an allocation costs little.
const uncheckedSize = 1 << 20

// checkPages compares the head of each page with the footer's totals for its
// column, and the pages that are held at one time with maxParquetBytes.
func checkPages(ctx context.Context, c content, group format.RowGroup) error {
	var stored, held int64
	for _, column := range group.Columns {
		start, largest := firstPage(&column.MetaData), int64(0)
		for at, end := start, start+column.MetaData.TotalCompressedSize; at < end; {
			length, memory, err := checkPage(io.NewSectionReader(c, at, end-at), &column.MetaData)
			if err != nil {
				return fmt.Errorf("the page at byte %d is damaged: %w", at, err)
			}
			if err := context.Cause(ctx); err != nil {
				return err
			}
			at, largest = at+length, max(largest, memory)
		}
		stored, held = stored+column.MetaData.TotalCompressedSize, held+largest
	}
	if held > max(maxParquetBytes, maxPacking*stored) {
		return errLargePages
	}
	return nil
}

// checkPage returns the length of the page with which the rest of a column begins,
// and about how much memory it takes once decoded.
func checkPage(rest *io.SectionReader, column *format.ColumnMetaData) (length, memory int64, err error) {
	h, start, err := readPageHeader(rest)
	if err != nil {
		return 0, 0, err
	}
	size, unpacked, v2 := int64(h.CompressedPageSize), int64(h.UncompressedPageSize), h.DataPageHeaderV2.V
	if column.Codec == format.Snappy && (v2.IsCompressed.V || !v2.IsCompressed.Valid) {
		// A Snappy block opens with a length of its own.
		var block [binary.MaxVarintLen32]byte
		levels := int64(v2.RepetitionLevelsByteLength) + int64(v2.DefinitionLevelsByteLength)
		if n, _ := rest.ReadAt(block[:], start+levels); n > 0 && levels < size {
			stated, _ := binary.Uvarint(block[:n])
			unpacked = max(unpacked, int64(stated))
		}
	}
	values := int64(max(h.DataPageHeader.V.NumValues, v2.NumValues))
	if size < 0 || size > max(rest.Size(), uncheckedSize) || unpacked > max(column.TotalUncompressedSize, uncheckedSize) ||
		values > max(column.NumValues, uncheckedSize) ||
		int64(h.DictionaryPageHeader.V.NumValues) > max(unpacked, uncheckedSize) {
		return 0, 0, errors.New("it is larger than its column")
	}
	const valueSize = 6 // an index into the dictionary, and two levels
	return start + size, max(unpacked, valueSize*values), nil
}

// readPageHeader reads more until it has the whole header, whose statistics can be long.
func readPageHeader(rest *io.SectionReader) (h format.PageHeader, length int64, err error) {
	for size := int64(1 << 10); ; size *= 16 {
		data := make([]byte, min(size, rest.Size()))
		if _, err := rest.ReadAt(data, 0); err != nil {
			return h, 0, err
		}
		h = format.PageHeader{}
		if length, err = decodeThrift(data, &h); err == nil || size >= rest.Size() {
			return h, length, err
		}
	}
}
