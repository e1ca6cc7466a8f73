//go:build linux

package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"
)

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
