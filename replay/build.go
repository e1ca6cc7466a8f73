package replay

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// built is a request after its edits.
type built struct {
	// header is raw lines, less Host and Content-Length.
	body, header []byte
	pinned       capture.Count
	// history holds the engine's own replies that the body carries.
	history []reply
	missed  missedEdits
}

// missedEdits is a set of the edits that were asked for and could not be made.
type missedEdits uint8

const (
	noModel missedEdits = 1 << iota
	notPinned
	onlyCapped
	notSalted
	recordedHistory
)

var missedEditWarnings = [...]string{
	"The model could not be set in %d of %d requests, whose bodies are neither a JSON object nor a form. They were sent unchanged.",
	"%d of %d requests could not be pinned: the trace has no output length for them, or their API has no limit to set.",
	"%d of %d pinned requests got only a cap, because they have a grammar, a schema or a forced tool, or the engine cannot be told to go on. Their replies may be shorter.",
	"The salt could not cover %d of %d requests, which open with audio or an image or are of an unknown API. They may have met a warm cache.",
	"%d of %d requests were later turns sent with their recorded history, as after a tool call or a failed turn.",
}

// missedEditCounts counts, for each edit, the requests that were sent without it.
type missedEditCounts [len(missedEditWarnings)]atomic.Int64

func (c *missedEditCounts) add(set missedEdits) {
	for i := range c {
		if set&(1<<i) != 0 {
			c[i].Add(1)
		}
	}
}

func (c *missedEditCounts) warnings(sent int) (warnings []string) {
	for i, text := range missedEditWarnings {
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
		if plain := content.Open(nil, header, body); plain.Err == nil {
			body, header = plain.Body, content.PlainHeader(header)
		}
		body = b.edit(&out, e, parent, body)
	}
	out.header, out.body = b.userHeader.merge(header), body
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
			out.missed |= recordedHistory
		}
	}
	if b.Model != "" || e.NeedsModel {
		if edited, err := d.SetModel(contentType, body, cmp.Or(b.Model, b.listedModel)); err == nil {
			body = edited
		} else {
			out.missed |= noModel
		}
	}
	if b.PinOutput && (d == nil || d.Generates()) {
		var pinned dialect.Pinned
		if body, pinned = d.Pin(body, e.Output.Tokens, b.kind); pinned.Tokens == 0 {
			out.missed |= notPinned
		} else if out.pinned = (capture.Count{Tokens: pinned.Tokens, Source: cmp.Or(e.Output.Source, capture.Estimated)}); !pinned.Forced {
			out.missed |= onlyCapped
		}
	}
	if b.Cache == SaltCache {
		var covered bool
		if body, covered = d.Salt(body, b.tag(e.loop)); !covered {
			out.missed |= notSalted
		}
	}
	if b.Cache != KeepCache {
		body = d.AskUsage(contentType, body)
	}
	return body
}
