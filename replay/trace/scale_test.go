package trace

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/load"
)

// prose returns so many words, which the name decides.
func prose(name string, words int) string {
	var seed [32]byte
	copy(seed[:], name)
	random, list := rand.New(rand.NewChaCha8(seed)), make([]string, words)
	for i := range list {
		list[i] = strconv.FormatInt(1300+random.Int64N(40000), 36)
	}
	return strings.Join(list, " ")
}

// chatOf gives the texts the roles of a system prompt and of turns that alternate.
func chatOf(texts ...string) *Body {
	messages := []map[string]string{{"role": "system", "content": texts[0]}}
	for i, text := range texts[1:] {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	return bodyOf(`{"model":"m","messages":` + string(must(json.Marshal(messages))) + `}`)
}

// agents returns n sessions, 10 s apart. In each, a root spawns two sub-agents, which
// have a brief in common, and waits for them. All share the start of a system prompt.
func agents(n int) (list []Request) {
	for i := range n {
		s, at := "s"+strconv.Itoa(i), time.Duration(i)*10*time.Second
		system, task := prose("rules", 400)+" "+prose(s+"folder", 200), prose(s+"task", 200)
		helper, brief := prose("helper", 300), prose(s+"brief", 200)
		ids := []capture.ClientID{{Role: capture.SessionID, Place: "header:session-id", Hash: s}}
		list = append(list,
			Request{ID: s, At: at, Body: chatOf(system, task), ClientIDs: ids},
			Request{ID: s + "a", At: at + 2*time.Second, SpawnedBy: s, Think: 100 * ms, Body: chatOf(helper, brief+" "+prose(s+"a", 200))},
			Request{ID: s + "b", At: at + 3*time.Second, SpawnedBy: s, Think: 200 * ms, Body: chatOf(helper, brief+" "+prose(s+"b", 200))},
			Request{ID: s + "z", At: at + 7*time.Second, Parent: s, Joins: []string{s + "a", s + "b"}, Think: 300 * ms, Body: chatOf(system, task, prose(s+"reply", 100), prose(s+"results", 200)), ClientIDs: ids},
		)
	}
	for i := range list {
		list[i].Input = capture.Count{Tokens: len(textOf(&list[i])) / 4, Source: capture.FromEngine}
	}
	return list
}

// agentsAsFiller has the prefixes of agents, with a hash id for each hundred words.
func agentsAsFiller(t *testing.T, n int) string {
	lines := []string{`{"tokentape_trace":2}`}
	for i, r := range agents(n) {
		own := 100 * (i/4 + 1)
		ids := [][]int{
			{1, 2, 3, 4, own, own + 1, own + 2, own + 3}, {5, 6, 7, own + 4, own + 5, own + 6, own + 7},
			{5, 6, 7, own + 4, own + 5, own + 8, own + 9}, {1, 2, 3, 4, own, own + 1, own + 2, own + 3, own + 10},
		}[i%4]
		tokens := 100*len(ids) + i%4/3*200
		lines = append(lines, string(must(json.Marshal(map[string]any{
			"id": r.ID, "at": r.At.Seconds(), "target": chatPath, "parent": r.Parent, "spawned_by": r.SpawnedBy, "joins": r.Joins,
			"input":  map[string]any{"tokens": tokens, "source": "engine"},
			"filler": map[string]any{"backend": "openai-chat", "tokens": tokens, "block_tokens": 100, "hash_ids": ids, "seed": own},
		}))))
	}
	return file(t, "filler.jsonl", append(lines, `{"end":true}`)...)
}

// eachForm runs test on the same sessions as text, as shapes and as filler.
func eachForm(t *testing.T, sessions int, test func(t *testing.T, path string)) {
	exact := timed(t, agents(sessions)...)
	t.Run("text", func(t *testing.T) { test(t, exact) })
	t.Run("shapes", func(t *testing.T) { test(t, saved(t, open(t, Options{ShapeKey: []byte("k")}, exact), "shapes.jsonl")) })
	t.Run("filler", func(t *testing.T) { test(t, agentsAsFiller(t, sessions)) })
}

// wordsByID returns the words of each request's messages.
func wordsByID(t *testing.T, trace *Trace) map[string][]string {
	words := map[string][]string{}
	for _, r := range all(trace) {
		body := textOf(r)
		if !json.Valid([]byte(body)) || words[r.ID] != nil {
			t.Fatalf("%s is there twice, or is not JSON: %s", r.ID, body)
		}
		for _, text := range gjson.Get(body, "messages.#.content").Array() {
			words[r.ID] = append(words[r.ID], strings.Fields(text.Str)...)
		}
	}
	return words
}

func common[T comparable](a, b []T) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func near[T int | float64](t *testing.T, what string, got, want, tolerance T) {
	t.Helper()
	if got < want-tolerance || got > want+tolerance {
		t.Errorf("%s: got %v, want %v ± %v", what, got, want, tolerance)
	}
}

func original(id string) string {
	id, _, _ = strings.Cut(id, "~")
	return id
}

func TestCopiesShareOnlyWhatSessionsDid(t *testing.T) {
	eachForm(t, 3, func(t *testing.T, path string) {
		before, scaled := wordsByID(t, open(t, Options{EveryTurn: true}, path)), open(t, Options{Scale: 3}, path)
		after, list := wordsByID(t, scaled), all(scaled)
		equal(t, len(list), 36)
		for _, a := range list {
			was := before[original(a.ID)]
			near(t, "the words of "+a.ID, len(after[a.ID]), len(was), 3)
			if a.ID == original(a.ID) {
				equal(t, after[a.ID], was)
			}
			for _, b := range list {
				other := original(b.ID)
				if a.Session != b.Session {
					// As far as the same request of another recorded session.
					other = "s" + strconv.Itoa((int(a.ID[1]-'0')+1)%3) + other[2:]
				}
				got, want := common(after[a.ID], after[b.ID]), common(was, before[other])
				if got < want-20 || got > want+3 {
					t.Errorf("%s and %s have %d words in common, want %d", a.ID, b.ID, got, want)
				}
			}
		}
	})
}

func TestCopiesOfTheOnlySessionShareItsSystemPrompts(t *testing.T) {
	trace := open(t, Options{Scale: 3}, timed(t, agents(1)...))
	words := wordsByID(t, trace)
	equal(t, []int{common(words["s0"], words["s0~1"]), common(words["s0a~1"], words["s0b~2"])}, []int{600, 300})
	warns(t, trace, "one session")
	starts := slices.Compact(times(trace))
	if len(starts) != 12 || trace.Span() > 7700*ms {
		t.Errorf("the copies are in step, or far past the span: %v", starts)
	}
}

func TestCopiesKeepTheirPausesAndLinks(t *testing.T) {
	path := timed(t, agents(20)...)
	once, scaled := open(t, Options{}, path), open(t, Options{Scale: 4, Seed: 1}, path)
	byID, starts, hashes := map[string]*Request{}, map[time.Duration]bool{}, map[string]string{}
	for _, r := range all(once) {
		byID[r.ID] = r
	}
	list, shifts := all(scaled), map[string]time.Duration{}
	for _, r := range list {
		was := *byID[original(r.ID)]
		suffix := r.ID[len(was.ID):]
		if r.ID == r.Session {
			shifts[r.Session], starts[r.At] = r.At-was.At, true
		}
		was.Joins = slices.Clone(was.Joins)
		ids := []*string{&was.ID, &was.Parent, &was.SpawnedBy, &was.Session, &was.Conversation}
		for i := range was.Joins {
			ids = append(ids, &was.Joins[i])
		}
		for _, id := range ids {
			if *id != "" {
				*id += suffix
			}
		}
		for _, id := range r.ClientIDs {
			equal(t, cmp.Or(hashes[id.Hash], r.Session), r.Session)
			hashes[id.Hash] = r.Session
		}
		was.At, was.Body, was.ClientIDs = was.At+shifts[r.Session], r.Body, r.ClientIDs
		equal(t, r, &was)
		if shifts[r.Session].Abs() > 20*time.Second {
			t.Errorf("%s is %v from its original", r.ID, shifts[r.Session])
		}
	}
	equal(t, []int{len(list), scaled.Len(), len(starts), len(hashes)}, []int{320, 320, 80, 80})
	equal(t, []time.Duration{scaled.Span(), list[319].At, scaled.Period()}, []time.Duration{once.Span(), once.Span(), once.Period()})
	equal(t, slices.IsSorted(times(scaled)), true)
	equal(t, times(must(once.Scaled(t.Context(), 4, 1))), times(scaled))
	if other := must(once.Scaled(t.Context(), 4, 2)); slices.Equal(times(other), times(scaled)) || other.Fingerprint() == scaled.Fingerprint() {
		t.Error("another seed gives the same times or fingerprint")
	}
}

func TestFractionsAreWholeSessions(t *testing.T) {
	once := open(t, Options{}, timed(t, agents(20)...))
	for x, want := range map[float64]int{0.001: 1, 0.25: 5, 1: 20, 1.1: 22, 2.5: 50} {
		scaled, lengths := must(once.Scaled(t.Context(), x, 0)), map[string]int{}
		for _, r := range all(scaled) {
			lengths[r.Session]++
		}
		equal(t, []int{len(lengths), scaled.Len()}, []int{want, 4 * want})
		for _, length := range lengths {
			equal(t, length, 4)
		}
		equal(t, scaled.Fingerprint() == once.Fingerprint(), x == 1)
		back := open(t, Options{}, saved(t, scaled, "t.jsonl"))
		equal(t, all(back), all(scaled))
		equal(t, back.Fingerprint(), scaled.Fingerprint())
	}
	for _, x := range []float64{0, -1, math.NaN(), math.Inf(1)} {
		_, err := once.Scaled(t.Context(), x, 0)
		failsWith(t, err, "above 0")
	}
}

func TestCopiesTakeNoRoomAndLittleMemory(t *testing.T) {
	once := open(t, Options{}, timed(t, agents(50)...))
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, read := heap(), 0
	scaled := must(once.Scaled(t.Context(), 1000, 0))
	for range scaled.Requests() {
		if read++; read == 100_000 {
			near(t, "bytes held halfway through 200,000 requests", heap()-before, 0, 2<<20)
			break
		}
	}
	equal(t, read, 100_000)
	equal(t, written(t, scaled), strings.Replace(written(t, once), `2}`, `2,"scale":1000}`, 1))
}

func TestASavedScale(t *testing.T) {
	path := saved(t, open(t, Options{Scale: 2, Seed: 3}, timed(t, agents(3)...)), "t.jsonl")
	twice := open(t, Options{Unlinked: true}, path)
	equal(t, all(twice), all(open(t, Options{Scale: 2, Seed: 3}, timed(t, agents(3)...))))
	equal(t, open(t, Options{Scale: 3}, path).Scale(), 6)
	equal(t, all(open(t, Options{NumPrompts: 24}, path)), all(twice))
	equal(t, open(t, Options{Users: 5}, path).Len(), 12)

	merged := open(t, Options{Scale: 2}, path, timed(t, Request{ID: "x", Body: chatOf("a", "b")}))
	words := wordsByID(t, merged)
	equal(t, len(words), 50)
	near(t, "words that a copy of a copy shares with it", common(words["s0~1"], words["s0~1~2"]), 400, 20)
}

func TestScaleKeepsTheCachedShare(t *testing.T) {
	eachForm(t, 8, func(t *testing.T, path string) {
		once := must(open(t, Options{}, path).CachedShare(t.Context()))
		scaled := open(t, Options{Scale: 4}, path)
		got := must(scaled.CachedShare(t.Context()))
		near(t, "the share at scale 4", got, once, 0.03)
		// Paced copies are requests like any, so each is counted.
		near(t, "the share from scales 1 and 2", got, must(must(scaled.Paced(1, 1, 0)).CachedShare(t.Context())), 0.001)
	})
}

func TestRepeatsDoNotMakeASessionShared(t *testing.T) {
	words := wordsByID(t, open(t, Options{NumPrompts: 16, Scale: 2}, timed(t, agents(2)...)))
	near(t, "words in common", common(words["s0"], words["s0~1"]), 400, 20)
}

// Each case is the body of two sessions, which have their own text at $.
func TestWhereACopyDiffers(t *testing.T) {
	const user, mark = `{"role":"user","content":"Hi"}`, `[a-z]+ [a-z]+ [a-z]+`
	for _, test := range []struct{ target, body, want string }{
		{chatPath, `{"messages":[{"role":"user","content":"$"}]}`, `{"messages":[{"role":"user","content":"# $"}]}`},
		{chatPath, `{"tools":[{"description":"$"}],"messages":[` + user + `]}`, `{"tools":[{"description":"# $"}],"messages":[{"role":"user","content":"# Hi"}]}`},
		{chatPath, `{"messages":[` + user + `,{"role":"assistant","content":"$"},` + user + `]}`, `{"messages":[` + user + `,{"role":"assistant","content":"# $"},{"role":"user","content":"# Hi"}]}`},
		{chatPath, `{"messages":[{"role":"user","content":["Hi",{"type":"image_url","image_url":"$"}]}]}`, `{"messages":[{"role":"user","content":["Hi #",{"type":"image_url","image_url":"$"}]}]}`},
		{"/v1/messages", `{"system":["x-anthropic-billing-header: $","Be"],"messages":[{"role":"user","content":"$"}]}`, `{"system":["x-anthropic-billing-header: $","Be"],"messages":[{"role":"user","content":"# $"}]}`},
		{"/v1/responses", `{"instructions":"Be","input":"$"}`, `{"instructions":"Be","input":"# $"}`},
		{"/v1/responses", `{"input":[{"type":"additional_tools","tools":[{"description":"$"}]},` + user + `]}`, `{"input":[{"type":"additional_tools","tools":[{"description":"# $"}]},{"role":"user","content":"# Hi"}]}`},
		{"/v1/embeddings", `{"input":["$","same","$ too"]}`, `{"input":["# $","same","# $ too"]}`},
		{"/v1/completions", `{"prompt":[1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7, $]}`, `{"prompt":[1,2,3,4,5,6,7,8,9,1,2,3,4,5,6,7, %,%,%,%,$]}`},
	} {
		var list []Request
		for _, own := range []string{"11", "22"} {
			list = append(list, Request{ID: own, Target: test.target, Body: bodyOf(strings.ReplaceAll(test.body, "$", own))})
		}
		copied := all(must(must(Of(list)).Scaled(t.Context(), 2, 0)))[1]
		matches(t, textOf(copied), test.want, "$", "11", "#", mark, "%", `\d+`)
	}
}

func TestACopyOfAnEncodedBodyIsPlain(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(fmt.Fprint(packer, `{"prompt":"Hi"}`))
	equal(t, packer.Close(), nil)
	header := append([]capture.Header{{Name: "Content-Encoding", Value: "gzip"}}, load.JSONHeader...)
	list := all(must(must(Of([]Request{{ID: "a", Target: "/v1/completions", Header: header, Body: bodyOf(packed.String())}})).Scaled(t.Context(), 2, 0)))
	equal(t, [][]capture.Header{list[0].Header, list[1].Header}, [][]capture.Header{header, load.JSONHeader})
	matches(t, textOf(list[1]), `{"prompt":"# Hi"}`, "#", "[a-z ]+")
}

func TestCopiesThatCannotDifferSaySo(t *testing.T) {
	same := chatOf("a", "b")
	scaled := must(must(Of([]Request{
		{ID: "clip", Target: "/v1/audio/transcriptions", Body: bodyOf("\x00")}, {ID: "list", Target: "/v1/models"},
		{ID: "image", Target: chatPath, Body: bodyOf(`{"messages":[{"role":"user","content":[{"type":"image_url","image_url":"x"},"Hi"]}]}`)},
		{ID: "a", Target: chatPath, Body: same}, {ID: "b", Target: chatPath, Body: same},
	})).Scaled(t.Context(), 2, 0))
	equal(t, column(scaled, textOf)[:4], []string{"\x00", "\x00", "", ""})
	warns(t, scaled, "The copies of 1 request are the same as the original")
	warns(t, scaled, "The copies of 1 request have the original's images")
	warns(t, scaled, "In 2 of 3 sessions, every prompt is also another session's")
}

func TestCopiesForUsers(t *testing.T) {
	sessions := must((*load.Trace)(open(t, Options{Scale: 2}, timed(t, agents(3)...))).Sessions(t.Context()))
	equal(t, sessions.Len(), 3)
	bodies := map[string]bool{}
	for n := range 100 {
		list := sessions.Copy(2, n)
		equal(t, []time.Duration{list[0].At, list[3].At}, []time.Duration{0, 7 * time.Second})
		equal(t, list[3].Joins, []string{list[1].ID, list[2].ID})
		bodies[string(must(list[0].Body.Bytes()))] = true
	}
	equal(t, len(bodies), 100)
}

func TestInputScaleKeepsTheSharing(t *testing.T) {
	eachForm(t, 3, func(t *testing.T, path string) {
		whole := open(t, Options{ShapeKey: []byte("k"), EveryTurn: true}, path)
		before := wordsByID(t, whole)
		for _, factor := range []float64{0.5, 0.13, 0.04} {
			short := open(t, Options{ShapeKey: []byte("k"), EveryTurn: true, InputScale: factor, MaxInputLen: 1500}, path)
			after := wordsByID(t, short)
			equal(t, len(after), 12)
			for a := range after {
				for b := range after {
					want := factor * float64(common(before[a], before[b]))
					near(t, fmt.Sprint(a, " and ", b, " at ", factor), float64(common(after[a], after[b])), want, 0.02*want+4)
				}
			}
			near(t, "the stated length", float64(all(short)[0].Input.Tokens), float64(len(after["s0"])), 100)
		}
	})
}

func TestInputScaleOfBlocksBelowOneToken(t *testing.T) {
	row := func(id string, shared int) string {
		ids := make([]int, 400)
		for i := range ids {
			if ids[i] = i; i >= shared {
				ids[i] = -i
			}
		}
		return fmt.Sprintf(`{"id":%q,"target":%q,"filler":{"backend":"openai-chat","tokens":6500,"block_tokens":16,"hash_ids":%s}}`, id, chatPath, must(json.Marshal(ids)))
	}
	words := wordsByID(t, open(t, Options{InputScale: 0.03}, file(t, "t.jsonl", `{"tokentape_trace":1}`, row("a", 400), row("b", 203), `{"end":true}`)))
	near(t, "the length", len(words["a"]), 195, 0)
	near(t, "words in common", common(words["a"], words["b"]), 97, 4)
}

func TestInputScaleRefusesRealText(t *testing.T) {
	for source, want := range map[string]string{timed(t, agents(1)...): "request s0: it has a real prompt", "random": "--input-len"} {
		_, err := Open(t.Context(), []string{source}, Options{InputScale: 0.5, NumPrompts: 1})
		failsWith(t, err, want)
	}
	_, err := Open(t.Context(), []string{"random"}, Options{InputScale: 2})
	failsWith(t, err, "from 0.001 to 1")
}

func TestCopiesOfSyntheticPromptsOutlastASalt(t *testing.T) {
	openings := map[string]bool{}
	for _, r := range all(open(t, Options{NumPrompts: 2, Scale: 5}, "random")) {
		salted, _ := shape.NewFiller(nil).Overwrite(promptOf(r), 1)
		openings[salted[:80]] = true
	}
	equal(t, len(openings), 10)
}

func TestCopiesOfUnlinkedTurnsSaySo(t *testing.T) {
	var rows []string
	for i := range 20 {
		const row = `{"timestamp":%d,"input_length":%d,"output_length":1,"hash_ids":[%s]}`
		rows = append(rows, fmt.Sprintf(row, 2*i, 1024, fmt.Sprint(i, ",", 100+i)), fmt.Sprintf(row, 2*i+1, 1024, fmt.Sprint(i, ",", 200+i)))
	}
	// One block in four missed in the source, and hits in every copy.
	warns(t, open(t, Options{Scale: 2}, file(t, "turns.jsonl", rows...)), "up to 25 points")
	equal(t, len(open(t, Options{Scale: 2}, timed(t, agents(20)...)).Warnings()), 0)
}
