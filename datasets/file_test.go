package datasets

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"github.com/tokentape/tokentape/internal/skip"
)

func gzipped(t testing.TB, text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	check(t, errors.Join(err, w.Close()))
	return b.String()
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		lines = `{"prompt":"Café, or \"tea\"?","output_tokens":12}` + "\n" + `{"prompt":"b"}` + "\n"
		table = "prompt,output_tokens\n\"Café, or \"\"tea\"\"?\",12\nb,\n"
	)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(table)
	check(t, err)
	encoder, err := zstd.NewWriter(nil)
	check(t, err)
	want := []Sample{{Turns: []Turn{user(`Café, or "tea"?`)}, OutputTokens: 12}, {Row: 1, Turns: []Turn{user("b")}}}

	for name, text := range map[string]string{
		"JSON Lines":              lines,
		"CRLF and empty lines":    "\r\n" + strings.ReplaceAll(lines, "\n", "\r\n\r\n"),
		"an array with a BOM":     "\ufeff[" + strings.Replace(lines, "\n", ",", 1) + "]",
		"keys in another case":    strings.NewReplacer("prompt", "Prompt", "output_tokens", "outputTokens").Replace(lines),
		"gzip":                    gzipped(t, lines),
		"zstd":                    string(encoder.EncodeAll([]byte(lines), nil)),
		"CSV":                     table,
		"CSV in gzip with a BOM":  gzipped(t, "\ufeff"+table),
		"UTF-16":                  utf16,
		"carriage returns":        strings.ReplaceAll(table, "\n", "\r") + "\n",
		"a title and empty rows":  "My prompts,\n,\n" + table + ",\n\n",
		"a repeated header":       strings.Replace(table, "b,\n", "prompt,output_tokens\nb,\n", 1),
		"semicolons":              "sep=;\n Output Tokens ;PROMPT\n12.0;\"Café, or \"\"tea\"\"?\"\n;b",
		"tabs and a short record": "prompt\toutput_tokens\n\"Café, or \"\"tea\"\"?\"\t 12\nb\n",
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, writeRows(t, text), Options{})
			equal(t, all(t, d), want)
			ix, err := d.Index()
			check(t, err)
			last, err := ix.Sample(ix.Len() - 1)
			check(t, err)
			equal(t, last, want[1])
		})
	}
}

func TestCutArchiveIsAnError(t *testing.T) {
	for _, row := range []string{`{"prompt":"%d"}` + "\n", "%d\n"} {
		var text strings.Builder
		if row[0] != '{' {
			text.WriteString("prompt\n")
		}
		for i := range 20_000 {
			fmt.Fprintf(&text, row, i)
		}
		packed := gzipped(t, text.String())
		failsWith(t, readError(t, writeRows(t, packed[:len(packed)-500]), Options{}), "rows:", "unexpected EOF")
	}
}

func TestRowLimits(t *testing.T) {
	// Gzip members can be joined, which makes a long row cheap to write.
	filler := strings.Repeat(gzipped(t, strings.Repeat("a", 1<<20)), maxRowBytes>>20+1)
	for _, opening := range []string{"\n{\"prompt\":\"", "prompt\n\""} {
		failsWith(t, readError(t, writeRows(t, gzipped(t, opening)+filler), Options{}), "rows:2: the row is longer than 64 MiB")
	}
	deep := `{"prompt":` + strings.Repeat("[", 500) + strings.Repeat("]", 500) + "}"
	failsWith(t, readError(t, writeRows(t, deep), Options{}), "rows:1: the row is nested deeper")
}

func TestStoppingEarlyReadsNoFurther(t *testing.T) {
	d := open(t, writeRows(t, `{"prompt":"a"} {"prompt":""} {"prompt": broken`), Options{})
	for _, err := range d.Samples() {
		check(t, err)
		break
	}
	equal(t, d.Skipped(), map[string]int{})
}

func TestCancelStopsReading(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	d, err := Open(ctx, writeRows(t, `{"messages":["a"]}`), Options{})
	check(t, err)
	cancel()
	_, samplesErr := collect(d)
	_, indexErr := d.Index()
	if !errors.Is(samplesErr, context.Canceled) || !errors.Is(indexErr, context.Canceled) {
		t.Errorf("Samples gave %v and Index %v", samplesErr, indexErr)
	}
}

