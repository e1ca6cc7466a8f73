package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	requests = 200
	// meanGap spreads them over about five seconds.
	meanGap = 25 * time.Millisecond
)

type chatRequest struct {
	Model         string          `json:"model"`
	Messages      []message       `json:"messages"`
	MaxTokens     int             `json:"max_tokens"`
	Stream        bool            `json:"stream"`
	StreamOptions map[string]bool `json:"stream_options"`
}

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

const systemPrompt = "You review incident notes for an operations team. Answer in plain sentences, name the most likely cause first, and say what to check next."

var symptoms = []string{
	"The queue grew after the deploy.", "One node answers more slowly than the others.", "The cache hit rate fell overnight.",
	"Memory rises until the pod restarts.", "Replies pause in the middle.", "Long prompts time out.",
}

// sendTraffic plays an application: an ordinary HTTP client that knows nothing
// of tokentape, with random arrivals and lengths.
func sendTraffic(ctx context.Context, baseURL string) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: requests}}
	defer client.CloseIdleConnections()
	group, ctx := errgroup.WithContext(ctx)
	dice, due := rand.New(rand.NewPCG(1, 2)), time.Now()
	for i := 0; i < requests && ctx.Err() == nil; i++ {
		var notes strings.Builder
		fmt.Fprintf(&notes, "Incident %d.", i)
		for range 1 + dice.IntN(80) {
			notes.WriteString(" " + symptoms[dice.IntN(len(symptoms))])
		}
		request := chatRequest{
			Model: "sim", Messages: []message{{"system", systemPrompt}, {"user", notes.String()}},
			MaxTokens: 16 + dice.IntN(48), Stream: true, StreamOptions: map[string]bool{"include_usage": true},
		}
		due = due.Add(time.Duration(dice.ExpFloat64() * float64(meanGap)))
		time.Sleep(time.Until(due))
		group.Go(func() error { return chat(ctx, client, baseURL, request) })
	}
	return group.Wait()
}

func chat(ctx context.Context, client *http.Client, baseURL string, request chatRequest) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
