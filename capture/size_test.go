package capture

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func folderSize(t testing.TB, dir string) (total int64) {
	t.Helper()
	for _, file := range glob(t, dir, "*") {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		}
	}
	return total
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// tenTurns returns the requests of conversations that take turns, each with its
// whole history and, before that, a field that changes in length.
func tenTurns(t testing.TB, conversations [][]string) (bodies [][]byte) {
	const atOnce = 8
	for group := range slices.Chunk(conversations, atOnce) {
		for turn := range 10 {
			for _, texts := range group {
				request := struct {
					Seed     int       `json:"seed"`
					Messages []message `json:"messages"`
					Stream   bool      `json:"stream"`
				}{Seed: 1 << (3 * turn), Stream: true}
				for i, text := range texts[:2*turn+1] {
					request.Messages = append(request.Messages, message{[]string{"user", "assistant"}[i%2], text})
				}
				body, err := json.Marshal(request)
				must(t, err)
				bodies = append(bodies, body)
			}
		}
	}
	return bodies
}

// storedShare writes the requests, so many to a commit, and returns the size of
// the folder over theirs.
func storedShare(t *testing.T, bodies [][]byte, perCommit int) float64 {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	raw := 0
	for n, body := range bodies {
		x := numbered(n)
		x.Request.Body, x.Reply.Body = body, nil
		w.Write(x)
		if raw += len(body); n%perCommit == perCommit-1 {
			must(t, w.Flush())
		}
	}
	must(t, w.Close())
	got := collect(t, open(t, dir), allBodies)
	if !slices.EqualFunc(got, bodies, func(x *Exchange, body []byte) bool { return bytes.Equal(x.Request.Body, body) }) {
		t.Fatal("the bodies came back changed")
	}
	t.Logf("%d requests, %d to a commit: %d bytes in %d, %.1f times fewer", len(bodies), perCommit, raw, folderSize(t, dir), float64(raw)/float64(folderSize(t, dir)))
	return float64(folderSize(t, dir)) / float64(raw)
}

