package replay

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/replay/trace"
)

// An editPlan holds what the edits need to know, which is found before the first run.
type editPlan struct {
	// described is only asked for where an option depends on it. Kind is its kind,
	// unless the user named one.
	described engine.Description
	kind      dialect.Engine
	// moved is the API whose requests go to Options.Endpoint, or nil.
	moved *dialect.Dialect
	apis  map[*dialect.Dialect]apiPlan
	// filler is set with SaltCache.
	filler        *shape.Filler
	trialWarnings []string
}

// An apiPlan says how the requests of one API are edited.
type apiPlan struct {
	support dialect.Support
	extra   []dialect.Field
	// withdrawn names the fields to take out of the trace's bodies, since they failed their trial.
	withdrawn []string
	// stopsEarly says that the engine cannot be told to go on to the cap.
	stopsEarly bool
	// storesNothing says that the engine cannot continue a reply of its own.
	storesNothing bool
}

// planEdits asks the engine what it is and tries the fields that edits will add.
// Without such edits it sends nothing.
func (r *replayer) planEdits(ctx context.Context) error {
	if r.PinOutput || r.Greedy || r.Cache != KeepCache {
		r.described = r.engine.Describe(ctx)
	}
	// Check has passed all three.
	r.moved, _ = r.endpointAPI(r.trace)
	extra, _ := dialect.ParseFields(r.ExtraBody)
	if r.kind = r.described.Kind; r.Engine != "" {
		r.kind, _ = dialect.ParseEngine(r.Engine)
	}
	if r.Cache == SaltCache {
		r.filler = shape.NewFiller(r.CountTokens)
	}
	if r.Greedy && r.Cache == SaltCache {
		r.trialWarnings = append(r.trialWarnings, sharedSaltWarning)
	}
	added := (*load.Trace)(r.trace).Added()
	apis := map[*dialect.Dialect]apiPlan{}
	for _, example := range (*load.Trace)(r.trace).Examples() {
		plan := apiPlan{support: dialect.Support{Engine: r.kind}, extra: extra}
		for _, field := range extra {
			plan.support.Without = append(plan.support.Without, field.Name)
		}
		if r.Greedy {
			plan.support.Without = append(plan.support.Without, example.API.NestedGreedyFields(extra)...)
		}
		found := r.Trial.once(example.API, func() finding { return r.newTrial(example, plan, added).run(ctx) })
		if err := ctx.Err(); err != nil {
			return err
		}
		if r.PinOutput && r.described.IgnoresIgnoreEOS(example.API) {
			found.stopsEarly = true
		}
		plan.support.Without, plan.stopsEarly = append(plan.support.Without, found.without()...), found.stopsEarly
		for _, name := range found.without() {
			// A recorded body may have a refused field too. Its cap is left to the pin.
			if dialect.HasField(added.Optional, name) || name != dialect.NewCapField && name != dialect.OldCapField {
				plan.withdrawn = append(plan.withdrawn, name)
			}
		}
		if example.API == dialect.Responses && (*load.Trace)(r.trace).Stateful() {
			found.notStored = r.Trial.once(storingTrial, func() finding { return r.newTrial(example, plan, added).tryStoring(ctx, found.without()) }).notStored
			plan.storesNothing = found.notStored != ""
		}
		apis[example.API] = plan
		r.trialWarnings = append(r.trialWarnings, found.warnings(example.API)...)
	}
	r.apis = apis
	return nil
}

// endpointAPI returns the API whose requests go to the Endpoint, if there is one.
func (o *Options) endpointAPI(t *trace.Trace) (*dialect.Dialect, error) {
	if o.Endpoint == "" {
		return nil, nil
	}
	if !isPath(o.Endpoint) {
		return nil, errors.New("--endpoint must be a path such as /v1/chat/completions")
	}
	api, examples := dialect.ByPath(o.Endpoint), (*load.Trace)(t).Examples()
	switch {
	case api == nil && len(examples) == 1:
		return examples[0].API, nil
	case api == nil:
		return nil, fmt.Errorf("--endpoint %s is of no known API, and the trace has requests of %d; choose one with --path", withoutQuery(o.Endpoint), len(examples))
	case !slices.ContainsFunc(examples, func(e load.Example) bool { return e.API == api }):
		return nil, fmt.Errorf("--endpoint %s is of the %s API, and no request of the trace is; for a dataset, --backend chooses the API", withoutQuery(o.Endpoint), api.Name())
	}
	return api, nil
}

func isPath(endpoint string) bool {
	return (&load.Request{Fields: load.Fields{ID: "endpoint", Target: endpoint}}).Check() == nil
}

// target returns where a request goes. It keeps its query, unless the endpoint has one.
func (r *replayer) target(api *dialect.Dialect, recorded string) string {
	switch {
	case api == nil || api != r.moved:
		return recorded
	case strings.Contains(r.Endpoint, "?"):
		return r.Endpoint
	}
	return r.Endpoint + recorded[len(withoutQuery(recorded)):]
}

func withoutQuery(target string) string {
	path, _, _ := strings.Cut(target, "?")
	return path
}

// digest stands for --extra-body among the settings, where a key must not be.
func digest(extraBody []byte) string {
	if len(extraBody) == 0 {
		return ""
	}
	sum := sha256.Sum256(extraBody)
	return fmt.Sprintf("sha256:%x", sum[:4])
}
