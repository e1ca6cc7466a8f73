package replay

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/replay/trace"
)

// questions returns the two user turns of each of MT-bench's first n questions.
func questions(t *testing.T, n int) (pairs [][2]string) {
	text, err := os.ReadFile(testenv.Data(t, "prompts/mt_bench_question.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range strings.SplitN(string(text), "\n", n+1)[:n] {
		pairs = append(pairs, [2]string{gjson.Get(line, "turns.0").Str, gjson.Get(line, "turns.1").Str})
	}
	return pairs
}

// streamed is chat with streaming and usage on, and the given JSON members.
func streamed(id int, members string, turns ...string) trace.Request {
	r := chat(fmt.Sprint(id), 0)
	var messages []map[string]string
	for i, text := range turns {
		messages = append(messages, map[string]string{"role": []string{"user", "assistant"}[i%2], "content": text})
	}
	list, _ := json.Marshal(messages)
	r.Body = fixed(fmt.Sprintf(`{"messages":%s,"stream":true,"stream_options":{"include_usage":true},%s}`, list, members))
	return r
}

func cachedShare(exchanges []*capture.Exchange) float64 {
	var cached, prompt int
	for _, x := range exchanges {
		cached, prompt = cached+x.Usage.Cached.Tokens, prompt+x.Usage.Input.Tokens
	}
	return float64(cached) / float64(prompt)
}

// llama.cpp closes after every stream while it promises keep-alive, and after
// a hundred plain replies.
func TestLlamaLosesNoneOfAThousandRequests(t *testing.T) {
	url := testenv.Llama(t)
	var requests []trace.Request
	for i := range 1000 {
		r := streamed(i, `"max_tokens":3`, fmt.Sprint(i))
		if i%4 == 0 {
			r.Body = fixed(`{"messages":[{"role":"user","content":"hi"}],"max_tokens":3}`)
		}
		requests = append(requests, r)
	}
	play(t, Options{BaseURL: url, MaxConcurrency: 16}, requests...).want(t, 1000, capture.OK)
}

func TestLlamaKeepsTheRecordedLengths(t *testing.T) {
	o := Options{BaseURL: testenv.Llama(t), MaxConcurrency: 4}
	var requests []trace.Request
	for i, q := range questions(t, 16) {
		requests = append(requests, streamed(i, `"max_tokens":100,"temperature":2,"stop":[" ba"," ko"," mi"]`, q[0][:40]))
	}
	for i, x := range play(t, o, requests...).exchanges {
		requests[i].Output = x.Usage.Output
	}
	equal := func(p played) (n int) {
		for i, x := range p.exchanges {
			if x.Usage.Output == requests[i].Output && x.Usage.Output.Source == capture.FromEngine {
				n++
			}
		}
		return n
	}
	free := equal(play(t, o, requests...))
	o.PinOutput = true
	pinned := equal(play(t, o, requests...))
	if t.Logf("of 16 lengths, %d are as recorded when free and %d when pinned", free, pinned); free == 16 || pinned != 16 {
		t.Fail()
	}
}

func TestLlamaIsAsColdInASecondRun(t *testing.T) {
	url := testenv.Llama(t, "--slot-save-path", t.TempDir(), "--cache-ram", "0", "-np", "1")
	requests := []trace.Request{streamed(0, `"max_tokens":2`, strings.Repeat(questions(t, 1)[0][0], 4))}
	for _, c := range []struct {
		cache       Cache
		least, most float64
	}{{SaltCache, 0, 0.05}, {ResetCache, 0, 0}, {KeepCache, 0.95, 1}} {
		p := play(t, Options{BaseURL: url, Cache: c.cache, Runs: 2}, requests...)
		p.want(t, 2, capture.OK)
		if share := cachedShare(p.exchanges[1:]); !(share >= c.least && share <= c.most) {
			t.Errorf("with %s the second run's cached share is %.3f", c.cache, share)
		}
	}
}

func TestLlamaLaterTurnsHitTheCache(t *testing.T) {
	url := testenv.Llama(t, "-np", "1")
	share := func(conversations bool) float64 {
		var later []*capture.Exchange
		for _, q := range questions(t, 3) {
			// A random model writes tokens that its tokenizer would cut otherwise. Digits
			// survive being turned into text and back, as a trained model's replies do.
			const members = `"max_tokens":100,"logit_bias":[["7",100]]`
			first, second := streamed(1, members, q[0]), streamed(2, members, q[0], strings.Repeat("8", 100), q[1])
			p := play(t, Options{BaseURL: url, Cache: SaltCache, MaxConcurrency: 1, Conversations: conversations}, first, after("1", 0, second))
			p.want(t, 2, capture.OK)
			a, b := p.exchanges[0].Usage, p.exchanges[1].Usage
			if holdsReply := b.Cached.Tokens >= a.Input.Tokens+a.Output.Tokens*9/10; holdsReply != conversations {
				t.Errorf("conversations %t: %d tokens were cached, after a prompt of %d and a reply of %d", conversations, b.Cached.Tokens, a.Input.Tokens, a.Output.Tokens)
			}
			later = append(later, p.exchanges[1])
		}
		return cachedShare(later)
	}
	t.Logf("the cached share of second turns is %.2f with the recorded reply and %.2f with the real one", share(false), share(true))
}