func shareGPT(t testing.TB) (conversations [][]string) {
	data, err := os.ReadFile(testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"))
	must(t, err)
	var rows []struct {
		Conversations []struct{ From, Value string }
	}
	must(t, json.Unmarshal(data, &rows))
	// Few have ten turns, so their exchanges of question and answer are strung together.
	var texts []string
	for _, row := range rows {
		for i := 1; i < len(row.Conversations); i++ {
			if question, answer := row.Conversations[i-1], row.Conversations[i]; question.From == "human" && answer.From == "gpt" {
				texts = append(texts, question.Value, answer.Value)
			}
		}
	}
	return slices.Collect(slices.Chunk(texts[:len(texts)/20*20], 20))
}

func TestRealConversationsTakeATenth(t *testing.T) {
	bodies := tenTurns(t, shareGPT(t)[:48])
	for _, perCommit := range []int{len(bodies), 50, 3} {
		if share := storedShare(t, bodies, perCommit); share > 0.1 {
			t.Errorf("the capture takes %.3f of the requests' bytes", share)
		}
	}
}

func TestAnUnstreamedReplyAndItsQuotationAreStoredOnce(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	const size, turns = 30_000, 20
	turn := func(n int) *Exchange {
		x := numbered(n)
		x.Request.Body = append([]byte("you said: "), noise(byte(n), size)...)
		x.Reply = Reply{Body: append([]byte("I say: "), noise(byte(n+1), size)...)}
		x.Usage.Output.Tokens = size / 4
		return x
	}
	for n := range turns {
		w.Write(turn(n))
	}
	must(t, w.Close())
	got := collect(t, open(t, dir), allBodies)
	for n := range turns {
		wantEqual(t, got[n], turn(n))
	}
	if stored := folderSize(t, dir); stored > size*turns*12/10 {
		t.Errorf("%d replies of %d bytes take %d", turns, size, stored)
	}
}

// Text that cannot be compressed leaves only deduplication: nineteen messages are
// sent a hundred times in all.
func TestHistoryIsStoredOnce(t *testing.T) {
	conversations := make([][]string, 16)
	for c := range conversations {
		for m := range 19 {
			conversations[c] = append(conversations[c], base64.StdEncoding.EncodeToString(noise(byte(c), 60_000)[m*3000:][:3000]))
		}
	}
	if share := storedShare(t, tenTurns(t, conversations), 16); share > 0.19*1.15 {
		t.Errorf("the capture takes %.3f of the requests' bytes", share)
	}
}

func TestLargeUploads(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	const size = 2*4<<20 + 12345
	upload := func(n int) *Exchange {
		x := numbered(n)
		x.Request.Body = append([]byte(strings.Repeat("-", 100*n)), noise(1, size)...)
		return x
	}
	w.Write(upload(0))
	w.Write(upload(1))
	must(t, w.Close())
	got := collect(t, open(t, dir), allBodies)
	if len(got) != 2 || !bytes.Equal(got[0].Request.Body, upload(0).Request.Body) || !bytes.Equal(got[1].Request.Body, upload(1).Request.Body) {
		t.Fatal("the uploads came back changed")
	}
	if stored := folderSize(t, dir); stored > size*115/100 {
		t.Errorf("the same %d bytes, sent twice, take %d", size, stored)
	}
}

// prose returns text that compresses about as English does.
func prose(random *rand.Rand, size int) []byte {
	zipf := rand.NewZipf(random, 1.1, 2, 20_000)
	var text []byte
	for len(text) < size {
		text = append(strconv.AppendUint(text, zipf.Uint64()*7919, 26), ' ')
	}
	return text[:size]
}

// streamed returns a reply of so many 200-byte chunks.
func streamed(random *rand.Rand, chunks int) (r Reply) {
	r = Reply{Status: 200, Streamed: true}
	id := random.Uint64()
	for range chunks {
		r.End += time.Duration(45_000+random.IntN(10_000)) * time.Microsecond
		frame := fmt.Sprintf(`data: {"id":"chatcmpl-%016x","object":"chat.completion.chunk","created":1772366400,"model":"small","choices":[{"index":0,"delta":{"content":"%s"},"logprobs":null,"finish_reason":null}]}`+"\n\n", id, prose(random, 5))
		r.Body = append(r.Body, frame...)
		r.Chunks, r.Events = append(r.Chunks, Chunk{r.End, len(frame)}), append(r.Events, Event{At: r.End})
	}
	return r
}

func BenchmarkWrite(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	text, audio := prose(random, 8<<20), noise(1, 32<<20)
	replies := make([]Reply, 50)
	for i := range replies {
		replies[i] = streamed(random, 200)
	}
	// Stamping a body every 64 bytes keeps it from being one that was seen before.
	fresh := func(from []byte, n, size int) []byte {
		body := bytes.Clone(from[n*size%(len(from)-size):][:size])
		for at := 0; at+4 < size; at += 64 {
			binary.LittleEndian.PutUint16(body[at:], uint16(n*size/len(from)))
		}
		return body
	}
	for name, fill := range map[string]func(x *Exchange, n int){
		"unstreamed 2KB": func(x *Exchange, n int) {
			x.Request.Body, x.Reply = fresh(text, n, 2048), Reply{Body: fresh(text, n+1000, 500)}
		},
		"same 2KB":        func(x *Exchange, _ int) { x.Request.Body, x.Reply.Body = text[:2048:2048], text[:2048:2048] },
		"200 chunks":      func(x *Exchange, n int) { x.Request.Body, x.Reply = fresh(text, n, 500), replies[n%len(replies)] },
		"upload of 8 MiB": func(x *Exchange, n int) { x.Request.Body = fresh(audio, n, 8<<20) },
	} {
		b.Run(name, func(b *testing.B) {
			w, err := Create(b.TempDir(), Run{}, WriterOptions{MaxSize: 1 << 30})
			must(b, err)
			template, queued := numbered(0), 0
			for n := range b.N {
				x := *template
				x.Number, x.Start = uint64(n), epoch.Add(time.Duration(n)*50*time.Microsecond)
				fill(&x, n)
				if queued += int(footprint(&x)); queued > 32<<20 {
					must(b, w.Flush())
					queued = 0
				}
				w.Write(&x)
			}
			must(b, w.Close())
		})
	}
}

// BenchmarkRead reads exchanges of 100 chunks. With -benchtime 1000000x it shows a million.
func BenchmarkRead(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	text := prose(random, 8<<20)
	replies := make([]Reply, 500)
	for i := range replies {
		replies[i] = streamed(random, 100)
	}
	for name, q := range map[string]Query{"figures": {}, "bodies": allBodies} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			w := create(b, dir, WriterOptions{})
			for n := range b.N {
				x := numbered(n)
				x.Request.Body, x.Reply = text[n*997%(len(text)-1000):][:1000:1000], replies[n%len(replies)]
				if w.Write(x); n%1000 == 0 {
					must(b, w.Flush())
				}
			}
			must(b, w.Close())
			b.ResetTimer()
			for _, err := range open(b, dir).Exchanges(q) {
				must(b, err)
			}
		})
	}
}
