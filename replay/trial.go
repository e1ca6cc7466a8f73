package replay

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

// A Trial remembers which fields an engine took. Before options add fields to
// requests, [Run] and [Warm] send a small request of their own for each API, which
// is not recorded, and a few more if the engine refuses or ignores a field. Calls
// that share a Trial do so once. The zero Trial is ready, and safe for concurrent use.
type Trial struct {
	mu    sync.Mutex
	found map[*dialect.Dialect]finding
}

func (t *Trial) once(api *dialect.Dialect, try func() finding) finding {
	if t == nil {
		return try()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.found[api].settled {
		if t.found == nil {
			t.found = map[*dialect.Dialect]finding{}
		}
		t.found[api] = try()
	}
	return t.found[api]
}

// A finding is what a trial learned of one API.
type finding struct {
	// settled is false if the engine failed for a reason that may pass.
	settled bool
	refused []string
	// ignoredCap is a name of the cap that did nothing, where the other one works.
	ignoredCap string
	stopsEarly bool
	// notStored says what the engine does in place of continuing a reply.
	notStored string
}

func (f finding) without() []string {
	if f.ignoredCap == "" {
		return f.refused
	}
	return append(slices.Clip(f.refused), f.ignoredCap)
}

func (f finding) warnings(api *dialect.Dialect) (warnings []string) {
	add := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	var dropped []string
	for _, name := range f.refused {
		if api == dialect.Chat && (name == dialect.NewCapField || name == dialect.OldCapField) {
			add("The engine refuses %s in %s requests, so %s was sent in its place.", name, api.Name(), dialect.OtherCapField(name))
		} else {
			dropped = append(dropped, name)
		}
	}
	if dropped != nil {
		add("The engine refuses %s in %s requests, so they were sent without.", strings.Join(dropped, " and "), api.Name())
	}
	if f.ignoredCap != "" {
		add("The engine ignores %s in %s requests, so %s was sent in its place.", f.ignoredCap, api.Name(), dialect.OtherCapField(f.ignoredCap))
	}
	if f.stopsEarly {
		add("The engine ignores %s in %s requests, so their replies may end before their caps.", dialect.IgnoreEOSField, api.Name())
	}
	if f.notStored != "" {
		add("The engine %s, so stateful turns were sent with their rebuilt history.", f.notStored)
	}
	return warnings
}

const (
	// A reply to briefPrompt ends before the cap, unless it is made to go on. One to
	// longPrompt goes past tightCap, unless it is stopped.
	briefPrompt = "Reply with only the word OK."
	longPrompt  = "Count from 1 to 20."
	tightCap    = 2
	// trialLimit ends a reply that nothing caps. It leaves time to load a model.
	trialLimit = time.Minute
)

// A trial finds which of the fields that edits add to one API's requests the engine takes.
type trial struct {
	*replayer
	load.Example
	// request.Fields holds all that are on trial but the cap.
	request dialect.Trial
	// capField is the name of the cap that is on trial, if another could take its place.
	capField string
	// padding lengthens the prompt.
	padding string
}

func (r *replayer) newTrial(example load.Example, plan apiPlan, added load.Added) *trial {
	api := example.API
	t := &trial{replayer: r, Example: example}
	fields := slices.Clone(added.Optional)
	if r.PinOutput {
		fields = append(fields, api.ForcingFields(plan.support, load.TrialCap)...)
	}
	if r.Greedy {
		fields = append(fields, api.GreedyFields(plan.support)...)
	}
	unstreamed := slices.ContainsFunc(plan.extra, func(f dialect.Field) bool { return f.Name == "stream" && string(f.Value) != "true" })
	if (r.PinOutput && api != dialect.Transcription || r.Greedy || r.Cache != KeepCache) && !unstreamed {
		fields = append(fields, api.UsageFields()...)
	}
	if r.Cache == SaltCache && api.TakesCacheSalt(plan.support) {
		fields = append(fields, dialect.Field{Name: dialect.CacheSaltField, Value: []byte(`"` + newSalt() + `"`)})
	}
	if api == dialect.Chat && dialect.HasField(fields, dialect.NewCapField) {
		t.capField = dialect.NewCapField
	} else if api == dialect.Chat && (r.PinOutput || fields != nil) {
		t.capField = api.CapField(plan.support)
	}
	t.request = dialect.Trial{Given: slices.Concat(added.Given, plan.extra), Fields: slices.DeleteFunc(fields, func(f dialect.Field) bool {
		return f.Name == t.capField || dialect.HasField(plan.extra, f.Name)
	})}
	return t
}

func (t *trial) run(ctx context.Context) (found finding) {
	if !t.API.HasTrial() || len(t.request.Fields) == 0 && t.capField == "" {
		return finding{settled: true}
	}
	t.request.Model = t.model()
	x := t.send(ctx, nil, false)
	for !accepted(x) {
		suspects := t.suspects(x, found.refused)
		if suspects == nil {
			// None of our fields is to blame. The run will show what is.
			return finding{settled: x != nil && invalid(x)}
		}
		found.refused = append(found.refused, suspects...)
		x = t.send(ctx, found.refused, false)
	}
	if len(found.refused) > 1 {
		// An error may name no field, or quote them all.
		for _, name := range slices.Clone(found.refused) {
			others := slices.DeleteFunc(slices.Clone(found.refused), func(n string) bool { return n == name })
			if again := t.send(ctx, others, false); accepted(again) {
				found.refused, x = others, again
			}
		}
	}
	t.checkLength(ctx, x, &found)
	if !t.PinOutput && !dialect.HasField((*load.Trace)(t.trace).Added().Optional, t.capField) {
		// The run sets no cap of its own, so ours was only there to keep the trial small.
		found.refused, found.ignoredCap = slices.DeleteFunc(found.refused, func(n string) bool { return n == t.capField }), ""
	}
	found.settled = true
	return found
}

// suspects returns the fields that may have made the engine refuse x, or nil.
func (t *trial) suspects(x *capture.Exchange, without []string) []string {
	if x == nil || x.Outcome != capture.HTTPError && x.Outcome != capture.StreamError {
		return nil
	}
	var fields, capField []string
	for _, f := range t.request.Fields {
		if !slices.Contains(without, f.Name) {
			fields = append(fields, f.Name)
		}
	}
	if t.capField != "" && !slices.Contains(without, t.capField) {
		capField = []string{t.capField}
	}
	named := func(names []string) (found []string) {
		for _, name := range names {
			if strings.Contains(x.ErrorMessage, name) || x.Outcome == capture.HTTPError && strings.Contains(string(x.Reply.Body), name) {
				found = append(found, name)
			}
		}
		return found
	}
	lists := [][]string{named(fields), named(capField)}
	if invalid(x) {
		lists = append(lists, fields, capField)
	}
	if i := slices.IndexFunc(lists, func(names []string) bool { return names != nil }); i >= 0 {
		return lists[i]
	}
	return nil
}

// checkLength finds from x, which the engine answered, the fields that it ignored.
func (t *trial) checkLength(ctx context.Context, x *capture.Exchange, found *finding) {
	renamable := t.capField != "" && !slices.Contains(found.refused, t.capField)
	ignored := overran(x, load.TrialCap)
	if renamable && t.capField == dialect.NewCapField && fellShort(x) {
		ignored = overran(t.send(ctx, found.refused, true), tightCap)
	}
	if renamable && ignored {
		renamed := append(slices.Clip(found.refused), t.capField)
		if again := t.send(ctx, renamed, true); accepted(again) && !overran(again, tightCap) {
			found.ignoredCap = t.capField
		}
	}
	forced := dialect.HasField(t.request.Fields, dialect.IgnoreEOSField) && !slices.Contains(found.refused, dialect.IgnoreEOSField)
	found.stopsEarly = forced && t.API.CapField(dialect.Support{}) != "" && fellShort(x)
}

// accepted also holds for a reply that flowed until we hung up.
func accepted(x *capture.Exchange) bool {
	return x != nil && (x.Outcome == capture.OK || x.Outcome == capture.Cancelled && len(x.Reply.Events) > 0)
}

func invalid(x *capture.Exchange) bool {
	return x.Reply.Status == http.StatusBadRequest || x.Reply.Status == http.StatusUnprocessableEntity
}

// overran and fellShort allow for engines that differ on counting the last token.
func overran(x *capture.Exchange, limit int) bool {
	if !accepted(x) {
		return false
	}
	if x.Usage.Output.Source == capture.FromEngine {
		return x.Usage.Output.Tokens > limit+1
	}
	return len(x.Reply.Events) > limit+1
}

func fellShort(x *capture.Exchange) bool {
	if x.Usage.Output.Source == capture.FromEngine {
		return x.Usage.Output.Tokens < load.TrialCap-1
	}
	return x.Reply.FinishReason == "stop"
}

func (t *trial) model() string {
	if t.Model != "" || t.Request.NeedsModel {
		return cmp.Or(t.Model, t.listedModel)
	}
	// A body that cannot be built fails the run, with its ID.
	body, _ := t.Request.Body.Bytes()
	return content.Open(t.API, t.Request.Header, body).Model()
}

// send returns nil if the request could not be sent. Its prompt opens with a random
// word, so that it warms none that is measured.
func (t *trial) send(ctx context.Context, without []string, tight bool) (x *capture.Exchange) {
	request := t.request
	request.Text, request.Cap = newSalt()+" "+briefPrompt+t.padding, load.TrialCap
	if tight {
		request.Text, request.Cap = newSalt()+" "+longPrompt, tightCap
		without = append(slices.Clip(without), dialect.IgnoreEOSField, "min_tokens")
	}
	if request.CapField = t.capField; slices.Contains(without, t.capField) {
		request.CapField = dialect.OtherCapField(t.capField)
	}
	request.Fields = slices.DeleteFunc(slices.Clone(request.Fields), func(f dialect.Field) bool { return slices.Contains(without, f.Name) })
	if t.API == dialect.Transcription {
		request.Clip = shape.NoiseClip(rand.Uint64())
	}
	contentType, body, err := t.API.WriteTrial(request)
	if err != nil {
		return nil
	}
	header := slices.DeleteFunc(content.PlainHeader(t.Request.Header), func(h capture.Header) bool {
		return strings.EqualFold(h.Name, "Content-Type") || strings.EqualFold(h.Name, "X-Request-Id")
	})
	one, err := trace.Of([]trace.Request{{
		ID: "trial", Target: t.Request.Target, Header: append(header, capture.Header{Name: "Content-Type", Value: contentType}),
		Body: trace.NewBody(func() ([]byte, error) { return body, nil }), HangUp: trialLimit,
	}})
	if err != nil {
		return nil
	}
	unedited := *t.replayer
	unedited.trace, unedited.meter = one, nil
	unedited.Options = Options{BaseURL: t.BaseURL, Header: t.Header, Timeout: t.Timeout, Endpoint: t.Endpoint}.withDefaults()
	_ = unedited.newRun(decision{}, func(ended *capture.Exchange) { x = ended }).execute(ctx, wholeTrace)
	return x
}
