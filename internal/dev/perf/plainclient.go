//go:build linux

package main

import (
	"bufio"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// An observation is one stream as a client saw it. Times are Unix nanoseconds.
type observation struct {
	Due    int64   `json:"due"`
	Sent   int64   `json:"sent"`
	Chunks []int64 `json:"chunks"`
	Text   string  `json:"text"`
}

// plainClient is the client that one would write first: time.Sleep, net/http and
// encoding/json. Its arguments are a URL, a batch file and the seconds between
// starts; it prints an observation a line.
func plainClient(args []string) error {
	batch, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	spacing, err := time.ParseDuration(args[2] + "s")
	if err != nil {
		return err
	}
	var bodies []string
	for line := range strings.Lines(string(batch)) {
		var row struct{ Body json.RawMessage }
		if err := json.Unmarshal([]byte(line), &row); err != nil {
			return err
		}
		bodies = append(bodies, string(row.Body))
	}

	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(bodies)}}
	seen := make([]observation, len(bodies))
	var group errgroup.Group
	began := time.Now()
	for i, body := range bodies {
		due := began.Add(time.Duration(i) * spacing)
		time.Sleep(time.Until(due))
		seen[i] = observation{Due: due.UnixNano(), Sent: time.Now().UnixNano()}
		group.Go(func() error { return seen[i].watch(client, args[0], body) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	for _, s := range seen {
		if err := out.Encode(s); err != nil {
			return err
		}
	}
	return nil
}

func (s *observation) watch(client *http.Client, url, body string) error {
	resp, err := client.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	var text strings.Builder
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		data, ok := strings.CutPrefix(lines.Text(), "data: ")
		if !ok || data == "[DONE]" {
			continue
		}
		now := time.Now().UnixNano()
		var chunk struct {
			Choices []struct{ Delta struct{ Content string } }
		}
		if err := json.Unmarshal([]byte(data), &chunk); err != nil {
			return err
		}
		s.Chunks = append(s.Chunks, now)
		text.WriteString(chunk.Choices[0].Delta.Content)
	}
	s.Text = text.String()
	return lines.Err()
}
