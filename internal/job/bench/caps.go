package bench

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
)

// A capCheck counts the replies that ended before their cap in spite of
// ignore_eos. Replay warns of those that overran it.
type capCheck struct {
	// caps holds each request's cap, by its number.
	caps           []int32
	counted, wrong int
}

// lengthFields are those with which --extra-body changes what a cap means.
var lengthFields = []string{"max_tokens", "max_completion_tokens", "ignore_eos", "n", "stop", "stop_token_ids"}

func (o *Options) ignoresEOS() bool {
	return o.IgnoreEOS || o.Data.Dataset == Random && !o.Pooling() && !o.HonourEOS
}

// newCapCheck returns nil where the caps say nothing of the replies.
func (o *Options) newCapCheck(list load.Requests) *capCheck {
	if o.Pooling() || !o.ignoresEOS() || slices.ContainsFunc(o.Fields, func(f dialect.Field) bool { return slices.Contains(lengthFields, f.Name) }) {
		return nil
	}
	c := new(capCheck)
	for r := range list {
		c.caps = append(c.caps, int32(r.Output.Tokens))
	}
	return c
}

func (c *capCheck) see(x *capture.Exchange) {
	if x.Outcome != capture.OK || x.Usage.Output.Source != capture.FromEngine {
		return
	}
	c.counted++
	if x.Usage.Output.Tokens < int(c.caps[numberOf(x)]) {
		c.wrong++
	}
}

// numberOf returns the place in the load of the request that x answers.
func numberOf(x *capture.Exchange) int {
	number, _ := strconv.Atoi(x.Origin.ID)
	return number
}

func (c *capCheck) warnings() []string {
	if c == nil || c.wrong == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s of %s did not have the length that was asked for, so the engine did other work than the flags describe. Check that it honours ignore_eos.",
		humanize.Comma(int64(c.wrong)), english.Plural(c.counted, "reply", "replies"))}
}
