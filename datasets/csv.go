package datasets

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	return reader
}

func isBlank(fields []string) bool {
	return !slices.ContainsFunc(fields, func(s string) bool { return strings.TrimSpace(s) != "" })
}

func readCSV(f *file, text *unpack.Stream, isHeader func(*row) bool, next emit) error {
	header := findHeader(text.Head, isHeader)
	line := &cells{header: header.names}
	r := row{value: value{line}, file: f, line: header.line}
	if !isHeader(&r) {
		// The reader of the kind can say which column is missing.
		if !next(&r) {
			return nil
		}
		return r.wrap(errors.New("no line names the columns of a known dataset"))
	}
	if _, err := text.Discard(header.end); err != nil {
		return r.wrap(err)
	}
	bounded := &io.LimitedReader{R: text}
	read := quotedRecords(bounded, header.separator)
	if header.separator == '\t' && !header.quoted && commonVoiceKind.is(&r) {
		read = literalRecords(bounded)
	}
	for {
		bounded.N = maxRowBytes
		fields, number, err := read()
		line.fields, r.line = fields, header.line+number
		switch {
		case bounded.N == 0:
			return r.wrap(errLongRow)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return r.wrap(err)
		case isBlank(fields), slices.Equal(fields, header.names): // files joined with cat repeat the header
			continue
		case slices.ContainsFunc(fields, func(s string) bool { return !utf8.ValidString(s) }):
			return r.wrap(errNotUTF8)
		case !isBlank(fields[min(len(fields), len(header.names)):]):
			return r.wrap(fmt.Errorf("the row has %d fields and the header %d; put double quotes round a field that holds %q",
				len(fields), len(header.names), header.separator))
		}
		if !next(&r) {
			return nil
		}
	}
}

// records returns the fields of the next record and the line where it begins.
type records func() (fields []string, line int, err error)

func quotedRecords(r io.Reader, separator rune) records {
	reader := newCSVReader(&fieldLimiter{Reader: r, separator: byte(separator)}, separator)
	line := 0
	return func() ([]string, int, error) {
		fields, err := reader.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, bad.StartLine, fmt.Errorf("%w; put double quotes round the field and double those inside it", bad.Err)
		}
		if len(fields) > 0 {
			line, _ = reader.FieldPos(0)
		}
		return fields, line, err
	}
}

// fieldLimiter fails at a record with more than maxFields, for each of which
// encoding/csv would take 40 bytes before we see any.
type fieldLimiter struct {
	io.Reader
	separator  byte
	separators int
	quoted     bool
}

func (l *fieldLimiter) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	for i, b := range p[:n] {
		switch {
		case b == '"':
			l.quoted = !l.quoted
		case l.quoted:
		case b == '\n':
			l.separators = 0
		case b == l.separator:
			if l.separators++; l.separators >= maxFields {
				return i, errManyFields
			}
		}
	}
	return n, err
}

// literalRecords splits lines at tabs, for files in which a quote is only text.
func literalRecords(r io.Reader) records {
	reader := bufio.NewReader(r)
	line := 0
	return func() ([]string, int, error) {
		text, err := reader.ReadString('\n')
		if err == io.EOF && text != "" {
			err = nil
		}
		line++
		if strings.Count(text, "\t") >= maxFields {
			return nil, line, errManyFields
		}
		return strings.Split(strings.TrimRight(text, "\r\n"), "\t"), line, err
	}
}
