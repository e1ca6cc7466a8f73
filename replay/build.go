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
	"github.com/tokentape/tokentape/internal/wire/send"
)

// edits says what came of editing a body.
type edits struct {
	pinned capture.Count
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

func newSalt() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

// tag returns what opens each prompt of a loop. Tokenizers cut digits singly or
// in threes, so nine of them make the same number of tokens whatever they are.
func (a *activeRun) tag(loop int) string {
	h := fnv.New64a()
	fmt.Fprint(h, loop, a.salt)
	return fmt.Sprintf("%09d ", h.Sum64()%1e9)
}

// request builds an entry. Parent is the turn before it, which has ended, and own
// is the turn that later ones wait for. Either may be nil. It is safe for concurrent use.
func (a *activeRun) request(e entry, parent, own *turn) (r send.Request, err error) {
	if r.Body, err = e.Body.Bytes(); err != nil {
		return r, fmt.Errorf("building request %s: %w", e.ID, err)
	}
	var made edits
	header := e.Header
	if parent != nil || e.Body != nil && (a.Model != "" || e.NeedsModel || a.PinOutput || a.Cache != KeepCache) {
		if plain := content.Open(nil, header, r.Body); plain.Err == nil {
			r.Body, header = plain.Body, content.PlainHeader(header)
		}
		r.Body, made = a.edit(e, parent, r.Body)
	}
	r.Method, r.Target, r.Header, r.HangUp = e.Method, e.Target, a.userHeader.merge(header), e.HangUp
	r.Origin = &capture.Origin{ID: e.ID, Loop: e.loop, Pinned: made.pinned}
	r.Input, r.Reference, r.Audio = e.Input, e.Reference, e.Audio
	if e.Input.Source == capture.FromEngine || e.Input.Source != "" && made.history != nil {
		// That count was another engine's, or of a prompt with other replies in it.
		r.Input.Source = capture.Estimated
	}
	if parent != nil {
		r.NotBefore = parent.end.Sub(a.origin) + a.scale(e.Think)
	}
	if own != nil {
		own.history, r.Done = made.history, own.finish
	}
	if missed := made.missed; missed != 0 {
		r.OnLaunch = func() { a.missed.add(missed) }
	}
	return r, nil
}

func (a *activeRun) edit(e entry, parent *turn, body []byte) ([]byte, edits) {
	var out edits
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
	if a.Model != "" || e.NeedsModel {
		if edited, err := d.SetModel(contentType, body, cmp.Or(a.Model, a.listedModel)); err == nil {
			body = edited
		} else {
			out.missed |= noModel
		}
	}
	if a.PinOutput && (d == nil || d.Generates()) {
		var pinned dialect.Pinned
		if body, pinned = d.Pin(body, e.Output.Tokens, a.kind); pinned.Tokens == 0 {
			out.missed |= notPinned
		} else if out.pinned = (capture.Count{Tokens: pinned.Tokens, Source: cmp.Or(e.Output.Source, capture.Estimated)}); !pinned.Forced {
			out.missed |= onlyCapped
		}
	}
	if a.Cache == SaltCache {
		var covered bool
		if body, covered = d.Salt(body, a.tag(e.loop)); !covered {
			out.missed |= notSalted
		}
	}
	if a.Cache != KeepCache {
		body = d.AskUsage(contentType, body)
	}
	return body, out
}
