package trace

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/spool"
)

const golden = "testdata/format1.jsonl"

func read(t testing.TB, content string) (*Trace, error) {
	trace, err := Open(t.Context(), []string{"-"}, Options{Format: "trace", Stdin: strings.NewReader(content)})
	if err == nil {
		t.Cleanup(func() { _ = trace.Close() })
	}
	return trace, err
}

func written(t testing.TB, trace *Trace) string {
	t.Helper()
	var out bytes.Buffer
	if err := trace.Write(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// The golden file is never made again: a change that it does not survive needs a
// new format.
func TestFormat1(t *testing.T) {
	trace := open(t, Options{}, golden)
	system := strings.Repeat("Be brief. ", 30)
	chat := func(rest string) *Body {
		return bodyOf(`{"model":"m","messages":[{"role":"system","content":"` + system + `"},{"role":"user","content":"<b>é?"}` + rest + `]}`)
	}
	got := all(trace)
	equal(t, got[:4], []*Request{
		{
			ID: "run/0", Method: "POST", Target: chatPath, Header: load.JSONHeader, Body: chat(""), Conversation: "run/0", Session: "run/0", Followers: 1,
			Input: capture.Count{Tokens: 70, Source: capture.FromEngine}, Output: capture.Count{Tokens: 2, Source: capture.Estimated},
		},
		{
			ID: "run/1", At: 1500*ms + 1, Method: "POST", Target: chatPath, Header: load.JSONHeader, HangUp: 80 * ms,
			Body:   chat(`,{"role":"assistant","content":"Yes."},{"role":"user","content":"Why?"}`),
			Parent: "run/0", Conversation: "run/0", Session: "run/0", Think: 1200 * ms, ReplyTurn: 2,
		},
		{
			ID: "clip", At: 2 * time.Second, Method: "POST", Target: "/v1/audio/transcriptions", NeedsModel: true, Conversation: "clip", Session: "clip",
			Header: []capture.Header{{Name: "Content-Type", Value: "audio/basic"}, {Name: "Accept", Value: "\xe9"}},
			Body:   bodyOf("\x00\xff\xfe"), Reference: "HELLO", Audio: 375 * time.Microsecond,
		},
		{ID: "list", At: 2 * time.Second, Method: "GET", Target: "/v1/models", Conversation: "list", Session: "list"},
	})
	equal(t, len(strings.Fields(promptOf(got[4]))), 20)
	equal(t, len(strings.Fields(promptOf(got[5]))), 7)
	equal(t, trace.Warnings(), []string{"Made for a test."})
	equal(t, trace.Fingerprint(), "7eef6879a0f71299")
	equal(t, written(t, trace), string(must(os.ReadFile(golden))))
}

// randomRequests mixes JSON, forms and noise that share long stretches.
func randomRequests(random *rand.Rand) []Request {
	noise := func(n int) string {
		alphabet := []string{"a", " ", `"`, `\`, `\"`, "é", "\u2028", "\r\n", "--", "\xff", "\x00", "\xed\xa0\x80"}
		alphabet = alphabet[:1+random.IntN(len(alphabet))]
		var s strings.Builder
		for range random.IntN(n) {
			s.WriteString(alphabet[random.IntN(len(alphabet))])
		}
		return s.String()
	}
	pool := []string{noise(5), noise(600), noise(600), noise(3000), strings.Repeat(noise(20), 4000)}
	var list []Request
	var at time.Duration
	for i := range 1 + random.IntN(12) {
		a, b := pool[random.IntN(len(pool))], pool[random.IntN(len(pool))]
		at += time.Duration(random.Int64N(1 << random.IntN(52)))
		r := Request{ID: strconv.Itoa(i) + noise(3), At: at, Target: "/x", Reference: noise(9), Body: bodyOf([]string{
			a, `{"a":"` + a + `","b":"` + b + `"}`, "--x\r\nA: b\r\n\r\n" + a + "\r\n--x\r\n\r\n" + b + "\r\n--x--",
		}[random.IntN(3)])}
		list = append(list, r)
	}
	return list
}

func TestEveryByteSurvives(t *testing.T) {
	for seed := range uint64(30) {
		made := must(Of(randomRequests(rand.New(rand.NewPCG(seed, 1)))))
		name := []string{"t.jsonl", "t.jsonl.gz", "t.ZST"}[seed%3]
		back := open(t, Options{}, saved(t, made, name))
		equal(t, all(back), all(made))
		equal(t, written(t, back), written(t, made))
		equal(t, back.Fingerprint(), made.Fingerprint())
	}
}

func TestWhatRecursIsWrittenOnce(t *testing.T) {
	image, prompt := strings.Repeat("QUJD", 5000), strings.Repeat("word ", 40)
	var list []Request
	for i := range 100 {
		list = append(list,
			Request{ID: fmt.Sprint("a", i), Target: "/", Body: bodyOf(fmt.Sprintf(`{"n":%d,"url":"%s"}`, i, image))},
			Request{ID: fmt.Sprint("b", i), Target: "/", Body: bodyOf(`{"prompt":"` + prompt + `"}`)})
	}
	text := written(t, must(Of(list)))
	equal(t, strings.Count(text, image), 1)
	equal(t, strings.Count(text, prompt), 1)
	s := must(load.NewSpool(nil))
	defer s.Close()
	for r, err := range must(newReader(t.Context(), "test", strings.NewReader(text), s)).requests {
		must(s.KeepBody(must(r, err).Body))
	}
	if held := s.Bodies.Size(); held > 2*int64(len(image)) {
		t.Errorf("the spool holds %d bytes for an image of %d", held, len(image))
	}
}

func TestCutOffFilesAreRefused(t *testing.T) {
	trace := open(t, Options{}, golden)
	for _, name := range []string{"t.jsonl", "t.gz", "t.zst"} {
		whole := strings.TrimSuffix(string(must(os.ReadFile(saved(t, trace, name)))), "\n")
		for size := 0; size < len(whole); size += 1 + min(size, len(whole)-size)/16 {
			_, err := read(t, whole[:size])
			if size < 10 && err != nil {
				continue // too short to be known as compressed
			}
			failsWith(t, err, "cut off")
		}
	}
}

func TestBrokenLinesAreNamed(t *testing.T) {
	const head, end = `{"tokentape_trace":1}` + "\n", "\n" + `{"end":true}`
	for content, want := range map[string]string{
		`{"tokentape_trace":3,"warnings":{}}`: "format 3 and this tokentape reads up to 2; upgrade",
		`{"prompt":"hi"}`:                     "stdin:1: not a trace",
		`{"tokentape_trace":1}` + " {}":       "stdin:1: the line holds more than one",
		head + end:                            "stdin has no request to send",
		head + `{"target":"/"}` + end + end:   "stdin:4: the file goes on",
	} {
		_, err := read(t, content)
		failsWith(t, err, want)
	}
	for line, want := range map[string]string{
		`{"target":"/","bdoy":"x"}`:                                              `unknown field "bdoy"`,
		`{"target":"/"`:                                                          "ends inside its JSON value",
		`{"target":"/"} {"target":"/"}`:                                          "more than one JSON value",
		`[1]`:                                                                    "a JSON array stands where",
		`{"target":"/","reply_turn":"1"}`:                                        `"reply_turn" cannot be a JSON string`,
		`{"target":"http://elsewhere/"}`:                                         "is not a path",
		`{"target":"/","at":-1}`:                                                 "not a number of seconds",
		`{"target":"/","at":1790000000}`:                                         "not a number of seconds",
		`{"target":"/","headers":{"A":"b"}}`:                                     "[name, value] pairs",
		`{"target":"/","body":{"prompt":"x"}}`:                                   "tojson",
		`{"target":"/","text":"x"}`:                                              `its bytes in "body"`,
		"{\"target\":\"/\",\"body\":\"\xe9\"}":                                   "not UTF-8",
		`{"target":"/","body":[{"part":"ab"}]}`:                                  "no earlier line holds",
		`{"part":"ab","text":"x"}`:                                               "changed or damaged",
		`{"target":"/","body":"x","shape":{}}`:                                   "only one of",
		`{"target":"/","shape":{"dialect":"morse"}}`:                             "morse",
		`{"target":"/","output":{"tokens":3}}`:                                   "not engine, tokenizer or estimate",
		`{"target":"/","filler":{"backend":"openai"}}`:                           "cannot be built",
		`{"target":"/","filler":{"backend":"openai","tokens":9,"hash_ids":[1]}}`: "without",
	} {
		_, err := read(t, head+line+end)
		failsWith(t, err, "stdin:2: ")
		failsWith(t, err, want)
	}
}

func TestATinyFileCannotAskForAHugeBody(t *testing.T) {
	part := strings.Repeat("x", 1<<20)
	name := fmt.Sprintf("%x", spool.DigestOf([]byte(part)))
	_, err := read(t, fmt.Sprintf("{\"tokentape_trace\":1}\n{\"part\":%q,\"text\":%q}\n{\"target\":\"/\",\"body\":[%s\"\"]}\n{\"end\":true}",
		name, part, strings.Repeat(`{"part":"`+name+`"},`, 513)))
	failsWith(t, err, "larger than 512 MiB")
}

func TestAReadErrorIsNotTakenForTheEnd(t *testing.T) {
	_, err := Open(t.Context(), []string{"-"}, Options{Format: "trace", Stdin: iotest.ErrReader(errors.New("disk on fire"))})
	failsWith(t, err, "disk on fire")
}

func TestEditedFiles(t *testing.T) {
	trace := open(t, Options{}, file(t, "edited.txt",
		"\ufeff\r", ` { "warnings": [], "tokentape_trace": 1 }`+"\r", "",
		`{"at": 2, "target": "/b", "body": "late"}`+"\r",
		`{"at": 1e-05, "target": "/a", "body": ["ear", {"base64": "bHk="}]}`,
		`{"end": true}`, ""))
	equal(t, column(trace, textOf), []string{"early", "late"})
	equal(t, times(trace), []time.Duration{10 * time.Microsecond, 2 * time.Second})
	equal(t, ids(trace), []string{"5", "4"})
}

func TestATraceSavedAsUTF16(t *testing.T) {
	trace := open(t, Options{}, golden)
	encoded := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(written(t, trace)))
	equal(t, open(t, Options{Stdin: strings.NewReader(encoded)}, "-").Fingerprint(), trace.Fingerprint())
}

func TestCompressedMediaTakesItsOwnSize(t *testing.T) {
	image := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	body := bodyOf(`{"url":"` + base64.StdEncoding.EncodeToString(image) + `"}`)
	path := saved(t, must(Of([]Request{{ID: "a", Target: "/", Body: body}, {ID: "b", Target: "/", Body: body}})), "t.zst")
	if size := must(os.Stat(path)).Size(); size > int64(len(image))*102/100 {
		t.Errorf("an image of %d bytes took %d", len(image), size)
	}
}

func TestAFailedWriteLeavesWhatWasThere(t *testing.T) {
	path := file(t, "trace.jsonl.zst", "precious")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	builds := 0
	trace := must(Of([]Request{{ID: "a", Target: "/", Body: NewBody(func() ([]byte, error) {
		if builds++; builds == 3 {
			cancel()
		}
		return []byte("x"), nil
	})}, {ID: "b", Target: "/"}}))
	if err := trace.WriteFile(ctx, path); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
	equal(t, string(must(os.ReadFile(path))), "precious\n")
	equal(t, len(must(os.ReadDir(filepath.Dir(path)))), 1)
}

func TestNoTemporaryFileStays(t *testing.T) {
	good, bad, dir := `{"prompt":"a"}`, `{"prompt":"a"}`+"\n{", t.TempDir()
	t.Setenv("TMPDIR", dir)
	_, err := Open(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(bad)})
	failsWith(t, err, "stdin:2")
	if err := open(t, Options{Stdin: strings.NewReader(good)}, "-").Close(); err != nil {
		t.Error(err)
	}
	equal(t, len(must(os.ReadDir(dir))), 0)
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// A process that is killed removes nothing, so its files must have no names.
func TestPipedRowsAreInNoNamedFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	named := -1
	rows := io.MultiReader(strings.NewReader(strings.Repeat(`{"prompt":"a"}`, 10_000)), readerFunc(func([]byte) (int, error) {
		named = len(must(os.ReadDir(dir)))
		return 0, io.EOF
	}))
	equal(t, open(t, Options{Stdin: rows, NumPrompts: 3}, "-").Len(), 3)
	equal(t, named, 0)
}

// Whatever is accepted must be written and read again as the same load.
func FuzzRead(f *testing.F) {
	f.Add(string(must(os.ReadFile(golden))))
	f.Add(strings.Replace(string(must(os.ReadFile("testdata/format2.jsonl"))), "1.5", "2", 1))
	f.Add("{\"tokentape_trace\":1}\n{\"at\":1e-3,\"target\":\"/\",\"body\":[\"a\",{\"base64\":\"/w==\"}]}\n{\"end\":true}")
	f.Fuzz(func(t *testing.T, content string) {
		trace, err := read(t, content)
		if err != nil || trace.Len() > 1000 {
			return
		}
		if _, err := trace.CachedShare(t.Context()); err != nil {
			t.Fatal(err)
		}
		back, err := read(t, written(t, trace))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, back.Fingerprint(), trace.Fingerprint())
		equal(t, ids(back), ids(trace))
	})
}
