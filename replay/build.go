package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// maxUnzipped bounds a compressed request that has to be edited.
const maxUnzipped = 256 << 20

// built is a request as it goes on the wire.
type built struct {
	wire []byte
	// body is the end of wire, and header its lines less Host and Content-Length.
	body, header []byte
	pinned       capture.Count
	// history holds the engine's own replies that the body carries.
	history []reply
	flaws   flaws
}

// flaws is a set of the edits that a request should have had and did not.
type flaws uint8

const (
	noModel flaws = 1 << iota
	notPinned
	onlyCapped
	notSalted
	recordedHistory
)

var flawWarnings = [...]string{
	"The model could not be set in %d of %d requests, whose bodies are neither a JSON object nor a form. They were sent unchanged.",
	"%d of %d requests could not be pinned: the trace has no output length for them, or their API has no limit to set.",
	"%d of %d pinned requests got only a cap, because they have a grammar, a schema or a forced tool, or the engine cannot be told to go on. Their replies may be shorter.",
	"The salt could not cover %d of %d requests, which open with audio or an image or are of an unknown API. They may have met a warm cache.",
	"%d of %d requests were later turns sent with their recorded history, as after a tool call or a failed turn.",
}

// A flawCount counts, for each flaw, the requests that were sent with it.
type flawCount [len(flawWarnings)]atomic.Int64

func (c *flawCount) add(set flaws) {
	for i := range c {
		if set&(1<<i) != 0 {
			c[i].Add(1)
		}
	}
}

func (c *flawCount) warnings(sent int64) (warnings []string) {
	for i, text := range flawWarnings {
		if n := c[i].Load(); n > 0 {
			warnings = append(warnings, fmt.Sprintf(text, n, sent))
		}
	}
	return warnings
}

// A builder turns entries into bytes for one run. It is safe for concurrent use.
type builder struct {
	*replayer
	salt string
	own  ownHeader
}

func newBuilder(r *replayer, salt string) *builder {
	return &builder{r, salt, newOwnHeader(r.Header)}
}

func newSalt() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

// tag returns what opens each prompt of a loop. Tokenizers cut digits singly or
// in threes, so nine of them make the same number of tokens whatever they are.
func (b *builder) tag(loop int) string {
	h := fnv.New64a()
	fmt.Fprint(h, loop, b.salt)
	return fmt.Sprintf("%09d ", h.Sum64()%1e9)
}

// build makes an entry's request. Parent is the turn before it, which has ended, or nil.
func (b *builder) build(e entry, parent *turn) (built, error) {
	body, err := e.Body.Bytes()
	if err != nil {
		return built{}, fmt.Errorf("building request %s: %w", e.ID, err)
	}
	var out built
	header := e.Header
	if b.edits(e) || parent != nil {
		if plain, err := dialect.Unzip(capture.HeaderValue(header, "Content-Encoding"), body, maxUnzipped); err == nil {
			body, header = plain, withoutHeader(header, "Content-Encoding")
		}
		body = b.edit(&out, e, parent, body)
	}
	out.header = b.own.after(header)
	out.wire = b.pool.AppendRequest(make([]byte, 0, len(e.Target)+len(out.header)+len(body)+256), e.Method, e.Target, out.header, body)
	if b.own.host != "" {
		line, rest, _ := bytes.Cut(out.wire, []byte("\r\nHost: "))
		_, rest, _ = bytes.Cut(rest, []byte("\r\n"))
		out.wire = fmt.Appendf(nil, "%s\r\nHost: %s\r\n%s", line, b.own.host, rest)
	}
	out.body = out.wire[len(out.wire)-len(body):]
	return out, nil
}

func (b *builder) edits(e entry) bool {
	return e.Body != nil && (b.Model != "" || e.NeedsModel || b.PinOutput || b.Cache != KeepCache)
}

func (b *builder) edit(out *built, e entry, parent *turn, body []byte) []byte {
	d, contentType := dialect.ByPath(e.Target), capture.HeaderValue(e.Header, "Content-Type")
	if parent != nil {
		history, texts := parent.historyFor(e.Request), map[int]string{}
		for _, r := range history {
			texts[r.index] = r.text
		}
		if edited, err := d.SetTexts(body, texts); err == nil && history != nil {
			body, out.history = edited, history
		} else {
			out.flaws |= recordedHistory
		}
	}
	if b.Model != "" || e.NeedsModel {
		if edited, err := d.SetModel(contentType, body, cmp.Or(b.Model, b.listedModel)); err == nil {
			body = edited
		} else {
			out.flaws |= noModel
		}
	}
	if b.PinOutput && (d == nil || d.Generates()) {
		var pinned dialect.Pinned
		if body, pinned = d.Pin(body, e.Output.Tokens, dialect.Engine(b.kind)); pinned.Tokens == 0 {
			out.flaws |= notPinned
		} else if out.pinned = (capture.Count{Tokens: pinned.Tokens, Source: cmp.Or(e.Output.Source, capture.Estimated)}); !pinned.Forced {
			out.flaws |= onlyCapped
		}
	}
	if b.Cache == SaltCache {
		var covered bool
		if body, covered = d.Salt(body, b.tag(e.loop)); !covered {
			out.flaws |= notSalted
		}
	}
	if b.Cache != KeepCache {
		body = d.AskUsage(contentType, body)
	}
	return body
}
