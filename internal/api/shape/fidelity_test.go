package shape

import (
	"bytes"
	"encoding/json"
	"math"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// shareGPT returns the history at each user turn of real conversations: those
// that the estimate's weights were not fitted to.
func shareGPT(t *testing.T, conversations int) (prompts [][]message) {
	data, err := os.ReadFile(testenv.Data(t, "sharegpt/derived/sharegpt_v3_500.json"))
	if err != nil {
		t.Fatal(err)
	}
	var records []struct {
		Conversations []struct{ From, Value string }
	}
	if err := json.Unmarshal(data, &records); err != nil {
		t.Fatal(err)
	}
	for _, record := range records[:conversations] {
		var history []message
		for _, turn := range record.Conversations {
			if turn.From == "human" {
				history = append(history, message{"user", turn.Value})
				prompts = append(prompts, history)
			} else if history != nil {
				history = append(history, message{"assistant", turn.Value})
			}
		}
	}
	return prompts
}

// idealCache counts the tokens that each prompt shares with the one before.
type idealCache struct {
	last           []int
	tokens, cached int
}

func (c *idealCache) add(ids []int) int {
	for i := 0; i < min(len(ids), len(c.last)) && ids[i] == c.last[i]; i++ {
		c.cached++
	}
	c.last, c.tokens = ids, c.tokens+len(ids)
	return len(ids)
}

func (c *idealCache) share() float64 { return 100 * float64(c.cached) / float64(c.tokens) }

func TestPromptTokensOfShareGPT(t *testing.T) {
	dir := testenv.Tokenizer(t, "qwen3")
	tok := load(t, dir)
	template, err := tokenizer.LoadTemplate(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	encode := func(body []byte) []int {
		prompt, err := template.Render(body)
		if err != nil {
			t.Fatal(err)
		}
		return tok.Encode(prompt)
	}
	var sources []Source
	var originals idealCache
	for _, messages := range shareGPT(t, 100) {
		src := chat(messages...)
		src.PromptTokens = originals.add(encode(src.Body))
		sources = append(sources, src)
	}
	for _, c := range []struct {
		name  string
		count func(string) int
		// hidden is what the engine's template adds beyond Qwen3's, or -1 for no count.
		hidden int
		p90    float64
	}{
		{"with the tokenizer", tok.Count, -1, 0.005},
		{"with the engine's count", nil, 0, 0.02},
		{"and a hidden system prompt", nil, 25, 0.02},
		{"with neither", nil, -1, 0.12},
	} {
		taker := NewTaker(key, c.count)
		var fills idealCache
		var errs []float64
		for _, src := range sources {
			want := src.PromptTokens
			if src.PromptTokens += c.hidden; c.hidden < 0 {
				src.PromptTokens = 0
			}
			got := fills.add(encode(filled(t, plain, stored(t, taker, src))))
			errs = append(errs, math.Abs(float64(got)/float64(want)-1))
		}
		slices.Sort(errs)
		total, p90 := float64(fills.tokens)/float64(originals.tokens)-1, errs[len(errs)*9/10]
		t.Logf("%s: the total of %d prompts is off by %+.2f%%; one prompt by %.2f%% (median), %.2f%% (p90), %.2f%% (p99)",
			c.name, len(errs), 100*total, 100*errs[len(errs)/2], 100*p90, 100*errs[len(errs)*99/100])
		t.Logf("%s: %.1f%% could be cached, and %.1f%% of the fills", c.name, originals.share(), fills.share())
		if math.Abs(total) > 0.02 || p90 > c.p90 || math.Abs(originals.share()-fills.share()) > 3 {
			t.Errorf("%s: want the total within 2%%, p90 within %g%% and the cached share within 3 points", c.name, 100*c.p90)
		}
	}
}

func TestCachedShareOnLlamaCpp(t *testing.T) {
	// send returns each prompt's tokens, and the share that a new engine had cached.
	send := func(bodies [][]byte) (counts []int, share float64) {
		url := testenv.Llama(t, "-np", "1", "-c", "2048") + "/v1/chat/completions"
		var all, cached int
		for _, body := range bodies {
			resp, err := http.Post(url, "application/json", bytes.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			var reply struct {
				Timings struct {
					Cached int `json:"cache_n"`
					Fresh  int `json:"prompt_n"`
				}
			}
			err = json.NewDecoder(resp.Body).Decode(&reply)
			if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
				t.Fatalf("status %d (%v) for %s", resp.StatusCode, err, body)
			}
			n := reply.Timings.Cached + reply.Timings.Fresh
			counts, all, cached = append(counts, n), all+n, cached+reply.Timings.Cached
		}
		return counts, 100 * float64(cached) / float64(all)
	}
	var originals, fills [][]byte
	prompts := shareGPT(t, 250)
	for i, messages := range prompts[:len(prompts)-1] {
		// The model's context is small: take the conversations of which two turns fit.
		fits := func(m []message) bool { return len(m) > 1 && len(chat(m...).Body) < 1000 }
		if len(originals) < 50 && (fits(messages) || fits(prompts[i+1])) {
			originals = append(originals, chat(messages...).Body)
		}
	}
	counts, want := send(originals)
	taker := NewTaker(key, nil)
	for i, body := range originals {
		src := chat(messagesOf(t, body)...)
		src.PromptTokens = counts[i]
		fills = append(fills, filled(t, plain, stored(t, taker, src)))
	}
	_, got := send(fills)
	t.Logf("%d prompts: %.1f%% cached, and %.1f%% of their fills", len(originals), want, got)
	if want < 10 || math.Abs(got-want) > 3 {
		t.Error("want a share worth comparing, and the two within 3 points")
	}
}