// checkCutter compares the rows of an array with encoding/json's, when they
// arrive a byte at a time.
func checkCutter(t *testing.T, data []byte) {
	splitter := rowSplitter{line: 1}
	scanner := bufio.NewScanner(iotest.OneByteReader(bytes.NewReader(data)))
	scanner.Buffer(nil, len(data)+1)
	scanner.Split(splitter.split)
	var got []string
	for scanner.Scan() {
		start := int(splitter.offset) - len(scanner.Bytes())
		equal(t, string(data[start:splitter.offset]), scanner.Text())
		equal(t, splitter.rowLine, 1+bytes.Count(data[:start], []byte("\n")))
		got = append(got, scanner.Text())
	}
	var items []json.RawMessage
	if json.Unmarshal(data, &items) != nil || items == nil {
		return
	}
	var want []string
	for _, item := range items {
		if !bytes.ContainsAny(item[:1], `{["`) {
			return
		}
		want = append(want, string(item))
	}
	check(t, scanner.Err())
	equal(t, got, want)
}

func TestCutterAgreesWithEncodingJSON(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var item func(depth int) any
	item = func(depth int) any {
		text := make([]byte, random.IntN(6))
		for i := range text {
			text[i] = "\\\"{}[],\na"[random.IntN(9)]
		}
		switch random.IntN(1 + min(depth, 2)) {
		case 1:
			return []any{item(depth - 1), 1.5, nil}
		case 2:
			return map[string]any{string(text): item(depth - 1)}
		}
		return string(text)
	}
	for i := range 500 {
		data, err := json.MarshalIndent([]any{item(4), item(4), item(4)}, "", strings.Repeat(" ", i%2))
		check(t, err)
		checkCutter(t, data)
	}
}

func FuzzCutter(f *testing.F) {
	f.Add([]byte(`[{"a":"\\\"]"}, ["}"],` + "\n" + `"\\"]`))
	f.Fuzz(checkCutter)
}

type memoryContent struct{ *bytes.Reader }

func (memoryContent) Close() error { return nil }

// FuzzText checks that whatever opens gives well-formed samples, and the same
// ones through an Index.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		`[{"id":1,"conversations":[{"from":"human","value":"<image>a"},{"from":"function_call","value":"{\"name\":\"f\"}"}],"tools":"[{\"name\":\"f\"}]"}]`,
		`{"messages":[{"role":"user","content":[{"type":"text","text":"a"},{"type":"image"}]}],"image":"data:image/gif;base64,R0lGODlhAQABAAAAACw="}`,
		`{"turns":[[{"content":"a"}]]}`, `{"instruction":"a","input":"b"}`, `{"url":"/v1/x","body":{"a":1}}`,
		`{"chat_id":1,"timestamp":0.5,"input_length":20,"output_length":2,"hash_ids":[1,2]}`,
		"title\nprompt;output_tokens\n\"a\";3\n", "client_id\tpath\tsentence\n1\ta.mp3\t\"b\n",
		"TIMESTAMP,ContextTokens,GeneratedTokens\n2024-05-10 00:00:00.5,1,2", "Timestamp,Session ID,Request tokens,Response tokens\n5,s,1,2",
	} {
		f.Add([]byte(seed))
	}
	for _, seed := range recordings {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if bytes.HasPrefix(data, []byte(parquetMagic)) {
			return
		}
		d := &Dataset{ctx: t.Context(), skipped: map[string]int{}}
		defer d.Close()
		d.useFiles([]*file{{
			name:    "rows",
			open:    func() (content, error) { return memoryContent{bytes.NewReader(data)}, nil },
			sibling: func(string) (string, error) { return "", skip.For("no files here") },
		}})
		if d.findFirstSample("rows") != nil {
			return
		}
		samples, err := collect(d)
		if len(samples) == 0 {
			t.Fatalf("it opened, but gave no sample: %v", err)
		}
		if err != nil {
			return
		}
		ix, err := d.Index()
		check(t, err)
		for _, s := range samples {
			if s.Tools != nil && !json.Valid(s.Tools) || s.Body != nil && !json.Valid(s.Body) {
				t.Fatalf("not JSON: %s%s", s.Tools, s.Body)
			}
			again, err := ix.Sample(s.Row)
			check(t, err)
			equal(t, again, s)
		}
	})
}

func TestAnImageAloneIsExplained(t *testing.T) {
	dir := files{"cat.png": pngOf(1)}.write(t)
	failsWith(t, readError(t, dir+"/cat.png", Options{}), "an image needs a prompt", `"image":"cat.png"`)
}
