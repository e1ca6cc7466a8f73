//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// The sizes of vLLM's cache, in tokens. Production has the middle one.
const smallCache, middleCache, largeCache = 3072, 6144, 12288

// A cacheRun is the recorded chats on some replicas, and the share that vLLM cached.
type cacheRun struct {
	tokens int
	route  string
	urls   []string
	real   float64
}

// cache records chats on one vLLM, and compares what plan says of other cache sizes and
// of two replicas with a replay on each. It measures no time.
func (r *rig) cache() error {
	urls, stop, err := startVLLMs(smallCache, largeCache, middleCache, middleCache)
	defer stop()
	if err != nil {
		return err
	}
	production := r.fresh("chats")
	if err := r.recordChats(urls[2], production); err != nil {
		return err
	}
	runs := []cacheRun{
		{tokens: smallCache, route: "round-robin", urls: urls[:1]},
		{tokens: middleCache, route: "round-robin", urls: urls[2:3]},
		{tokens: largeCache, route: "round-robin", urls: urls[1:2]},
		{tokens: middleCache, route: "round-robin", urls: urls[2:]},
		{tokens: middleCache, route: "session", urls: urls[2:]},
		{tokens: middleCache, route: "least-busy", urls: urls[2:]},
	}
	for i := range runs {
		if err := r.replayChats(production, r.fresh(fmt.Sprintf("chats-%d", i)), &runs[i]); err != nil {
			return err
		}
	}
	return r.compareCaches(production, runs)
}

func (r *rig) replayChats(production, out string, run *cacheRun) error {
	args := []string{"replay", production, "--sessions", "--cache", "reset", "--out", out}
	for _, url := range run.urls {
		args = append(args, "--base-url", url)
	}
	if len(run.urls) > 1 {
		args = append(args, "--route", run.route)
	}
	summary, err := r.figures(args...)
	if err == nil && (summary.Get("failed").Int() > 0 || summary.Get("cached_share").Type != gjson.Number) {
		err = fmt.Errorf("the replay has failures or no cached share: %s", summary.Raw)
	}
	run.real = summary.Get("cached_share").Num
	log.Printf("%d × %d tokens, %s: %.1f%% cached", len(run.urls), run.tokens, run.route, 100*run.real)
	return err
}

func (r *rig) compareCaches(production string, runs []cacheRun) error {
	fmt.Print("\n### Cached share on vLLM\n\n| Cache (tokens) | Replicas | Planned | Real | Error (points) |\n|---|---|---|---|---|\n")
	var planned gjson.Result
	for _, run := range runs {
		var err error
		planned, err = r.figures("plan", production, "--cache-tokens", strconv.Itoa(run.tokens), "--replicas", strconv.Itoa(len(run.urls)), "--route", run.route)
		share := planned.Get(fmt.Sprintf("cache.#(tokens==%d).cached_share", run.tokens))
		if share.Type != gjson.Number {
			return errors.Join(err, fmt.Errorf("the plan has no share for %d tokens", run.tokens))
		}
		replicas := "1"
		if len(run.urls) > 1 {
			replicas = fmt.Sprintf("%d, %s", len(run.urls), run.route)
		}
		fmt.Printf("| %d | %s | %.1f%% | %.1f%% | %+.1f |\n", run.tokens, replicas, 100*share.Num, 100*run.real, 100*(share.Num-run.real))
	}
	fmt.Printf("\nThe recorded engine's cache held %d tokens, and was inferred as %s.\n", middleCache, planned.Get("cache_check.inferred_tokens").Raw)
	return nil
}

// startVLLMs starts an engine for each size of cache, all at once. Stop must be called.
func startVLLMs(sizes ...int) (urls []string, stop func(), err error) {
	var started, ended sync.WaitGroup
	urls, errs, stopping := make([]string, len(sizes)), make([]error, len(sizes)), make(chan struct{})
	for i, tokens := range sizes {
		started.Add(1)
		ended.Go(func() {
			err := testenv.With(func(t testenv.T) error {
				// vLLM keeps one block for itself.
				urls[i] = testenv.VLLM(t, "--enable-prompt-tokens-details", "--max-model-len", "2560", "--block-size", "16", "--num-gpu-blocks-override", strconv.Itoa(tokens/16+1))
				started.Done()
				<-stopping
				return nil
			})
			if err != nil {
				errs[i] = err
				started.Done()
			}
		})
	}
	started.Wait()
	return urls, func() { close(stopping); ended.Wait() }, errors.Join(errs...)
}

// recordChats sends 24 users' chats through the proxy, under three system prompts.
func (r *rig) recordChats(engine, out string) error {
	proxy, err := r.serve(func(addr string) []string {
		return []string{r.tokentape, "proxy", "--upstream", engine, "--listen", addr, "--capture", out}
	})
	if err != nil {
		return err
	}
	var users sync.WaitGroup
	errs := make([]error, r.scaled(24))
	for user := range errs {
		users.Go(func() { errs[user] = chatAs(uint64(user), "http://"+proxy.addr) })
	}
	users.Wait()
	_, err = proxy.stop()
	return errors.Join(append(errs, err)...)
}

func chatAs(user uint64, url string) error {
	dice, words := rand.New(rand.NewPCG(user, 1)), shape.NewFiller(nil)
	messages := []map[string]string{{"role": "system", "content": string(words.Append(nil, user%3, 200+100*int(user%3)))}}
	time.Sleep(time.Duration(dice.Float64() * float64(10*time.Second)))
	for turn := range 3 + dice.IntN(4) {
		if turn > 0 {
			time.Sleep(time.Duration((0.3 + 3*dice.Float64()) * float64(time.Second)))
		}
		messages = append(messages, map[string]string{"role": "user", "content": string(words.Append(nil, dice.Uint64(), 40+dice.IntN(220)))})
		// Only the token " the" can come, so a reply reads back as it was written.
		body, err := strictjson.Marshal(map[string]any{"model": "tiny", "messages": messages, "max_tokens": 4 + dice.IntN(20), "logit_bias": map[string]int{"279": 100}})
		if err != nil {
			return err
		}
		resp, err := http.Post(url+"/v1/chat/completions", "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		reply, err := io.ReadAll(resp.Body)
		if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return errors.Join(err, fmt.Errorf("%s: %s", resp.Status, reply))
		}
		messages = append(messages, map[string]string{"role": "assistant", "content": gjson.GetBytes(reply, "choices.0.message.content").Str})
	}
	return nil
}
