package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/version"
)

const (
	maxRedirects = 10
	maxRetries   = 5
	// The Hub's quotas last five minutes, so no valid Retry-After is much longer.
	maxWait = 6 * time.Minute
	// stallTimeout is how long a server may be silent.
	stallTimeout = 30 * time.Second
	// headTimeout bounds the HEAD request for a file, so that a network that
	// drops packets soon gives way to the cache. It is huggingface_hub's limit.
	headTimeout = 10 * time.Second
)

var sharedTransport = &http.Transport{
	Proxy:                 http.ProxyFromEnvironment,
	DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
	TLSHandshakeTimeout:   10 * time.Second,
	ResponseHeaderTimeout: stallTimeout,
	IdleConnTimeout:       time.Minute,
}

// A request is a GET or a HEAD with the rules for following its redirects.
type request struct {
	method, url string
	byteRange   string
	// once turns retries off.
	once bool
	// hop, if set, sees every answer on the way. A redirect for which it returns
	// false is the final answer.
	hop func(*http.Response) bool
}

// do returns an answer below 400, whose body the caller closes.
func (c *Client) do(ctx context.Context, r request) (*http.Response, error) {
	if c.Offline {
		return nil, ErrOffline
	}
	for attempt := 0; ; attempt++ {
		resp, err := c.follow(ctx, r)
		if err != nil || resp.StatusCode < http.StatusBadRequest {
			return resp, err
		}
		_ = resp.Body.Close()
		wait, passing := retryAfter(resp, attempt)
		if !passing || r.once || attempt == maxRetries || wait > maxWait {
			return nil, c.responseError(resp)
		}
		if resp.StatusCode == http.StatusTooManyRequests {
			c.notef("%v; waiting %v", errRateLimited, wait)
		} else {
			c.notef("the Hub answered %d; trying again in %v", resp.StatusCode, wait)
		}
		if !pause.For(ctx, wait) {
			return nil, ctx.Err()
		}
	}
}

// follow walks redirects itself, because net/http would hand the token to a
// subdomain or to another port.
func (c *Client) follow(ctx context.Context, r request) (*http.Response, error) {
	target, limited := r.url, ctx
	if r.method == http.MethodHead { // whose answer has no body to outlive the limit
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeoutCause(ctx, headTimeout, fmt.Errorf("no answer within %v", headTimeout))
		defer cancel()
	}
	for range maxRedirects {
		req, err := http.NewRequestWithContext(limited, r.method, target, nil)
		if err != nil {
			return nil, fmt.Errorf("%w: check HF_ENDPOINT: %w", ErrUnreachable, errors.Unwrap(err))
		}
		req.Header.Set("User-Agent", "tokentape/"+version.Number)
		req.Header.Set("Accept-Encoding", "identity")
		if r.byteRange != "" {
			req.Header.Set("Range", r.byteRange)
		}
		if c.Token != "" && c.isHub(req.URL) {
			req.Header.Set("Authorization", "Bearer "+c.Token)
		}
		resp, err := cmp.Or[http.RoundTripper](c.transport, sharedTransport).RoundTrip(req)
		if err != nil {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("%w at %s: %w", ErrUnreachable, req.URL.Host, err))
		}
		resp.Request = req
		onward := r.hop == nil || r.hop(resp)
		next, err := resp.Location()
		if !onward || resp.StatusCode/100 != 3 || err != nil {
			return resp, nil
		}
		_ = resp.Body.Close()
		target = next.String()
	}
	return nil, fmt.Errorf("the Hub redirected more than %d times", maxRedirects)
}

func (c *Client) isHub(u *url.URL) bool {
	hub, err := url.Parse(c.Endpoint)
	return err == nil && u.Scheme == hub.Scheme && strings.EqualFold(u.Host, hub.Host)
}

// publicEndpoint is the endpoint without a password.
func (c *Client) publicEndpoint() string {
	hub, err := url.Parse(c.Endpoint)
	if err != nil {
		return "the Hub"
	}
	return hub.Redacted()
}

var (
	passingStatuses = []int{408, 429, 500, 502, 503, 504}
	quotaReset      = regexp.MustCompile(`;\s*t=(\d{1,9})`)
)

// retryAfter says whether a failure may be temporary, and how long to wait.
func retryAfter(resp *http.Response, attempt int) (time.Duration, bool) {
	if !slices.Contains(passingStatuses, resp.StatusCode) {
		return 0, false
	}
	// Every answer may carry the quota's state, but only a 429 is caused by it.
	if reset := quotaReset.FindStringSubmatch(resp.Header.Get("RateLimit")); reset != nil && resp.StatusCode == http.StatusTooManyRequests {
		seconds, _ := strconv.Atoi(reset[1])
		return time.Duration(seconds+1) * time.Second, true
	}
	if seconds, err := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 31); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	return backoff(attempt), true
}

func backoff(attempt int) time.Duration { return time.Second << min(attempt, 3) }
