package datasets

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/valyala/fastjson"

	"github.com/tokentape/tokentape/internal/strictjson"
)

func listOf(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestRowsPastALimitAreRefused(t *testing.T) {
	const first = `{"prompt":"a"}` + "\n"
	for name, c := range map[string]struct{ text, want string }{
		"values":          {first + `{"prompt":"a","x":` + listOf("[]", maxValues/2) + "}", ":2: the row has more than 2097152 values"},
		"values in text":  {first + `{"prompt":"a","tools":"` + listOf("1", maxValues+1) + `"}`, ":2: the row has more than 2097152 values"},
		"values in cell":  {"conversations\n\"" + listOf("1", maxValues+1) + `"`, ":2: the row has more than 2097152 values"},
		"turns":           {first + `{"prompt":` + listOf(`"a"`, maxTurns+1) + "}", ":2: the row has more than 131072 turns"},
		"fields":          {"prompt,x\na,1\n" + strings.Repeat(",", maxFields), ":3: the row has more than 65536 fields"},
		"unquoted fields": {"client_id\tpath\tsentence\n" + strings.Repeat("\t", maxFields), ":2: the row has more than 65536 fields"},
		"depth":           {first + `{"x":` + strings.Repeat("[", 301) + listOf("1", maxTreeValues) + strings.Repeat("]", 301) + "}", ":2: the row is nested deeper than 300"},
		"syntax":          {first + `{"x":` + listOf("1", maxTreeValues) + ",\n}", ":3: not valid JSON"},
	} {
		t.Run(name, func(t *testing.T) { failsWith(t, readError(t, writeRows(t, c.text), Options{}), c.want) })
	}
}

func TestSeparatorsInQuotesAreNotFields(t *testing.T) {
	text := strings.Repeat("a,", maxFields)
	equal(t, prompts(all(t, open(t, writeRows(t, "prompt,x\n\""+text+"\",1\n"), Options{}))), []string{text})
}

func TestTheLongestListOfHashIDsNeedsNoTree(t *testing.T) {
	const n = maxTokens / 16
	path := writeRows(t, `{"chat_id":1,"timestamp":0,"input_length":16777216,"output_length":1,"hash_ids":`+listOf("12345", n)+"}")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	d := open(t, path, Options{})
	runtime.ReadMemStats(&after)
	if each := (after.TotalAlloc - before.TotalAlloc) / n; each > 250 {
		t.Errorf("%d bytes were allocated for each id", each)
	}
	ids := all(t, d)[0].HashIDs
	equal(t, []int64{int64(len(ids)), ids[n-1]}, []int64{n, 12345})
}

func TestARowOfManyValuesGivesTheSameSample(t *testing.T) {
	const fields = `"ID": 7, "system": null, "tools": [ {"name": "f"} ], "messages": [{"role":"user","content":[{"type":"text","text":"\u00e9\n"}]},
		{"role":"assistant","content":null,"tool_calls":[{"function":{"name":"f","arguments":{"a": [1, true]}}}]},{"role":"tool","content":1.50}]}`
	equal(t, all(t, open(t, writeRows(t, `{"x":`+listOf("0", maxTreeValues)+","+fields), Options{})), all(t, open(t, writeRows(t, "{"+fields), Options{})))
}

// FuzzJSONText checks that a value reads the same with and without a tree.
func FuzzJSONText(f *testing.F) {
	f.Add([]byte(`{"a": [1.0, "\u00e9", null, {"A": true}], "a": {}, "\n": []}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		size := strictjson.Count(data)
		// The libraries differ on half a surrogate pair.
		if !json.Valid(data) || !utf8.Valid(data) || size.Depth == 0 || size.Depth > 20 || strings.Contains(strings.ToLower(string(data)), `\ud`) {
			return
		}
		data = []byte(strings.TrimSpace(string(data)))
		tree, _ := parseJSON(new(fastjson.Parser), data, size)
		text, _ := parseJSON(nil, data, strictjson.Counter{Values: maxValues})
		equal(t, flatten(text), flatten(tree))
	})
}

func flatten(v value) []string {
	if s, ok := v.text(); ok {
		return []string{s}
	}
	items, _ := v.list()
	found := v.keys()
	for _, key := range found {
		items = append(items, v.get(key))
	}
	for _, item := range items {
		found = append(found, flatten(item)...)
	}
	return found
}

func TestParquetPastALimitIsRefused(t *testing.T) {
	type listed struct {
		Prompt string   `parquet:"prompt"`
		Mask   []bool   `parquet:"mask,list"`
		Texts  []string `parquet:"texts,list,dict"`
	}
	long := parquetOf(t, []listed{{Prompt: "a"}, {Prompt: "b", Mask: make([]bool, maxValues+2048)}})
	// It is found before the group's first row is read.
	_, err := Open(t.Context(), writeRows(t, long), Options{})
	failsWith(t, err, "row 2: the row has more than 2097152 values")

	text := parquet.ByteArrayValue(make([]byte, 1<<20))
	var values parquet.Row
	for range 256 {
		values = append(values, text)
	}
	check(t, checkRowSize(values))
	failsWith(t, checkRowSize(append(values, text)), "larger than 256 MiB")
}

func TestParquetThatUnpacksPastTheLimitIsRefused(t *testing.T) {
	header, err := thrift.Marshal(new(thrift.CompactProtocol), &format.PageHeader{UncompressedPageSize: maxParquetBytes/2 + 1})
	check(t, err)
	column := format.ColumnChunk{MetaData: format.ColumnMetaData{TotalCompressedSize: int64(len(header)), TotalUncompressedSize: maxParquetBytes}}
	file := memoryContent{bytes.NewReader(header)}
	check(t, checkPages(t.Context(), file, format.RowGroup{Columns: []format.ColumnChunk{column}}))
	failsWith(t, checkPages(t.Context(), file, format.RowGroup{Columns: []format.ColumnChunk{column, column}}), "more than 256 MiB and 100 times")
}

func TestBlankLinesHeedTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	d, err := Open(ctx, writeRows(t, gzipped(t, `{"prompt":"a"}`+strings.Repeat("\n", 4<<20))), Options{})
	check(t, err)
	for _, err = range d.Samples() {
		cancel()
	}
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the reading ended with %v", err)
	}
}
