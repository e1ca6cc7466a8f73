package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/s3"
	"github.com/tokentape/tokentape/replay/trace"
)

// sourceHelp ends the description of each command that takes a SOURCE.
const sourceHelp = `A SOURCE is a capture (a folder, a segment or an s3:// prefix), a trace file, a
dataset file or folder, hf:owner/name, random, prefix_repetition, or - for
standard input. Its kind is recognised from its content. Several are merged.`

var backendHelp = strings.Join(dialect.BackendNames(), ", ") + "; openai and vllm are completions"

// sourceFlags are the flags with which import, replay, sweep and plan build a trace.
type sourceFlags struct {
	// options holds the flags that go to trace.Open as they are. A command may
	// set more of it before it calls open.
	options       trace.Options
	selection     selectFlags
	conversations bool
	// sessions is also set, once the trace is open, by whatever implies --sessions.
	sessions bool
	// keepLinks asks for a capture's conversations even without --conversations.
	keepLinks bool
	// scalesLater keeps open from adding the copies of --scale. See originals.
	scalesLater bool

	prefixLen, repeatedPrefixLen int
	flags                        *pflag.FlagSet
}

func (s *sourceFlags) add(cmd *cobra.Command) {
	flags, o := cmd.Flags(), &s.options
	s.flags = flags
	choiceVar(cmd, &o.Format, "format", "the `kind` of each SOURCE, where its content leaves doubt: "+strings.Join(trace.Formats(), ", "), trace.Formats()...)
	s.selection.add(cmd)
	addSessionBy(flags, &o.SessionBy)
	flags.BoolVar(&o.AllRequests, "all-requests", false, "also take a capture's requests to paths that are no known inference API, such as admin routes")
	flags.BoolVar(&s.conversations, "conversations", false, "as --sessions, but no request leaves before its recorded time")
	flags.BoolVar(&s.sessions, "sessions", false, "play every turn of each session: the first at its time, and each other once the replies that it waited for have ended and its recorded pause has passed, so a faster engine finishes sooner")
	flags.Float64Var(&o.Scale, "scale", 0, "play `X` times the sessions over the same span, with their pauses unchanged; implies --sessions")
	flags.IntVar(&o.Users, "users", 0, "have `N` users each play one session after another, for the --duration of a replay; implies --sessions")

	flags.IntVar(&o.NumPrompts, "num-prompts", 0, "take the first `N` requests, with repeats if there are fewer (default all)")
	flags.BoolVar(&o.NoOversample, "no-oversample", false, "never repeat a request to reach --num-prompts")
	flags.Float64Var(&o.Rate, "request-rate", 0, "send `R` requests a second at random times; inf is all at once (default the source's own times, else inf)")
	flags.Float64Var(&o.Burstiness, "burstiness", 1, "the gamma `shape` of the gaps at --request-rate: 1 is Poisson, less is burstier, inf is constant")
	flags.Uint32Var(&o.Seed, "seed", 0, "the `number` that decides repeats, copies, random times and synthetic prompts (default 0)")
	durationVar(flags, &o.Busiest, "busiest", 0, "take only the window of this length with the most requests")
	durationVar(flags, &o.MaxGap, "max-gap", 0, "shorten every longer pause between two requests to this")
	flags.Float64Var(&o.InputScale, "input-scale", 0, "shorten each filler or shape prompt, and the prefixes that it shares, to this `share` of its length; real text is refused")
	flags.IntVar(&o.MaxInputLen, "max-input-len", 0, "shorten filler prompts to `N` tokens, after --input-scale, and leave out longer real ones")

	choiceVar(cmd, &o.Backend, "backend", "the `API` for a dataset: "+backendHelp+" (default openai-chat, or openai-audio for speech)", dialect.BackendNames()...)
	flags.StringVar(&o.Tokenizer, "tokenizer", "", "the `path` of a tokenizer.json or its folder, or a Hub id, to count tokens and size filler (default estimates)")
	flags.IntVar(&o.OutputLen, "output-len", 0, "cap each reply to a dataset's row at `N` tokens (default the length that the row states, else that of its reply, else 256)")
	flags.StringVar(&o.Language, "audio-language", "", "the language `code` to send with each clip of a dataset (default the row's own, else none)")
	flags.StringVar(&o.Dataset.PromptField, "prompt-field", "", "the `name` of the field or column with the prompt (default prompt, or another usual name)")
	flags.StringVar(&o.Dataset.Config, "hf-subset", "", "the `config` of a Hub dataset or a folder")
	flags.StringVar(&o.Dataset.Split, "hf-split", "", "the `split` of a Hub dataset or a folder")

	synthetic := &o.Dataset.Synthetic
	flags.IntVar(&synthetic.InputLen, "input-len", 0, "put `N` tokens in a synthetic prompt, after its prefix (default 1024; 256 for prefix_repetition)")
	flags.Float64Var(&synthetic.InputRange, "random-range-ratio", 0, "vary the lengths of random by this `share`, from 0 to below 1")
	flags.IntVar(&s.prefixLen, "random-prefix-len", 0, "begin all prompts of random with the same `N` tokens")
	flags.IntVar(&s.repeatedPrefixLen, "prefix-repetition-prefix-len", 0, "put `N` tokens in each prefix of prefix_repetition (default 256)")
	flags.IntVar(&synthetic.Prefixes, "prefix-repetition-num-prefixes", 0, "give prefix_repetition `N` different prefixes (default 10)")
}

