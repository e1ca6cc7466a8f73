package load

import (
	"bytes"
	"context"
	"iter"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A choiceCounter finds the replies with fewer choices than their requests asked
// for, as Ollama and TGI give. It must see exchanges in the query's order.
type choiceCounter struct {
	reader exchangeReader
	query  capture.Query
	// next reads the query again with the replies' bodies. Few captures need it.
	next func() (*capture.Exchange, error, bool)
	stop func()
}

// ifFewer returns how many choices came, or 0 if that is all or is not known.
func (c *choiceCounter) ifFewer(ctx context.Context, x *capture.Exchange) int {
	request, key := content.RequestOf(x), []byte(`"n"`)
	if x.Outcome != capture.OK || !bytes.Contains(request.Body, key) && !bytes.Contains(x.Request.Shape, key) {
		return 0
	}
	settings := request.Dialect.Settings(request.ContentType, request.Body)
	if s, err := shape.Parse(x.Request.Shape); err == nil {
		settings = s.Settings
	}
	asked, _ := strconv.Atoi(string(settings["n"]))
	if asked < 2 {
		return 0
	}
	if came := c.count(ctx, x); came < asked {
		return came
	}
	return 0
}

func (c *choiceCounter) count(ctx context.Context, x *capture.Exchange) int {
	if x.Reply.Streamed && !x.Lost.Times {
		seen := map[int32]bool{}
		for _, e := range x.Reply.Events {
			seen[e.Choice] = true
		}
		return len(seen)
	}
	if c.query.ReplyBodies {
		return content.Answer(x).Choices
	}
	if c.next == nil {
		query := c.query
		query.RequestBodies, query.ReplyBodies = false, true
		c.next, c.stop = iter.Pull2(c.reader.ExchangesContext(ctx, query))
	}
	for {
		whole, err, ok := c.next()
		if !ok || err != nil {
			return 0
		}
		if whole.Run == x.Run && whole.Number == x.Number {
			return content.Answer(whole).Choices
		}
	}
}

func (c *choiceCounter) close() {
	if c.stop != nil {
		c.stop()
	}
}
