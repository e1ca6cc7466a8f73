package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"

	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/hub"
)

const (
	visionOutputLen = 128
	speechOutputLen = load.TranscriptCap
	// shuffleMargin is how many rows more than are wanted the seed chooses from.
	// It is the size of the buffer with which Python shuffles a streamed dataset.
	shuffleMargin = 1000
)

// streamed chooses among the first usable rows of a dataset that may be far
// larger than the benchmark, so that no more of it is downloaded.
func (c *chooser) streamed(ctx context.Context) ([]prompt, error) {
	d, err := c.open(ctx, localOrHub(c.Data.Path), "")
	if err != nil {
		return nil, err
	}
	defer d.Close()
	r, err := c.ruleFor(ctx, d)
	if err != nil {
		return nil, err
	}
	// fib keeps the dataset's order.
	shuffles, n := c.Data.Dataset == HF && !c.NoShuffle, c.wanted()
	if shuffles {
		n += min(shuffleMargin, math.MaxInt-n)
	}
	prompts, err := c.take(ctx, inOrder(d, cmp.Or(c.Data.MaxRows, math.MaxInt)), n, r)
	c.skipped.Merge(d.Skipped())
	if shuffles {
		shuffle(prompts, c.Seed)
	}
	return prompts[:min(len(prompts), c.wanted())], err
}

// localOrHub takes a name that is no file for a Hub id, if it looks like one.
func localOrHub(name string) string {
	if _, err := os.Stat(name); err == nil || !hub.IsDataset(name) {
		return name
	}
	return "hf:" + name
}

// ruleFor goes by the kind of the rows, where vLLM goes by a list of ids.
func (c *chooser) ruleFor(ctx context.Context, d *datasets.Dataset) (rule, error) {
	first, err := firstSample(d)
	if err != nil {
		return nil, err
	}
	switch kind := d.Kind(); {
	case first.Audio != nil:
		return c.clip, nil
	case c.Data.Dataset == Speech && spokenTurn(first) < 0:
		return nil, fmt.Errorf("%s has no audio: it is a dataset of the kind %s", c.Data.Path, kind)
	case kind == "sharegpt":
		return c.conversation(c.Data.OutputLen == 0), nil
	case kind == "vision-arena":
		return func(ctx context.Context, s datasets.Sample) (prompt, error) {
			return c.promptOf(ctx, opening(s), cmp.Or(c.Data.OutputLen, visionOutputLen))
		}, nil
	default:
		return c.question(ctx, kind)
	}
}

func (c *chooser) clip(_ context.Context, s datasets.Sample) (prompt, error) {
	if err := c.checkLength(s.Audio.Duration); err != nil {
		return prompt{}, err
	}
	return prompt{Prompt: load.Prompt{Audio: s.Audio, MaxTokens: cmp.Or(c.Data.OutputLen, speechOutputLen)}}, nil
}

// firstSample returns the row that datasets.Open made sure of.
func firstSample(d *datasets.Dataset) (s datasets.Sample, err error) {
	for s, err = range d.Samples() {
		break
	}
	return s, err
}