// open builds the trace of the sources, and says on stderr what they are. The
// caller closes it.
func (s *sourceFlags) open(ctx context.Context, sources []string) (t *trace.Trace, err error) {
	if err := s.check(sources); err != nil {
		return nil, err
	}
	o := s.options
	o.Select, o.Where = s.selection.query(), s.selection.where.texts
	if slices.Contains(sources, "-") {
		o.Stdin = interruptibleStdin(ctx)
	}
	if s.scalesLater && o.Scale > 0 {
		o.Scale = 1
	}
	o.EveryTurn = s.conversations || s.sessions
	o.Unlinked = !o.EveryTurn && !s.keepLinks
	o.Dataset.Progress = os.Stderr
	o.Dataset.Synthetic.OutputRange = o.Dataset.Synthetic.InputRange
	o.Dataset.Synthetic.PrefixLen = max(s.prefixLen, s.repeatedPrefixLen)

	paths, removeCopies, err := job.Localize(ctx, sources, o.Select)
	if err != nil {
		return nil, err
	}
	defer removeCopies()
	for i, source := range sources {
		// Each download has a path of its own, by which trace.Open cannot tell.
		if s3.Is(source) && slices.Contains(sources[:i], source) {
			notef("The source %s is named twice; --scale 2 doubles the sessions", source)
		}
	}
	if t, err = trace.Open(ctx, paths, o); errors.Is(err, trace.ErrUnusedOption) {
		return nil, &exitError{exitUsage, err}
	} else if err != nil {
		return nil, err
	}
	s.sessions = s.sessions || t.Scale() != 0 || t.Users() != 0
	read := (*load.Trace)(t).Sources()
	// The user knows a download by its location, not by the path of our copy.
	if len(read) == 1 && !slices.Equal(paths, sources) {
		read[0].Name = strings.Join(sources, ", ")
	}
	for _, source := range read {
		notef("Read %s (%s)", source.Name, source.Kind)
	}
	return t, nil
}

// originals is for sweep and plan, which scale the sessions anew for each load that they try.
// It returns t without the copies that a saved trace may hold, and the scale that those and
// --scale come to, which is 0 for neither.
func (s *sourceFlags) originals(t *trace.Trace) (_ *load.Trace, scale float64) {
	opened := (*load.Trace)(t)
	if opened.Originals() == opened {
		return opened, s.options.Scale
	}
	return opened.Originals(), cmp.Or(s.options.Scale, 1) * t.Scale()
}

// interruptibleStdin returns standard input as a reader that fails when ctx ends.
// A read of os.Stdin cannot be interrupted, so the goroutine may last until exit.
func interruptibleStdin(ctx context.Context) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(w, os.Stdin)
		w.CloseWithError(err)
	}()
	return r
}

func (s *sourceFlags) check(sources []string) error {
	flags, o := s.flags, &s.options
	if err := atLeastOne(flags, "num-prompts", "users", "max-input-len", "output-len", "input-len", "prefix-repetition-prefix-len", "prefix-repetition-num-prefixes"); err != nil {
		return err
	}
	switch {
	case flags.Changed("scale") && !(o.Scale > 0), flags.Changed("input-scale") && !(o.InputScale > 0):
		return usageErrorf("--scale and --input-scale must be above 0")
	case o.Scale != 0 && o.Users != 0:
		return usageErrorf("--scale and --users each set the load; give one of them")
	case s.prefixLen < 0:
		return usageErrorf("--random-prefix-len cannot be negative")
	case flags.Changed("request-rate") && !(o.Rate > 0):
		return usageErrorf("--request-rate must be above 0, or inf")
	case !(o.Burstiness > 0):
		return usageErrorf("--burstiness must be above 0, or inf")
	case flags.Changed("busiest") && o.Busiest == 0, flags.Changed("max-gap") && o.MaxGap == 0:
		return usageErrorf("--busiest and --max-gap must be above 0; --request-rate inf sends all at once")
	}
	random, prefixes := slices.Contains(sources, "random"), slices.Contains(sources, "prefix_repetition")
	for _, f := range []struct {
		name, source string
		given        bool
	}{
		{"input-len", "random or prefix_repetition", random || prefixes},
		{"random-range-ratio", "random", random},
		{"random-prefix-len", "random", random},
		{"prefix-repetition-prefix-len", "prefix_repetition", prefixes},
		{"prefix-repetition-num-prefixes", "prefix_repetition", prefixes},
	} {
		if flags.Changed(f.name) && !f.given {
			return usageErrorf("--%s is for the SOURCE %s", f.name, f.source)
		}
	}
	return nil
}

// checkBurstiness is for the commands that have no rate but --request-rate.
func (s *sourceFlags) checkBurstiness() error {
	if s.flags.Changed("burstiness") && s.options.Rate == 0 {
		return usageErrorf("--burstiness needs --request-rate")
	}
	return nil
}
