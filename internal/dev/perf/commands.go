//go:build linux

package main

import (
	"bytes"
	"crypto/md5"
	_ "embed"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

var costColumns = []string{"Time, s", "Peak memory, MiB"}

func figuresOf(used cost, err error) ([]float64, error) {
	return []float64{used.wall.Seconds(), used.peakMiB}, err
}

const (
	eventsEach     = 16
	streamsRun     = "streams"
	streamsSession = "ba7816bf8f01cfea"
)

// replyID is as hard to compress as an engine's.
func replyID(number int) string {
	return fmt.Sprintf("chatcmpl-%x", md5.Sum([]byte(strconv.Itoa(number))))
}

// writeStreams makes a capture of n streamed exchanges. They have no bodies,
// which would only slow jq down.
func writeStreams(dir string, n int) error {
	w, err := capture.Create(dir, capture.Run{ID: streamsRun, Kind: capture.ProxyRun}, capture.WriterOptions{Buffer: 4 << 30})
	if err != nil {
		return err
	}
	rng, start := rand.New(rand.NewPCG(3, 3)), time.Now().Add(-time.Hour)
	for i := range n {
		start = start.Add(time.Duration(rng.ExpFloat64() * 1e6))
		x := &capture.Exchange{
			Number: uint64(i), Due: start, Start: start, Dialect: "chat", Model: "clock", Outcome: capture.OK,
			IDs:     capture.IDs{Reply: replyID(i)},
			Request: capture.Request{Method: "POST", Target: "/v1/chat/completions"},
			Reply:   capture.Reply{Status: 200, Streamed: true},
			Usage: capture.Usage{
				Input:  capture.Count{Tokens: 1 + rng.IntN(2000), Source: capture.FromEngine},
				Output: capture.Count{Tokens: eventsEach, Source: capture.FromEngine},
			},
		}
		if i%(n/10+1) == 0 { // one session of ten requests, spread over the whole capture
			x.IDs.Client = []capture.ClientID{{Role: capture.SessionID, Place: "header:x-session-id", Hash: streamsSession}}
		}
		at := 50 * time.Millisecond
		for range eventsEach {
			at += time.Duration(rng.ExpFloat64() * 20e6)
			x.Reply.Events = append(x.Reply.Events, capture.Event{At: at})
			x.Reply.Chunks = append(x.Reply.Chunks, capture.Chunk{At: at, Size: 200})
		}
		first := x.Reply.Events[0].At
		x.Reply.Head, x.Reply.FirstFrame, x.Reply.Finish, x.Reply.End = first, first, at, at
		w.Write(x)
	}
	return w.Close()
}

func (r *rig) report() error {
	n, dir := r.scaled(1_000_000), r.fresh("million")
	if err := writeStreams(dir, n); err != nil {
		return err
	}
	exported, err := os.Create(r.path("million.jsonl"))
	if err != nil {
		return err
	}
	defer os.Remove(exported.Name())
	defer exported.Close()
	if _, err := r.command(exported, r.tokentape, "export", dir); err != nil {
		return err
	}
	sums := func(args ...string) func() ([]float64, error) {
		return func() ([]float64, error) {
			var out bytes.Buffer
			used, err := r.command(&out, args...)
			if sum := gjson.GetBytes(out.Bytes(), "total_output_tokens").Int(); err == nil && sum != int64(n)*eventsEach {
				err = fmt.Errorf("counted %d of %d tokens", sum, n*eventsEach)
			}
			return figuresOf(used, err)
		}
	}
	if err := r.show(dir, n); err != nil {
		return err
	}
	return r.contest(fmt.Sprintf("Reading %d exchanges", n), costColumns,
		contender{"tokentape report", sums(r.tokentape, "report", dir, "--json", "-")},
		contender{"jq, summing one field of the export", sums("jq", "-n", "{total_output_tokens: (reduce inputs as $x (0; . + $x.output_tokens))}", exported.Name())})
}

// show finds one exchange of writeStreams by each form of id, and then the session.
func (r *rig) show(dir string, n int) error {
	by := func(form, id, key, want string) contender {
		return contender{"tokentape show, by " + form, func() ([]float64, error) {
			var out bytes.Buffer
			used, err := r.command(&out, r.tokentape, "show", dir, id, "--json", "-")
			if got := gjson.GetBytes(out.Bytes(), key).String(); err == nil && got != want {
				err = fmt.Errorf("%s is %q, not %q", key, got, want)
			}
			return figuresOf(used, err)
		}}
	}
	number := n * 9 / 10
	id := streamsRun + "/" + strconv.Itoa(number)
	return r.contest(fmt.Sprintf("Finding one of %d exchanges", n), costColumns,
		by("its id", id, "id", id), by("an ending", strconv.Itoa(number), "id", id), by("the reply's id", replyID(number), "id", id),
		by("a session's id", streamsSession, "tree.#", strconv.Itoa((n-1)/(n/10+1)+1)))
}

// growth runs each command on some requests and on ten times as many. The proxy
// goes first, since the others read what it recorded.
func (r *rig) growth() error {
	engine := "http://" + r.engine
	run := func(args ...string) (cost, error) { return r.command(nil, append([]string{r.tokentape}, args...)...) }
	recorded := func(n int) string { return r.path("recorded-" + strconv.Itoa(n)) }
	commands := []struct {
		name string
		run  func(n int) (cost, error)
	}{
		{"proxy", func(n int) (cost, error) {
			used, err := r.through(r.recorder(), n, func(addr string) error { return driveUnstreamed(addr, n) })
			if err != nil {
				return used, err
			}
			return used, os.Rename(r.path("capture"), r.fresh("recorded-"+strconv.Itoa(n)))
		}},
		{"replay", func(n int) (cost, error) {
			return run("replay", recorded(n), "--base-url", engine, "--max-concurrency", "32", "--speed", "1000", "--out", r.fresh("replayed"))
		}},
		{"bench", func(n int) (cost, error) {
			return run("bench", "--base-url", engine, "--backend", "openai-chat", "--endpoint", "/v1/chat/completions", "--tokenizer", r.tokenizer,
				"--input-len", "32", "--extra-body", `{"stream":false}`, "--max-concurrency", "32", "--num-prompts", strconv.Itoa(n))
		}},
		{"import", func(n int) (cost, error) { return run("import", recorded(n), "-o", r.fresh("trace.jsonl")) }},
		{"export", func(n int) (cost, error) { return run("export", recorded(n)) }},
		{"verify", func(n int) (cost, error) { return run("verify", recorded(n)) }},
		{"report", func(n int) (cost, error) { return run("report", recorded(n)) }},
		{"compare", func(n int) (cost, error) { return run("compare", recorded(n), recorded(n)) }},
	}

	few := r.scaled(30_000)
	fmt.Printf("\n### From %d requests to %d\n\n| | Time, s | Growth | Peak memory, MiB | Growth |\n|---|---|---|---|---|\n", few, 10*few)
	for _, c := range commands {
		var rounds [][]float64
		for range r.rounds {
			var values []float64
			for _, n := range []int{few, 10 * few} {
				figures, err := figuresOf(c.run(n))
				if err != nil {
					return fmt.Errorf("%s: %w", c.name, err)
				}
				values = append(values, figures...)
			}
			rounds = append(rounds, values)
		}
		fmt.Printf("| `%s` |", c.name)
		for column := range costColumns {
			before, after := median(rounds, column), median(rounds, len(costColumns)+column)
			fmt.Printf(" %s → %s | %s × |", figure(before), figure(after), figure(after/before))
		}
		fmt.Println()
	}
	return nil
}

//go:embed sharegpt.py
var pythonShareGPT string

func (r *rig) dataset() error {
	if r.shareGPT == "" {
		log.Print("sharegpt: left out, as -sharegpt names no file")
		return nil
	}
	big, n := r.path("sharegpt.json"), strconv.Itoa(r.scaled(10_000))
	if err := repeatArray(r.shareGPT, big, r.scaled(700e6)); err != nil {
		return err
	}
	defer os.Remove(big)
	return r.contest(fmt.Sprintf("Selecting and tokenizing %s ShareGPT requests from %d MB", n, r.scaled(700)), costColumns,
		contender{"tokentape bench, to its first request", func() ([]float64, error) { return figuresOf(r.benchUntilSending(big, n)) }},
		contender{"Python", func() ([]float64, error) {
			return figuresOf(r.command(nil, r.python, "-c", pythonShareGPT, big, r.tokenizer, n))
		}})
}

func (r *rig) benchUntilSending(file, n string) (cost, error) {
	sending := make(chan struct{})
	first := sync.OnceFunc(func() { close(sending) })
	engine := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if req.Method == http.MethodPost {
			first()
		}
	}))
	defer engine.Close()
	p, err := r.start(nil, r.tokentape, "bench", "--base-url", engine.URL, "--model", "m", "--tokenizer", r.tokenizer,
		"--dataset-name", "sharegpt", "--dataset-path", file, "--num-prompts", n, "--max-concurrency", "1")
	if err != nil {
		return cost{}, err
	}
	select {
	case <-sending:
		_ = p.cmd.Process.Kill()
		return p.stop()
	case <-p.done:
		return cost{}, fmt.Errorf("bench sent nothing:\n%s", &p.stderr)
	}
}

// repeatArray writes the elements of a JSON array over and over, to at least size bytes.
func repeatArray(from, to string, size int) error {
	array, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	elements := bytes.TrimSuffix(bytes.TrimPrefix(bytes.TrimSpace(array), []byte("[")), []byte("]"))
	file, err := os.Create(to)
	if err != nil {
		return err
	}
	defer file.Close()
	for separator := "["; size > 0; separator, size = ",", size-len(elements)-1 {
		if _, err := fmt.Fprintf(file, "%s%s", separator, elements); err != nil {
			return err
		}
	}
	_, err = file.WriteString("]")
	return err
}
