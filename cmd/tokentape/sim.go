package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/steps"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/sim"
)

func newSimCommand() *cobra.Command {
	var (
		o       sim.Options
		address string
		profile string
		from    []string
		faults  []string
	)
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Serve a simulated engine, or play recorded replies back",
		Long: `Serve OpenAI's chat, completions, embeddings, transcription and speech routes
with made-up words at set times. A token is a word, and a reply is as long as its
request's cap.

With --profile, work in steps as the engine did that "plan --save-profile" fitted,
so that requests queue and slow each other down.

With --from, answer each request of a capture with its recorded bytes at its
recorded times instead. A request that the capture does not hold gets a 404.`,
		Example: `  tokentape sim --ttft 200ms --itl 20ms --slots 8
  tokentape sim --fault cut=0.05 stall=0.01
  tokentape sim --profile engine.json
  tokentape sim --from ./capture`,
		Args: noArguments("takes only flags, such as --listen ADDRESS or --from CAPTURE"),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := cmp.Or(
				refuseWith(cmd.Flags(), "from", "plays replies back as they were recorded", "model", "ttft", "itl", "prefill", "slots", "output-len", "fault", "seed", "profile"),
				refuseWith(cmd.Flags(), "profile", "gives the times itself", "ttft", "itl", "prefill"),
			); err != nil {
				return err
			}
			if o.Faults, err = sim.ParseFaults(faults); err != nil {
				return usageErrorf("--fault: %w", err)
			}
			if o.Slots < 0 {
				return usageErrorf("--slots cannot be negative; 0 is no limit")
			}
			if o.OutputTokens < 1 || o.OutputTokens > sim.MaxOutputTokens {
				return usageErrorf("--output-len must be from 1 to %d", sim.MaxOutputTokens)
			}
			if cmd.Flags().Changed("profile") {
				if err := useProfile(cmd, profile, &o); err != nil {
					return err
				}
			}
			var engine http.Handler = sim.New(o)
			if len(from) > 0 {
				playback, err := openPlayback(cmd.Context(), from)
				if err != nil {
					return err
				}
				defer playback.Close()
				engine = playback
			} else if o.Profile == nil {
				// A bare number is seconds, which "--ttft 200" may not have meant.
				notef("Simulating a first token after %v, then one every %v", o.TTFT, o.ITL)
			}
			l, err := listen("--listen", address)
			if err != nil {
				return err
			}
			notef("Listening on http://%s", l.Addr())
			return sim.Serve(cmd.Context(), l, engine)
		},
	}
	f := cmd.Flags()
	f.StringVar(&address, "listen", "127.0.0.1:8000", "serve on this `address`")
	f.StringVar(&o.Model, "model", "sim", "the `name` that /v1/models lists; a request may name any")
	durationVar(f, &o.TTFT, "ttft", 50*time.Millisecond, "the time from getting a slot to the first token")
	durationVar(f, &o.ITL, "itl", 10*time.Millisecond, "the time from each token to the next")
	durationVar(f, &o.Prefill, "prefill", 0, "add this to --ttft for each uncached prompt token, such as 100us")
	f.IntVar(&o.Slots, "slots", 0, "serve `N` requests at once, while the rest queue in order (default no limit)")
	f.IntVar(&o.OutputTokens, "output-len", 32, "put `N` tokens in a reply whose request sets no cap")
	listVar(f, &faults, "fault", `=`, "make requests go wrong, as `KIND=SHARE`, such as cut=0.05; KIND is refuse, error, cut or stall; repeatable")
	f.Uint64Var(&o.Seed, "seed", 0, "the `number` that decides which requests go wrong (default 0)")
	f.StringVar(&profile, "profile", "", "serve the engine that plan --save-profile kept in this `FILE`")
	f.StringArrayVar(&from, "from", nil, "play back this `CAPTURE`; repeatable")
	setHelp(cmd, "reference/sim.md", common("listen ttft itl slots"),
		flagGroup{"Replies", "model output-len prefill fault seed"}, flagGroup{"In place of set times", "profile from"})
	return cmd
}

// useProfile gives o the profile in a file, whose model and slots yield to their flags.
func useProfile(cmd *cobra.Command, path string, o *sim.Options) error {
	file, err := steps.ReadFile(path)
	if err != nil {
		return fmt.Errorf("--profile: %w", err)
	}
	p := &file.Profile
	if cmd.Flags().Changed("slots") {
		p.Slots = steps.Limit{Value: o.Slots, Source: steps.FromFlag}
	}
	if !cmd.Flags().Changed("model") {
		o.Model = cmp.Or(p.Model, o.Model)
	}
	o.Profile = p
	limit := func(l steps.Limit) string {
		text := "no limit"
		if l.Value > 0 {
			text = strconv.Itoa(l.Value)
		}
		if l.Source == steps.Assumed {
			text += " (assumed)"
		}
		return text
	}
	notef("Simulating %q in steps; slots: %s, tokens a step: %s, cache tokens: %s", o.Model, limit(p.Slots), limit(p.BatchTokens), limit(p.CacheTokens))
	return nil
}

func openPlayback(ctx context.Context, locations []string) (*sim.Playback, error) {
	q := capture.Query{RequestBodies: true, ReplyBodies: true}
	reader, err := job.Open(ctx, locations, q)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	playback, err := sim.NewPlayback(reader.Exchanges(q))
	for _, note := range reader.MissingNotes(q) {
		notef("%s", note)
	}
	for _, damage := range reader.Damage() {
		notef("Warning: %s", damage)
	}
	if err != nil {
		return nil, err
	}
	if playback.Skipped > 0 {
		notef("Warning: %s kept only in part and left out", english.Plural(playback.Skipped, "exchange was", "exchanges were"))
	}
	notef("Playing %s", english.Plural(playback.Replies, "reply", ""))
	return playback, nil
}
