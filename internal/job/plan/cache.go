package plan

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/route"
	"github.com/tokentape/tokentape/internal/timeheap"
)

// cacheDiffers refuses an engine whose hits are not an LRU's. The fit's check cannot
// show that, as it takes the recorded hits.
const cacheDiffers steps.RefusalKind = "cache_differs"

// The errors of the cached share that bring a warning, and a refusal.
const cacheWarning, cacheRefusal = 0.03, 0.10

// planCache adds the cached shares, and gives the profile the size that the capture shows.
func (p *planner) planCache(ctx context.Context) error {
	tokenBytes, err := p.tokenBytes()
	if err != nil {
		return err
	}
	check, err := p.sizeCache(ctx)
	if err != nil {
		return err
	}
	if p.prompts.Template = check.Template; p.Profile != nil {
		// The sources may have gone to another engine than the profile's.
		check = prefix.Sizing{}
	}
	c := &p.result.Cache
	*c = render.CachePlan{Scale: p.Scale, Replicas: p.Replicas, Size: cmp.Or(p.Limits.CacheTokens, check.Size), TokenBytes: tokenBytes, Check: check}
	if used := p.result.Used; used != nil && used.Profile != nil {
		if limit := &used.Profile.CacheTokens; limit.Value > 0 {
			c.Size = limit.Value
		} else if check.Size > 0 {
			*limit = steps.Limit{Value: check.Size, Source: steps.Inferred}
		}
	}
	differs := fmt.Sprintf("engine cached %.0f%% of the prompt tokens where the model of its cache gives %.0f%%", 100*check.Real, 100*check.Modelled)
	switch off := math.Abs(check.Off); {
	case off > cacheRefusal && p.result.Refusal == nil:
		p.refuse(steps.Refusal{Kind: cacheDiffers, Reason: "the " + differs})
		fallthrough
	case off > cacheWarning:
		p.warnf("The %s. Its cache may be off, have been warm or emptied, or work in another way, so the cached shares may be as far out.", differs)
	}
	return p.findCachedShares(ctx, c)
}

// tokenBytes reads --model-config, and is 0 without it.
func (p *planner) tokenBytes() (int, error) {
	path := p.ModelConfig
	if path == "" {
		return 0, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "config.json")
	}
	file, err := os.Open(path)
	if err != nil {
		return 0, fmt.Errorf("--model-config: %w", err)
	}
	defer file.Close()
	// The limit is for weights that were named by mistake.
	config, err := io.ReadAll(io.LimitReader(file, 16<<20))
	if err != nil {
		return 0, fmt.Errorf("--model-config: %w", err)
	}
	bytes, err := prefix.TokenBytes(config)
	if err != nil {
		return 0, fmt.Errorf("--model-config %s: %w; without the flag, sizes are in tokens", path, err)
	}
	return bytes, nil
}

// findCachedShares finds the shares under each route, and keeps the sizes at which they change.
func (p *planner) findCachedShares(ctx context.Context, c *render.CachePlan) error {
	l, err := p.load(ctx, p.Scale)
	if err != nil {
		return err
	}
	tokens := 0
	for _, r := range l.requests {
		if tokens += r.Prompt.Tokens(); !r.Prompt.Known() {
			c.Unknown++
		}
	}
	if tokens == 0 {
		return nil
	}
	sizes := []int{prefix.Unlimited}
	for size := 1 << 30; size >= max(1024, tokens/(len(l.requests)-c.Unknown)); size /= 2 {
		sizes = append(sizes, size)
	}
	if c.Size > 0 {
		sizes = append(sizes, c.Size)
	}
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	rules := []string{p.Route}
	for _, rule := range []string{route.RoundRobin, route.LeastBusy, route.BySession} {
		if rule != p.Route && p.Replicas > 1 {
			rules = append(rules, rule)
		}
	}
	changing := 0
	for _, rule := range rules {
		shares, err := cachedShares(ctx, l.requests, sizes, p.Replicas, rule)
		if err != nil {
			return err
		}
		c.Routes = append(c.Routes, render.CacheRoute{Route: rule, Shares: shares})
		changing = max(changing, slices.IndexFunc(shares, func(share float64) bool { return share > shares[len(shares)-1]-0.0005 }))
	}
	var kept []int
	for i, size := range sizes {
		if i <= changing || size == c.Size || size == prefix.Unlimited {
			kept = append(kept, i)
		}
	}
	c.Sizes = pick(sizes, kept)
	for i, r := range c.Routes {
		c.Routes[i].Shares = pick(r.Shares, kept)
	}
	return nil
}

func pick[T any](values []T, indexes []int) (picked []T) {
	for _, i := range indexes {
		picked = append(picked, values[i])
	}
	return picked
}

// tokenTime stands in for an engine's speed, where least-busy must know what is in flight.
const tokenTime = 25 * time.Millisecond

// cachedShares needs no profile: each request uses the cache at once when it is due.
func cachedShares(ctx context.Context, requests []steps.Request, sizes []int, replicas int, rule string) ([]float64, error) {
	curve, router, inFlight := prefix.NewCurve(sizes, replicas), route.New(rule), make([]int, replicas)
	var ends timeheap.Heap[int]
	for _, r := range requests {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		for len(ends) > 0 && ends[0].At <= r.At {
			inFlight[ends.Next().Value]--
		}
		replica := router.Pick(r.Session, inFlight)
		inFlight[replica]++
		ends.Add(r.At+time.Duration(r.Output)*tokenTime, 0, replica)
		curve.Add(replica, r.Prompt, r.Input+r.Output-r.Prompt.Tokens())
	}
	return curve.Shares(), nil
}
