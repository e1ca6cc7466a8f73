package demo

import (
	"context"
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

// chatBody takes the two prompts and the cap. For their ASCII, %q writes JSON.
const chatBody = `{"model":"sim","messages":[{"role":"system","content":%q},{"role":"user","content":%q}],` +
	`"max_tokens":%d,"stream":true,"stream_options":{"include_usage":true}}`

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
	random, due := rand.New(rand.NewPCG(1, 2)), time.Now()
	for i := 0; i < requests && ctx.Err() == nil; i++ {
		var notes strings.Builder
		fmt.Fprintf(&notes, "Incident %d.", i)
		for range 1 + random.IntN(80) {
			notes.WriteString(" " + symptoms[random.IntN(len(symptoms))])
		}
		body := fmt.Sprintf(chatBody, systemPrompt, notes.String(), 16+random.IntN(48))
		due = due.Add(time.Duration(random.ExpFloat64() * float64(meanGap)))
		time.Sleep(time.Until(due))
		group.Go(func() error { return chat(ctx, client, baseURL, body) })
	}
	return group.Wait()
}

func chat(ctx context.Context, client *http.Client, baseURL, body string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, baseURL+"/v1/chat/completions", strings.NewReader(body))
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
