package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/skip"
)

// spokenTurn returns the index of the user's first turn with audio, or -1.
func spokenTurn(s datasets.Sample) int {
	return slices.IndexFunc(s.Turns, func(t datasets.Turn) bool { return t.Role == datasets.User && len(t.Clips) > 0 })
}

// spoken is the rule for a conversation with audio, in any dataset. vLLM's rules
// would send its first text alone, or skip it for having too little.
func (c *chooser) spoken(ctx context.Context, s datasets.Sample) (prompt, error) {
	asked := spokenTurn(s)
	turn := s.Turns[asked]
	for _, clip := range turn.Clips {
		if err := c.checkLength(clip.Duration); err != nil && clip.URL == "" {
			return prompt{}, err
		}
	}
	maxTokens, err := c.spokenCap(ctx, s, asked)
	if err != nil {
		return prompt{}, err
	}
	s.Turns = s.Turns[:asked+1]
	p, err := c.promptOf(ctx, load.Playable(&s), maxTokens)
	p.Tools = s.Tools
	return p, err
}

func (c *chooser) spokenCap(ctx context.Context, s datasets.Sample, asked int) (int, error) {
	switch given := c.Data.OutputLen; {
	case given == FromRows && s.OutputTokens == 0:
		return 0, errNoOutputTokens
	case given == FromRows:
		return s.OutputTokens, nil
	case given > 0:
		return given, nil
	case load.Reference(s.Turns[asked]) != "":
		return speechOutputLen, nil
	case asked+1 < len(s.Turns) && s.Turns[asked+1].Role == datasets.Assistant && s.Turns[asked+1].Text != "":
		return c.count(ctx, s.Turns[asked+1].Text)
	}
	return customOutputLen, nil
}

var errNoOutputTokens = errors.New(`no "output_tokens", which --custom-output-len -1 needs`)

// checkLength skips a clip that is outside the bounds that the user gave.
func (c *chooser) checkLength(clip time.Duration) error {
	switch seconds := clip.Seconds(); {
	case seconds > c.Data.MaxSeconds:
		return skip.For(fmt.Sprintf("a clip over %g s", c.Data.MaxSeconds))
	case seconds < c.Data.MinSeconds:
		return skip.For(fmt.Sprintf("a clip under %g s", c.Data.MinSeconds))
	}
	return nil
}
