package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/api/engine"
	"github.com/tokentape/tokentape/internal/api/tokenizer"
	"github.com/tokentape/tokentape/internal/api/wer"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/replay"
)

// scoringFlags say how word errors are counted.
type scoringFlags struct{ normalizer, spellings string }

func (s *scoringFlags) add(cmd *cobra.Command) {
	choiceVar(cmd, &s.normalizer, "normalizer", "for word errors, ignore only case and punctuation, or also how English numbers, titles and contractions are written, as the leaderboards do (default basic)", wer.Basic, wer.English)
	cmd.Flags().StringVar(&s.spellings, "spellings", "", "with --normalizer english, the `path` or Hub id of a Whisper model's normalizer.json, for British spellings (default the model's)")
}

func (s *scoringFlags) apply(ctx context.Context, o *replay.Options, e *engine.Client, tokenizerName, model string) (err error) {
	switch o.Normalizer = s.normalizer; {
	case s.normalizer != wer.English && s.spellings != "":
		return usageErrorf("--spellings needs --normalizer english")
	case s.spellings != "":
		if o.Spellings, err = tokenizer.LoadSpellings(ctx, s.spellings); err != nil {
			return fmt.Errorf("--spellings %w", err)
		}
	case s.normalizer == wer.English:
		var from string
		if o.Spellings, from, err = job.ModelSpellings(ctx, e, tokenizerName, model); err == nil {
			notef("Taking British spellings from the normalizer.json of %s", from)
		} else if ctx.Err() == nil {
			notef("British spellings will count as errors (%v); name a Whisper model's normalizer.json with --spellings", err)
		}
	}
	return ctx.Err()
}
