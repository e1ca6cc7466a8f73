package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/proxy"
)

// An sdkCall is one request as the official SDK saw it.
type sdkCall struct {
	streamed, cancelled bool
	usage               openai.CompletionUsage
}

const (
	sdkKey    = "sk-never-on-disk"
	longReply = 500
)

// askMTBench sends each question's first turn, eight at a time, and returns the
// calls by their prompts. Every third is not streamed, and every tenth is
// cancelled at its first token.
func askMTBench(t *testing.T, baseURL string) map[string]sdkCall {
	questions, err := os.ReadFile(testenv.Data(t, "prompts/mt_bench_question.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	client := openai.NewClient(option.WithBaseURL(baseURL+"/v1"), option.WithAPIKey(sdkKey),
		option.WithMaxRetries(0), option.WithHTTPClient(&http.Client{Transport: transport}))

	var group errgroup.Group
	group.SetLimit(8)
	var mu sync.Mutex
	calls := map[string]sdkCall{}
	for i, turn := range gjson.GetBytes(questions, "..#.turns.0").Array() {
		group.Go(func() (err error) {
			call := sdkCall{streamed: i%3 != 0 || i%10 == 0, cancelled: i%10 == 0}
			call.usage, err = call.send(t.Context(), &client, turn.Str, 4+i%16)
			mu.Lock()
			defer mu.Unlock()
			calls[turn.Str] = call
			return err
		})
	}
	if err := group.Wait(); err != nil || len(calls) != 80 {
		t.Fatalf("%d calls: %v", len(calls), err)
	}
	return calls
}

func (c sdkCall) send(ctx context.Context, client *openai.Client, prompt string, tokens int) (usage openai.CompletionUsage, err error) {
	params := openai.ChatCompletionNewParams{
		Model: "tiny", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(prompt)}, MaxTokens: openai.Int(int64(tokens)),
	}
	if !c.streamed {
		reply, err := client.Chat.Completions.New(ctx, params)
		if err != nil {
			return usage, err
		}
		return reply.Usage, nil
	}
	if c.cancelled {
		params.MaxTokens = openai.Int(longReply)
	}
	params.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(ctx, params)
	defer stream.Close()
	for stream.Next() {
		chunk := stream.Current()
		if usage = chunk.Usage; c.cancelled && len(chunk.Choices) > 0 && chunk.Choices[0].Delta.Content != "" {
			break
		}
	}
	return usage, stream.Err()
}

func recordMTBench(t *testing.T, engine, dir string) map[string]sdkCall {
	p, err := proxy.New(proxy.Options{Upstream: engine, Capture: dir, Drain: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- p.Serve(ctx, l) }()
	defer func() {
		stop()
		if served, closed := <-served, p.Close(); served != nil || closed != nil {
			t.Errorf("stopping the proxy: %v, %v", served, closed)
		}
	}()
	return askMTBench(t, "http://"+l.Addr().String())
}

func TestOfficialSDKThroughTheProxyToARealEngine(t *testing.T) {
	engine, dir := testenv.Llama(t), t.TempDir()
	calls := recordMTBench(t, engine, dir)

	reader, err := capture.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	recorded, cancelled := 0, 0
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			t.Fatal(err)
		}
		recorded++
		if all, _ := json.Marshal(x); bytes.Contains(all, []byte(sdkKey)) {
			t.Errorf("exchange %d holds the key", x.Number)
		}
		call, known := calls[gjson.GetBytes(x.Request.Body, "messages.0.content").Str]
		want := capture.Usage{
			Input:  capture.Count{Tokens: int(call.usage.PromptTokens), Source: capture.FromEngine},
			Output: capture.Count{Tokens: int(call.usage.CompletionTokens), Source: capture.FromEngine},
			Cached: capture.Count{Tokens: int(call.usage.PromptTokensDetails.CachedTokens), Source: capture.FromEngine},
		}
		switch {
		case !known || x.Reply.Streamed != call.streamed:
			t.Errorf("exchange %d is no call of the SDK's", x.Number)
		case call.cancelled && x.Outcome == capture.Cancelled && len(x.Reply.Events) > 0:
			cancelled++
		case call.cancelled && x.Outcome == capture.OK && x.Usage.Output.Tokens == longReply:
			// The engine was done before the hang-up reached the proxy.
		case call.cancelled || x.Outcome != capture.OK || x.Usage != want:
			t.Errorf("exchange %d is %s with %+v; the SDK saw %+v", x.Number, x.Outcome, x.Usage, want)
		}
	}
	if recorded != len(calls) || cancelled == 0 {
		t.Errorf("recorded %d of %d calls, %d as cancelled", recorded, len(calls), cancelled)
	}

	var stderr strings.Builder
	replay := exec.Command("tokentape", "replay", dir, "--base-url", engine, "--out", filepath.Join(t.TempDir(), "out"), "--json", "-")
	replay.Stderr = &stderr
	summary, err := replay.Output()
	if got := gjson.GetManyBytes(summary, "failed", "completed", "outcomes.cancelled"); err != nil || got[0].Raw != "0" || got[1].Int() < 72 || got[1].Int()+got[2].Int() != 80 {
		t.Errorf("replay: %v\n%s\n%s", err, &stderr, summary)
	}
}
