package main

import (
	"net"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/sim"
)

func init() { register(newSimCommand) }

func newSimCommand() *cobra.Command {
	var (
		o      sim.Options
		listen string
		faults []string
	)
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Serve a simulated engine, or play recorded replies back",
		Long: `Serve OpenAI's chat, completions, embeddings and transcription routes with
made-up words at set times. A token is a word, and a reply is as long as its
request's cap.`,
		Example: `  tokentape sim --ttft 200ms --itl 20ms --slots 8`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if o.Faults, err = sim.ParseFaults(faults); err != nil {
				return usageErrorf("--fault: %w", err)
			}
			if o.Slots < 0 || o.OutputTokens < 1 {
				return usageErrorf("--slots must be 0 or more, and --output-len 1 or more")
			}
			l, err := net.Listen("tcp", listen)
			if err != nil {
				return err
			}
			notef("Listening on http://%s", l.Addr())
			return sim.Serve(cmd.Context(), l, sim.New(o))
		},
	}
	f := cmd.Flags()
	f.StringVar(&listen, "listen", "127.0.0.1:8000", "address to serve on")
	f.StringVar(&o.Model, "model", "sim", "model that /v1/models lists")
	durationVar(f, &o.TTFT, "ttft", 50*time.Millisecond, "time from getting a slot to the first token")
	durationVar(f, &o.ITL, "itl", 10*time.Millisecond, "time between tokens")
	durationVar(f, &o.Prefill, "prefill", 0, "time added to --ttft for each uncached prompt token, such as 100us")
	f.IntVar(&o.Slots, "slots", 0, "requests served at once, while the rest queue (0: no limit)")
	f.IntVar(&o.OutputTokens, "output-len", 32, "tokens in a reply whose request sets no cap")
	listVar(f, &faults, "fault", `=`, "`KIND=SHARE` of requests that go wrong; KIND is refuse, error, cut or stall")
	f.Uint64Var(&o.Seed, "seed", 0, "seed that picks the requests that go wrong")
	return cmd
}
