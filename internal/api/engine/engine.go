// Package engine talks to an inference server's side routes: its models, its
// tokenizer, its cache reset and its metrics. Measured requests never go this way.
package engine

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/internal/api/basepath"
	"github.com/tokentape/tokentape/internal/pause"
)

const (
	maxAnswer   = 32 << 20
	callTimeout = 30 * time.Second
)

// A Client calls one engine. It is safe for concurrent use and holds no
// connection between calls, so it needs no closing.
type Client struct {
	// origin is the base URL's scheme and host.
	origin string
	path   basepath.Path
	header http.Header
	http   *http.Client
	// silent is set from a call that timed out until one is answered. Meanwhile
	// optional calls are skipped, so that their waits do not add up.
	silent *atomic.Bool
}

// New returns a client that sends header with every call. A nil config trusts
// the system's authorities.
func New(baseURL string, header http.Header, config *tls.Config) (*Client, error) {
	base, err := url.Parse(baseURL)
	if err != nil || base.Host == "" || base.User != nil {
		return nil, errors.New("the engine's URL must look like http://127.0.0.1:8000, with no user or password")
	}
	return &Client{origin: base.Scheme + "://" + base.Host, path: basepath.Parse(base.EscapedPath()), header: header, silent: new(atomic.Bool), http: &http.Client{
		// An idle connection would tie up one of llama.cpp's few HTTP threads.
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: config.Clone()},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       callTimeout,
	}}, nil
}

// Within returns a client whose calls may take as long as limit.
func (c *Client) Within(limit time.Duration) *Client {
	limited := *c
	limited.http = new(*c.http)
	limited.http.Timeout = limit
	return &limited
}

// AtMost returns a client whose calls take no longer than limit, nor than they did.
func (c *Client) AtMost(limit time.Duration) *Client { return c.Within(min(limit, c.http.Timeout)) }

// url puts the routes of OpenAI's API under the base URL's version, and the
// engine's own beside it.
func (c *Client) url(route string) string {
	if strings.HasPrefix(route, "/v1/") {
		prefix, rest := c.path.Join(route)
		return c.origin + prefix + rest
	}
	return c.origin + c.path.Root() + route
}

// A StatusError is an answer outside 2xx. The engine was reached.
type StatusError struct {
	Method, Route string
	Status        int
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("%s %s answered %d %s", e.Method, e.Route, e.Status, http.StatusText(e.Status))
	if e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden {
		text += " (" + Remedy(e.Status) + ")"
	}
	return text
}

func status(err error) int {
	if answer, ok := errors.AsType[*StatusError](err); ok {
		return answer.Status
	}
	return 0
}

func (c *Client) get(ctx context.Context, route string) ([]byte, error) {
	return c.call(ctx, http.MethodGet, route, nil)
}

// probe is get for a route that only tells engines apart.
func (c *Client) probe(ctx context.Context, route string) ([]byte, error) {
	if c.silent.Load() {
		return nil, errors.New("the engine does not answer")
	}
	return c.get(ctx, route)
}

// Post calls a route that takes no body, such as vLLM's /start_profile.
func (c *Client) Post(ctx context.Context, route string) error {
	_, err := c.call(ctx, http.MethodPost, route, nil)
	return err
}

func (c *Client) call(ctx context.Context, method, route string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.url(route), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.header != nil {
		req.Header = c.header.Clone()
	}
	req.Host = req.Header.Get("Host")
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := c.http.Do(req)
	failed, _ := errors.AsType[*url.Error](err)
	c.silent.Store(failed != nil && failed.Timeout())
	if failed != nil {
		if err = failed.Err; failed.Timeout() && ctx.Err() == nil {
			err = fmt.Errorf("no answer to %s %s within %s", method, route, c.http.Timeout)
		}
	}
	if err != nil {
		return nil, Unreachable(c.origin+c.path.String(), err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return nil, &StatusError{method, route, resp.StatusCode}
	}
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswer+1))
	if os.IsTimeout(err) {
		c.silent.Store(true)
	}
	if err == nil && len(answer) > maxAnswer {
		err = fmt.Errorf("it is over %d MiB", maxAnswer>>20)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the answer to %s %s: %w", method, route, err)
	}
	return answer, nil
}

// WaitReady returns once the engine answers and no longer says that it is
// starting. It asks again every second for as long as patience lasts.
func (c *Client) WaitReady(ctx context.Context, patience time.Duration) error {
	for deadline := time.Now().Add(patience); ; {
		_, err := c.AtMost(max(time.Second, time.Until(deadline))).get(ctx, "/health")
		// An engine without the route says 404, which shows as well that it is up.
		if code := status(err); err == nil || code != 0 && code < http.StatusInternalServerError {
			return nil
		}
		if !time.Now().Before(deadline) {
			return fmt.Errorf("the engine was not ready within %s: %w", patience, err)
		}
		if !pause.For(ctx, min(time.Second, time.Until(deadline))) {
			return ctx.Err()
		}
	}
}

// Unreachable is the error for an engine at address that err kept us from talking to.
func Unreachable(address string, err error) error {
	remedy := ""
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		remedy = "; start it, or correct its address"
	}
	return fmt.Errorf("cannot reach the engine at %s: %w%s", address, err, remedy)
}
