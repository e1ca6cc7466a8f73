//go:build linux

// Command perf measures tokentape beside its peers, and prints Markdown tables.
// docs/performance.md describes the method.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
)

// A rig is what all parts of the benchmark share.
type rig struct {
	ctx       context.Context
	dir       string // scratch folder
	self      string // this program, for the roles that need their own process
	tokentape string
	engine    string // the address of the clock engine

	rounds              int
	scale               float64
	python              string
	shareGPT, tokenizer string
}

type part struct {
	name string
	run  func(*rig) error
}

var parts = []part{
	{"relay", (*rig).relay},
	{"short", (*rig).shortStreams},
	{"tls", (*rig).relayTLS},
	{"agents", (*rig).agents},
	{"agents-no-usage", (*rig).agentsWithoutUsage},
	{"large-requests", (*rig).largeRequests},
	{"long-replies", (*rig).longReplies},
	{"uploads", (*rig).uploads},
	{"unstreamed", (*rig).unstreamed},
	{"open", (*rig).openStreams},
	{"clients", (*rig).clients},
	{"vllm-client", (*rig).vllmClient},
	{"burst", (*rig).burst},
	{"lateness", (*rig).lateness},
	{"sessions", (*rig).sessions},
	{"report", (*rig).report},
	{"linking", (*rig).linking},
	{"plan", (*rig).plan},
	{"sharegpt", (*rig).dataset},
	{"cache", (*rig).cache},
	{"growth", (*rig).growth},
	{"predict", (*rig).predict},
}

var roles = map[string]func(args []string) error{"as-engine": serveClock, "as-client": plainClient, "as-reader": readSessions}

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		if err := roles[os.Args[1]](os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	}
	var r rig
	flag.IntVar(&r.rounds, "rounds", 3, "rounds in which the contenders take turns")
	flag.Float64Var(&r.scale, "scale", 1, "factor on the number of streams, requests and bytes")
	flag.StringVar(&r.tokentape, "tokentape", "", "binary to measure (default: build this checkout)")
	flag.StringVar(&r.python, "python", cmp.Or(os.Getenv("TOKENTAPE_TEST_PYTHON"), "python3"), "Python with aiohttp and tokenizers")
	flag.StringVar(&r.shareGPT, "sharegpt", "", "ShareGPT array, whose records are repeated up to 700 MB")
	flag.StringVar(&r.tokenizer, "tokenizer", filepath.Join(os.Getenv("TOKENTAPE_TEST_TOKENIZERS"), "tokenizer-qwen3", "models"), "folder with a tokenizer.json")
	flag.Parse()
	if err := r.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func (r *rig) run(names []string) (err error) {
	for _, name := range names {
		if !slices.ContainsFunc(parts, func(p part) bool { return p.name == name }) {
			return fmt.Errorf("no part is named %q", name)
		}
	}
	var stop context.CancelFunc
	r.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if r.self, err = os.Executable(); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "tokentape-perf"); err != nil {
		return err
	}
	defer os.RemoveAll(r.dir)
	if r.tokentape == "" {
		r.tokentape = r.path("tokentape")
		build := exec.CommandContext(r.ctx, "go", "build", "-o", r.tokentape, "github.com/tokentape/tokentape/cmd/tokentape")
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return fmt.Errorf("building tokentape: %w", err)
		}
	}

	engine, err := r.serve(func(addr string) []string { return []string{r.self, "as-engine", addr} })
	if err != nil {
		return err
	}
	defer engine.stop() //nolint:errcheck // it only dies of the signal
	r.engine = engine.addr

	for _, p := range parts {
		if len(names) == 0 || slices.Contains(names, p.name) {
			if err := p.run(r); err != nil {
				return fmt.Errorf("%s: %w", p.name, err)
			}
		}
	}
	return nil
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// fresh returns a path at which nothing is left from an earlier round.
func (r *rig) fresh(name string) string {
	_ = os.RemoveAll(r.path(name))
	return r.path(name)
}

func (r *rig) scaled(n int) int { return max(1, int(float64(n)*r.scale)) }
