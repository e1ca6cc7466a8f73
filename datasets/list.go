package datasets

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// maxListLine has room for the transcript of a day's recording.
const maxListLine = 4 << 20

// readText opens a file for as long as read runs.
func (f *file) readText(ctx context.Context, read func(*unpack.Stream) error) error {
	c, err := f.open()
	if err != nil {
		return err
	}
	defer c.Close()
	text, err := unpack.Open(ctx, &readAhead{content: c})
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	return read(text)
}

// eachLine calls use with the lines of a list that are not blank, trimmed, until it
// wants no more. Its error gets the file and line.
func eachLine(f *file, text *unpack.Stream, use func(line string, number int) (more bool, err error)) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxListLine)
	place := row{file: f, line: 1}
	for ; lines.Scan(); place.line++ {
		line := strings.TrimSpace(lines.Text())
		if line == "" {
			continue
		}
		if !utf8.ValidString(line) {
			return place.wrap(errNotUTF8)
		}
		if more, err := use(line, place.line); !more || err != nil {
			return place.wrap(err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return place.wrap(fmt.Errorf("the line is longer than %d MiB", maxListLine>>20))
	} else if err != nil {
		return fmt.Errorf("reading %s: %w", f.name, err)
	}
	return nil
}

// cutID splits a line into its first word and the rest.
func cutID(line string) (id, rest string) {
	end := strings.IndexFunc(line+" ", unicode.IsSpace)
	return line[:end], strings.TrimSpace(line[end:])
}
