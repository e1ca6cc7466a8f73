package datasets

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/store/unpack"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// parserLife is how many bytes one parser reads.
const parserLife = 4 << 20

// readJSON reads one array of rows, or rows that follow each other as in JSON Lines.
func readJSON(f *file, text *unpack.Stream, next emit) error {
	var (
		parser   fastjson.Parser
		parsed   int
		splitter = rowSplitter{line: 1}
		r        = row{file: f, offset: -1}
	)
	if isListPerLine(text.Head) {
		splitter.state = inLines
	}
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 256<<10), maxRowBytes)
	scanner.Split(splitter.split)
	for scanner.Scan() {
		r.raw, r.line = scanner.Bytes(), splitter.rowLine
		// Each node of a parser keeps the room of the longest list that it ever held.
		if parsed += len(r.raw); parsed > parserLife {
			parser, parsed = fastjson.Parser{}, 0
		}
		if text.Direct {
			r.offset = splitter.offset - int64(len(r.raw))
		}
		if err := r.parse(&parser); err != nil {
			return cmp.Or(r.wrap(scanner.Err()), err) // a failed read leaves half a row
		}
		if !next(&r) {
			return nil
		}
	}
	r.line = splitter.line
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return r.wrap(errLongRow)
	}
	return r.wrap(scanner.Err())
}

// isListPerLine reports whether JSON Lines begin with two rows that are lists.
func isListPerLine(head []byte) bool {
	first, rest, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	if !bytes.HasPrefix(first, []byte("[")) || !bytes.HasPrefix(bytes.TrimSpace(rest), []byte("[")) || !json.Valid(first) {
		return false
	}
	// Two arrays of rows, joined with cat, are not that.
	item := gjson.GetBytes(first, "0")
	return item.Type == gjson.String || item.IsArray() || item.IsObject() && speakerOf(textValue(item)) != ""
}

// parse sets the row's value from its raw JSON.
func (r *row) parse(parser *fastjson.Parser) error {
	if !utf8.Valid(r.raw) {
		return r.wrap(errNotUTF8)
	}
	var size strictjson.Counter
	if len(r.raw) > maxTreeValues { // a shorter row is not worth counting
		size.Add(r.raw)
	}
	if size.Values > maxValues && size.Values-shortListsOfHashIDs(r.raw) > maxValues {
		return r.wrap(errManyValues)
	}
	var ok bool
	if r.value, ok = parseJSON(parser, r.raw, size); ok {
		return nil
	}
	// fastjson's message gives no position, and quotes the user's text.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(r.raw, new(json.RawMessage)))
	if !ok {
		return r.wrap(fmt.Errorf("the row is nested deeper than %d levels", fastjson.MaxDepth))
	}
	r.line += bytes.Count(r.raw[:max(syntax.Offset-1, 0)], []byte("\n"))
	return r.wrap(fmt.Errorf("not valid JSON: %w", syntax))
}

// shortListsOfHashIDs counts the numbers in those lists of hash ids that are each
// within maxValues. A whole session has many such lists, which are read one by one.
func shortListsOfHashIDs(raw []byte) (values int) {
	for {
		_, list, found := bytes.Cut(raw, []byte(`"hash_ids"`))
		if !found {
			return values
		}
		raw = bytes.TrimLeft(list, "0123456789,:[ \t\r\n")
		if n := bytes.Count(list[:len(list)-len(raw)], []byte(",")); n < maxValues {
			values += n
		}
	}
}

func parseJSON(parser *fastjson.Parser, data []byte, size strictjson.Counter) (_ value, ok bool) {
	if size.Values <= maxTreeValues {
		v, err := parser.ParseBytes(data)
		return jsonValue(v), err == nil
	}
	if size.Depth > fastjson.MaxDepth || !gjson.ValidBytes(data) {
		return value{}, false
	}
	return value{&jsonText{raw: string(data)}}, true
}

// unpacked returns what a string of the row holds as JSON, since tables keep nested
// data that way, and any other value as it is. Past maxValues it returns null, and
// rowDecoder.sample refuses the row.
func (r *row) unpacked(v value) value {
	s := v.label()
	if !strings.HasPrefix(s, "[") && !strings.HasPrefix(s, "{") {
		return v
	}
	data := []byte(s)
	size := strictjson.Count(data)
	if r.unpackedValues += size.Values; r.unpackedValues > maxValues {
		return value{}
	}
	if parsed, ok := parseJSON(new(fastjson.Parser), data, size); ok {
		return parsed
	}
	return v
}
