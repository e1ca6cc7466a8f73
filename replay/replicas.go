package replay

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/route"
	"github.com/tokentape/tokentape/internal/wire/send"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// Route says which of several engines gets a request.
type Route string

// The routes.
const (
	// RoundRobin gives each engine a request in turn.
	RoundRobin Route = "round-robin"
	// LeastBusy picks the one with the fewest of this process's requests in flight.
	LeastBusy Route = "least-busy"
	// BySession gives each engine a session in turn, and keeps the session there.
	BySession Route = "session"
)

// replicas are the engines of a replay. Each slice has an element for each.
type replicas struct {
	pools   []*upstream.Pool
	engines engine.Replicas
	// names are what exchanges record as their Upstream.
	names []string
}

// connect reaches every engine once. The pools must be closed, also after an error.
func (r *replicas) connect(ctx context.Context, o *Options, host string) error {
	for _, baseURL := range slices.Concat([]string{o.BaseURL}, o.Replicas) {
		pool, err := upstream.NewPool(baseURL, upstream.Options{Host: host, CAFile: o.CAFile, Insecure: o.Insecure, Timeout: o.Timeout, Batch: true, JoinAsSDK: true})
		if err != nil {
			return err
		}
		// An engine that is named twice is still one, whose counters must not be summed twice.
		if slices.ContainsFunc(r.pools, func(p *upstream.Pool) bool { return p.URL() == pool.URL() }) {
			pool.Close()
			continue
		}
		r.pools = append(r.pools, pool)
		if err := pool.Warm(ctx, 1); err != nil {
			return fmt.Errorf("%w; nothing was sent", engine.Unreachable(pool.URL(), err))
		}
		client, err := engine.New(pool.URL(), o.Header, pool.TLSConfig())
		if err != nil {
			return err
		}
		// A path may hold a gateway's token, so a number tells two of one host apart.
		u, _ := upstream.ParseURL(baseURL)
		name := u.Host
		if slices.Contains(r.names, name) {
			name += "#" + strconv.Itoa(len(r.pools))
		}
		r.engines, r.names = append(r.engines, client.AtMost(o.Timeout)), append(r.names, name)
	}
	return nil
}

func (r *replicas) close() {
	for _, pool := range r.pools {
		pool.Close()
	}
}

// router returns the send.Options.Route of one run, or nil for one engine. A
// request that already names its Upstream goes there.
func (r *replicas) router(rule Route) func(*send.Request, []int) int {
	if len(r.pools) == 1 {
		return nil
	}
	router := route.New(string(rule))
	return func(request *send.Request, inFlight []int) int {
		i := slices.Index(r.names, request.Upstream)
		if i < 0 {
			i = router.Pick(request.Session, inFlight)
			request.Upstream = r.names[i]
		}
		return i
	}
}
