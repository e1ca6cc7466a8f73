package main

import (
	"cmp"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"slices"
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
	baseURLs []string
	route    replay.Route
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
	flags.StringArrayVar(&t.baseURLs, "base-url", nil, "the engine's `URL`, with or without /v1, such as http://127.0.0.1:8000; repeat it for each replica")
	addRoute(cmd, &t.route)
	listVar(flags, &t.headers, "header", `^[\w-]+(=|: )`, "send this `NAME=VALUE` or 'NAME: VALUE' with every request, in place of a recorded header of that name; repeatable; a key can also be given in OPENAI_API_KEY")
	flags.StringVar(&t.caFile, "ca-file", "", "trust only the authorities in this PEM `file` for an https engine (default the system's)")
	flags.BoolVar(&t.insecure, "insecure", false, "accept any certificate from an https engine")
	durationVar(flags, &t.timeout, "timeout", 10*time.Minute, "fail a request once the engine has been silent, or sent only pings, for this long; it also bounds connecting, but a slow stream is never cut")
}

func addRoute[T ~string](cmd *cobra.Command, route *T) {
	choiceVar(cmd, route, "route", "send a request to each replica in turn, to the one with the fewest in flight, or to that of its session (default round-robin)",
		string(replay.RoundRobin), string(replay.LeastBusy), string(replay.BySession))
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

// baseURL returns the first engine's, or "".
func (t *targetFlags) baseURL() string { return cmp.Or(t.baseURLs...) }

// apply sets the part of o that these flags give, and returns clients for the
// engines' side routes.
func (t *targetFlags) apply(o *replay.Options) (engines engine.Replicas, err error) {
	switch {
	case len(t.baseURLs) == 0 || slices.Contains(t.baseURLs, ""):
		return nil, usageErrorf("name the engine with --base-url, such as --base-url http://127.0.0.1:8000")
	case t.route != "" && len(t.baseURLs) == 1:
		return nil, usageErrorf("--route needs a --base-url for each replica")
	case t.timeout == 0:
		return nil, usageErrorf("--timeout must be above 0")
	}
	o.Route, o.Header, o.CAFile, o.Insecure, o.Timeout = t.route, http.Header{}, t.caFile, t.insecure, t.timeout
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
	var urls []string
	for _, baseURL := range t.baseURLs {
		pool, err := upstream.NewPool(baseURL, upstream.Options{CAFile: t.caFile, Insecure: t.insecure, JoinAsSDK: true})
		if err != nil {
			return nil, &exitError{exitUsage, err}
		}
		pool.Close()
		client, err := engine.New(pool.URL(), o.Header, pool.TLSConfig())
		if err != nil {
			return nil, err
		}
		urls, engines = append(urls, pool.URL()), append(engines, client.AtMost(t.timeout))
	}
	o.BaseURL, o.Replicas = urls[0], urls[1:]
	return engines, nil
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
