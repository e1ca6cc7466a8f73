package load

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/arrival"
)

// Options are trace.Options, where they are explained.
type Options struct {
	Format                string
	Stdin                 io.Reader
	Tokenizer             string
	Select                capture.Query
	Where                 []string
	AllRequests, Unlinked bool
	SessionBy             string
	Dataset               datasets.Options
	Backend               string
	OutputLen             int
	Language              string
	EveryTurn             bool
	InputScale            float64
	MaxInputLen           int
	Busiest, MaxGap       time.Duration
	NumPrompts            int
	NoOversample          bool
	Rate, Burstiness      float64
	Scale                 float64
	Users                 int
	Seed                  uint32
	Model                 string
	ShapeKey              []byte
}

func (o *Options) arrivals() arrival.Pattern {
	return arrival.Pattern{Rate: o.Rate, Burstiness: o.Burstiness, Seed: o.Seed}
}

func (o *Options) check() error {
	if min(o.OutputLen, o.MaxInputLen, o.NumPrompts) < 0 || min(o.Busiest, o.MaxGap) < 0 {
		return errors.New("a count, a length or a duration is negative")
	}
	if !(o.InputScale >= 0 && o.InputScale <= 1) || o.InputScale > 0 && o.InputScale < minInputScale {
		return optionsError("--input-scale must be from 0.001 to 1")
	}
	if err := (Scaling{Scale: o.Scale, Users: o.Users}).Check(); err != nil {
		return optionsError(err.Error())
	}
	if o.Backend != "" {
		if _, err := dialect.ParseBackend(o.Backend); err != nil {
			return err
		}
	}
	_, err := o.arrivals().Times(context.Background(), 0)
	return err
}

// checkUse refuses an option that none of the sources has a use for, since the
// load would not be the one that was asked for.
func (o *Options) checkUse(sources []Source) error {
	var captures, rows, models, times, clips bool
	for _, s := range sources {
		captures = captures || s.Kind == CaptureKind || s.recorded
		rows = rows || s.isDataset()
		models = models || s.namesModels
		clips = clips || s.transcribed
		times = times || !s.untimed
	}
	q, d := o.Select, o.Dataset
	switch {
	case !captures && (!q.Since.IsZero() || !q.Until.IsZero() || q.Path != "" || q.Model != "" && !models || len(o.Where) > 0 || o.AllRequests):
		return optionsError("--since, --until, --path, --only-model, --where and --all-requests select part of a capture, and no SOURCE is one")
	case !captures && o.SessionBy != "":
		return optionsError("--session-by groups the exchanges of a capture, and no SOURCE is one")
	case !times && (o.Busiest > 0 || o.MaxGap > 0):
		return optionsError("--busiest and --max-gap go by a source's own times, and no SOURCE has any; --num-prompts takes part of a dataset")
	case !rows && (o.Backend != "" || o.OutputLen != 0 || d.PromptField != "" || d.Config != "" || d.Split != ""):
		return optionsError("--backend, --output-len, --prompt-field, --hf-subset and --hf-split are for datasets; a capture or a trace is sent as it is")
	case !clips && o.Language != "":
		return optionsError(`--audio-language is for a speech dataset sent to openai-audio; for recorded requests use --extra-body '{"language": "fr"}'`)
	}
	return nil
}

// ErrUnusedOption matches the error for an option that suits none of the sources.
var ErrUnusedOption = errors.New("no source has a use for the option")

type optionsError string

func (e optionsError) Error() string        { return string(e) }
func (e optionsError) Is(target error) bool { return target == ErrUnusedOption }
