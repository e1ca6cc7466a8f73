package trace

import (
	"errors"
	"io"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/internal/backend"
)

// Options say how Open builds a trace. With the zero value a capture or a trace
// file is taken as it is, and each row of a dataset becomes one request.
type Options struct {
	// Format is "capture", "trace" or one of datasets.Kinds. If it is empty, each
	// source is recognised by its content.
	Format string
	// Stdin is read for the source "-".
	Stdin io.Reader
	// Tokenizer is the path or Hub id of a tokenizer.json. It counts the tokens
	// that no engine did, and sizes filler text. Without one, both are estimates.
	Tokenizer string

	// Select chooses the exchanges of captures. Its Model also chooses among the
	// rows of a production trace that names models.
	Select capture.Query
	// AllRequests also takes the exchanges that are not of a known inference API.
	AllRequests bool
	// Unlinked leaves out which request follows which. That saves reading the
	// replies of a capture, and memory that grows with it.
	Unlinked bool

	// Dataset is passed to datasets.Open, with Format and with the count, seed,
	// output length and tokenizer of its Synthetic taken from here.
	Dataset datasets.Options
	// Backend is the API that a dataset's rows are sent to, by vLLM's name for it.
	// If it is empty, that is "openai-chat", or "openai-audio" for speech.
	Backend string
	// OutputLen caps the reply to each row. If it is 0, the cap is the length that
	// the row states, else that of the reply that it holds, else 256.
	OutputLen int
	// EveryTurn makes a request of each user turn of a row, and not only the first.
	EveryTurn bool

	// MaxInputLen, if not 0, shortens longer filler prompts to that many tokens,
	// and leaves out longer real ones.
	MaxInputLen int
	// Busiest, if not 0, keeps the window of that length with the most requests.
	Busiest time.Duration
	// MaxGap, if not 0, is the most time that may pass between two requests.
	MaxGap time.Duration
	// NumPrompts, if not 0, is the number of requests: the first so many, or all of
	// them and then repeats, unless NoOversample is set.
	NumPrompts   int
	NoOversample bool
	// Rate, if not 0, and Burstiness give the requests new times, as Trace.Paced does.
	Rate, Burstiness float64
	// Seed decides the repeats, the new times and synthetic prompts.
	Seed uint32

	// Model, if not empty, is written into each body.
	Model string
	// ShapeKey, if not nil, replaces each body with its shape, hashed under that
	// key, and leaves out reference transcripts.
	ShapeKey []byte
}

func (o *Options) arrivals() arrival.Pattern {
	return arrival.Pattern{Rate: o.Rate, Burstiness: o.Burstiness, Seed: o.Seed}
}

func (o *Options) check() error {
	if min(o.OutputLen, o.MaxInputLen, o.NumPrompts) < 0 || min(o.Busiest, o.MaxGap) < 0 {
		return errors.New("a count, a length or a duration is negative")
	}
	if o.Backend != "" {
		if _, err := backend.Parse(o.Backend); err != nil {
			return err
		}
	}
	_, err := o.arrivals().Times(0)
	return err
}

// checkUse refuses an option that none of the sources has a use for, since the
// load would not be the one that was asked for.
func (o *Options) checkUse(sources []Source) error {
	var captures, rows, models, times bool
	for _, s := range sources {
		captures = captures || s.Kind == captureKind
		rows = rows || s.isDataset()
		models = models || s.namesModels
		times = times || !s.untimed
	}
	q, d := o.Select, o.Dataset
	switch {
	case !captures && (!q.Since.IsZero() || !q.Until.IsZero() || q.Path != "" || q.Model != "" && !models || o.AllRequests):
		return optionsError("--since, --until, --path, --only-model and --all-requests select part of a capture, and no SOURCE is one")
	case !times && (o.Busiest > 0 || o.MaxGap > 0):
		return optionsError("--busiest and --max-gap go by a source's own times, and no SOURCE has any; --num-prompts takes part of a dataset")
	case !rows && (o.Backend != "" || o.OutputLen != 0 || d.PromptField != "" || d.Config != "" || d.Split != ""):
		return optionsError("--backend, --output-len, --prompt-field, --hf-subset and --hf-split are for datasets; a capture or a trace is sent as it is")
	}
	return nil
}

// ErrUnusedOption matches the error for an option that suits none of the sources.
var ErrUnusedOption = errors.New("no source has a use for the option")

type optionsError string

func (e optionsError) Error() string        { return string(e) }
func (e optionsError) Is(target error) bool { return target == ErrUnusedOption }
