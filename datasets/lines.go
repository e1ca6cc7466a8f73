package datasets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

var (
	textName      = regexp.MustCompile(`(?i)\.txt(\.gz|\.zst)?$`)
	jsonLinesName = regexp.MustCompile(`(?i)\.(jsonl|ndjson)(\.gz|\.zst)?$`)
	// jsonOpening tells JSON from a prompt such as "[INST] Hello".
	jsonOpening = regexp.MustCompile(`^(\{\s*["}]|\[\s*["{\[\]])`)
	sentenceEnd = regexp.MustCompile(`[.?!]\s*$`)
	// clipEntry matches a line of a list of clips, such as "a.wav|Some words."
	clipEntry = regexp.MustCompile(`(?i)^\S+\.(wav|flac|mp3|ogg|opus|m4a|webm)(\s*$|[|\t, ])`)
)

// isPromptList reports whether a file has one prompt a line. Only its name can tell
// such a file from a table that we do not know, or from any other text.
func isPromptList(name string, head []byte, isHeader func(*row) bool) bool {
	start := bytes.TrimSpace(head)
	if !textName.MatchString(name) || jsonOpening.Match(start) || !isHeader(&row{value: value{""}}) {
		return false
	}
	// A prompt may have a header's word between its commas, but a header ends no sentence.
	names := findHeader(head, isHeader).names
	if isHeader(&row{value: value{&cells{header: names}}}) && !sentenceEnd.MatchString(names[len(names)-1]) {
		return false
	}
	lines := bytes.SplitN(start, []byte("\n"), 4)
	lines = lines[:min(3, len(lines))]
	tabs := bytes.Count(lines[0], []byte("\t"))
	return tabs == 0 || len(lines) == 1 || slices.ContainsFunc(lines, func(line []byte) bool { return bytes.Count(line, []byte("\t")) != tabs })
}

// readLines gives each line that is not blank as a row of bare text.
func readLines(f *file, text *unpack.Stream, next emit) error {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(nil, maxRowBytes)
	r := row{file: f}
	for r.line = 1; scanner.Scan(); r.line++ {
		switch line := scanner.Bytes(); {
		case len(bytes.TrimSpace(line)) == 0:
			continue
		case !utf8.Valid(line):
			return r.wrap(errNotUTF8)
		case r.isNull() && clipEntry.Match(line):
			return r.wrap(fmt.Errorf(`%w: it lists clips, not prompts; give it a header that names the columns "audio" and "text"`, errUnknownKind))
		}
		if r.value = (value{scanner.Text()}); !next(&r) {
			return nil
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return r.wrap(errLongRow)
	}
	return r.wrap(scanner.Err())
}
