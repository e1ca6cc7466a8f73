package render

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
)

// A CachePlan is the cached share of a plan's load against the size of each replica's cache.
type CachePlan struct {
	Scale    float64
	Replicas int
	// Sizes are in tokens, ascending. The last is prefix.Unlimited. There are none for
	// a source with no prompts.
	Sizes []int
	// Routes has the plan's own first. One replica has only that.
	Routes []CacheRoute
	// Size is the engine's, given or inferred, and among Sizes. It is 0 if unknown.
	Size int
	// TokenBytes is 0 without --model-config.
	TokenBytes int
	// Check has no Requests if no engine reported its cached tokens.
	Check prefix.Sizing
	// Unknown counts the requests whose prompts could not be read.
	Unknown int
}

// A CacheRoute has a share for each size.
type CacheRoute struct {
	Route  string
	Shares []float64
}

// gib is Absent without TokenBytes.
func (c *CachePlan) gib(tokens int) measure.Number {
	if c.TokenBytes == 0 || tokens == prefix.Unlimited {
		return measure.Absent
	}
	return measure.Number(tokens) * measure.Number(c.TokenBytes) / (1 << 30)
}

// Section gives the cached share at each size.
func (c *CachePlan) Section() Section {
	if len(c.Sizes) == 0 {
		return Section{}
	}
	s := Section{Title: fmt.Sprintf("Cached share of prompt tokens at scale %g", c.Scale), Notes: c.notes()}
	add := func(tokens, gib string, cell func(CacheRoute) string) {
		row := []string{tokens}
		if c.TokenBytes > 0 {
			row = append(row, gib)
		}
		for _, route := range c.Routes {
			row = append(row, cell(route))
		}
		s.Rows = append(s.Rows, row)
	}
	if c.Replicas == 1 {
		add("Cache (tokens)", "GiB", func(CacheRoute) string { return "Cached" })
	} else {
		s.Title += fmt.Sprintf(" on %d replicas", c.Replicas)
		add("Each cache (tokens)", "GiB", func(r CacheRoute) string { return r.Route })
	}
	for i, size := range c.Sizes {
		tokens := humanize.Comma(int64(size))
		switch size {
		case prefix.Unlimited:
			tokens = "no limit"
		case c.Size:
			tokens += " (the engine's)"
		}
		add(tokens, significant(c.gib(size)), func(r CacheRoute) string { return fmt.Sprintf("%.1f%%", 100*r.Shares[i]) })
	}
	return s
}

func (c *CachePlan) notes() (notes []string) {
	if check := c.Check; check.Requests > 0 {
		size := "no limit"
		if check.Size > 0 {
			size = humanize.Comma(int64(check.Size)) + " tokens, the size that its counts show,"
		}
		notes = append(notes, fmt.Sprintf("The recorded engine cached %.1f%% in %s. A cache with %s gives %.1f%% for them.",
			100*check.Real, english.Plural(check.Requests, "request", ""), size, 100*check.Modelled))
	}
	if c.Unknown > 0 {
		notes = append(notes, fmt.Sprintf("The shares leave out %s with no prompt that could be read.", english.Plural(c.Unknown, "request", "")))
	}
	if c.TokenBytes > 0 {
		notes = append(notes, fmt.Sprintf("A token takes %s. An 8-bit cache takes less.", humanize.IBytes(uint64(c.TokenBytes))))
	}
	return notes
}

// keys has an empty list and nulls for a source with no prompts.
func (c *CachePlan) keys() Object {
	points := []Object{}
	object := Object{{"cache", &points}, {"cache_unlimited", nil}, {"cache_check", nil}}
	for i, size := range c.Sizes {
		var routes Object
		for _, r := range c.Routes {
			routes.Set(r.Route, r.Shares[i])
		}
		shares := Object{{"cached_share", c.Routes[0].Shares[i]}, {"by_route", routes}}
		if size == prefix.Unlimited {
			object.Set("cache_unlimited", shares)
		} else {
			points = append(points, append(Object{{"tokens", size}, {"gib", c.gib(size)}}, shares...))
		}
	}
	if c.Check.Requests > 0 {
		check := Object{{"requests", c.Check.Requests}, {"real", c.Check.Real}, {"predicted", c.Check.Modelled}, {"inferred_tokens", nil}, {"template_tokens", c.Check.Template}}
		if c.Check.Size > 0 {
			check.Set("inferred_tokens", c.Check.Size)
		}
		object.Set("cache_check", check)
	}
	return object
}
