package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/wire/send"
)

// A draft is a body on its way through the edits, and what has come of them.
type draft struct {
	entry
	apiPlan
	api         *dialect.Dialect
	contentType string
	body        []byte

	pinned capture.Count
	// history holds the engine's own replies that the body carries.
	history []reply
	missed  missedEdits
	// upstream is the replica that holds the history of a stateful turn.
	upstream string
}

// request builds an entry. Parent is the turn before it, which has ended, and own
// is the turn that later ones wait for. Either may be nil. It is safe for concurrent use.
func (a *activeRun) request(e entry, parent, own *turn) (r send.Request, err error) {
	d := draft{entry: e, api: dialect.ByPath(e.Target), contentType: capture.HeaderValue(e.Header, "Content-Type")}
	if d.body, err = e.Body.Bytes(); err != nil {
		return r, fmt.Errorf("building request %s: %w", e.ID, err)
	}
	d.apiPlan = a.apis[d.api]
	header := a.refreshIDs(&d)
	if parent != nil || e.Body != nil && (a.Model != "" || e.NeedsModel || a.PinOutput || a.Greedy || a.Cache != KeepCache || d.extra != nil || d.withdrawn != nil) {
		// An edited body is sent plain, however it was compressed.
		if plain := content.Open(nil, header, d.body); plain.Err == nil {
			d.body, header = plain.Body, content.PlainHeader(header)
		}
		a.edit(&d, parent)
	}
	d.continueStored(parent)
	r.Method, r.Target, r.API, r.Upstream = e.Method, a.target(d.api, e.Target), d.api, d.upstream
	r.Header, r.Body, r.HangUp = a.userHeader.merge(header), d.body, e.HangUp
	r.Origin, r.Session = &capture.Origin{ID: e.ID, Loop: e.loop, Pinned: d.pinned, Resumed: e.resumed}, e.session()
	r.Input, r.Reference, r.Audio, r.Labels = e.Input, e.Reference, e.Audio, e.Labels
	if e.Input.Source == capture.FromEngine || e.Input.Source != "" && (d.history != nil || e.Stateful) {
		// That count was another engine's, or of a prompt with other replies in it.
		r.Input.Source = capture.Estimated
	}
	r.Origin.RecordedReference = e.RecordedReference && e.Reference != ""
	if e.SessionLen > 1 {
		r.Origin.SessionLen = e.SessionLen
	}
	if own != nil {
		own.history = d.history
	}
	if missed := d.missed; missed != 0 {
		r.OnLaunch = func() { a.missed.add(missed) }
	}
	return r, nil
}

func (a *activeRun) edit(d *draft, parent *turn) {
	if parent != nil && a.followsLinks() {
		d.carryHistory(parent)
	}
	if a.Model != "" || d.NeedsModel {
		if edited, err := d.api.SetModel(d.contentType, d.body, cmp.Or(a.Model, a.listedModel)); err == nil {
			d.body = edited
		} else {
			d.missed |= noModel
		}
	}
	d.withdraw()
	d.setFields(d.extra)
	if a.PinOutput && (d.api == nil || d.api.Generates()) {
		// The pin depends on the user's fields, such as n, and must not undo them.
		d.pin()
		d.setFields(d.extra)
	}
	if a.Greedy && (d.api == nil || d.api.Generates()) {
		d.makeGreedy()
	}
	if a.Cache == SaltCache {
		a.saltDraft(d)
	}
	if a.PinOutput && d.missed&notPinned == 0 && d.api.Generates() || a.Greedy || a.Cache != KeepCache {
		d.body = d.api.AskUsage(d.contentType, d.body, d.support)
	}
}

func (d *draft) carryHistory(parent *turn) {
	history, texts := parent.historyFor(d.Request), map[int]string{}
	for _, r := range history {
		texts[r.index] = r.text
	}
	edited, err := d.api.SetTexts(d.body, texts)
	// Anthropic's API refuses an empty turn.
	if err == nil && history != nil && (d.api != dialect.Messages || !d.api.HasEmptyReply(edited)) {
		d.body, d.history = edited, history
	} else {
		d.missed |= recordedHistory
	}
	if d.api.HasEmptyReply(d.body) {
		d.missed |= emptyReply
	}
}

// withdraw takes out the fields that failed their trial.
func (d *draft) withdraw() {
	for _, name := range d.withdrawn {
		if d.api == dialect.Chat && name == dialect.NewCapField {
			d.body = dialect.RenameField(d.body, name, dialect.OldCapField)
		} else if bytes.Contains(d.body, []byte(name)) {
			d.setFields([]dialect.Field{{Name: name}})
		}
	}
}

func (d *draft) setFields(fields []dialect.Field) {
	if fields == nil {
		return
	}
	if edited, err := d.api.SetFields(d.contentType, d.body, fields); err == nil {
		d.body = edited
	} else {
		d.missed |= noFields
	}
}

func (d *draft) makeGreedy() {
	var greedy bool
	if d.body, greedy = d.api.Greedy(d.contentType, d.body, d.support); !greedy {
		d.missed |= notGreedy
	}
}

func (d *draft) pin() {
	capField := d.api.CapField(d.support)
	overridden := slices.ContainsFunc(d.extra, func(f dialect.Field) bool {
		return f.Name == capField || f.Value != nil && (f.Name == dialect.NewCapField || f.Name == dialect.OldCapField)
	})
	if overridden {
		d.missed |= capOverridden
		return
	}
	var pinned dialect.Pinned
	switch d.body, pinned = d.api.Pin(d.body, dialect.Length{Tokens: d.Output.Tokens, Choices: d.Choices}, d.support); {
	case pinned.Raised:
		d.missed |= capRaised
	case pinned.FewerChoices:
		d.missed |= fewerChoices
	case pinned.Tokens == 0:
		d.missed |= notPinned
	default:
		d.pinned = capture.Count{Tokens: pinned.Tokens, Source: cmp.Or(d.Output.Source, capture.Estimated)}
		if !pinned.Forced || d.stopsEarly {
			d.missed |= onlyCapped
		}
	}
}
