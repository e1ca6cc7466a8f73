package main

import (
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/wire/upstream"
	"github.com/tokentape/tokentape/replay"
)

// targetFlags say which engine gets the load, and how to reach it.
type targetFlags struct {
	baseURL  string
	headers  []string
	caFile   string
	insecure bool
	timeout  time.Duration
}

func (t *targetFlags) add(cmd *cobra.Command) {
	cmd.PreRun = func(*cobra.Command, []string) {
		raiseGOMAXPROCS()
		// Ctrl-C also ends the tee that the output goes to, before the results are saved.
		signal.Ignore(syscall.SIGPIPE)
	}
	flags := cmd.Flags()
	flags.StringVar(&t.baseURL, "base-url", "", "the engine's `URL`, such as http://127.0.0.1:8000")
	listVar(flags, &t.headers, "header", `^[\w-]+(=|: )`, "send this `NAME=VALUE` with every request; a key can also be given in OPENAI_API_KEY")
	flags.StringVar(&t.caFile, "ca-file", "", "trust only the authorities in this PEM `FILE` for an https engine")
	flags.BoolVar(&t.insecure, "insecure", false, "accept any certificate from an https engine")
	durationVar(flags, &t.timeout, "timeout", 10*time.Minute, "fail a request once the engine has been silent for this long")
}

// raiseGOMAXPROCS keeps the dispatcher on time. On a small machine
// the goroutines that read, decode and compress can hold all of Go's processors
// for milliseconds, whereas the kernel makes room for a thread that wakes.
func raiseGOMAXPROCS() {
	const enough = 4
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < enough {
		runtime.GOMAXPROCS(enough)
	}
}

// apply sets the part of o that these flags give, and returns a client for the
// engine's side routes.
func (t *targetFlags) apply(o *replay.Options) (*engine.Client, error) {
	switch {
	case t.baseURL == "":
		return nil, usageErrorf("name the engine with --base-url, such as --base-url http://127.0.0.1:8000")
	case t.timeout == 0:
		return nil, usageErrorf("--timeout must be above 0")
	}
	pool, err := upstream.NewPool(t.baseURL, upstream.Options{CAFile: t.caFile, Insecure: t.insecure, JoinAsSDK: true})
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	defer pool.Close()
	o.BaseURL, o.Header, o.CAFile, o.Insecure, o.Timeout = pool.URL(), http.Header{}, t.caFile, t.insecure, t.timeout
	for _, line := range t.headers {
		// Both curl's spelling and vLLM's are taken.
		cut := strings.IndexAny(line, "=:")
		if cut <= 0 {
			return nil, usageErrorf("--header wants NAME=VALUE or 'NAME: VALUE'")
		}
		o.Header.Add(strings.TrimSpace(line[:cut]), strings.TrimSpace(line[cut+1:]))
	}
	if key := strings.TrimSpace(os.Getenv("OPENAI_API_KEY")); key != "" && o.Header.Values("Authorization") == nil {
		o.Header.Set("Authorization", "Bearer "+key)
	}
	client, err := engine.New(o.BaseURL, o.Header, pool.TLSConfig())
	if err != nil {
		return nil, err
	}
	return client.AtMost(t.timeout), nil
}

// engineHost returns only the host of a base URL, for HTML reports: they get
// shared, and a gateway may have a token in the path.
func engineHost(baseURL string) string {
	u, err := upstream.ParseURL(baseURL)
	if err != nil {
		return ""
	}
	return u.Host
}
