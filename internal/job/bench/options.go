package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/arrival"
	"github.com/tokentape/tokentape/replay"
)

// Options are the flags of `vllm bench serve`, with their defaults applied.
type Options struct {
	Backend dialect.Backend
	// Endpoint is the path of every request.
	Endpoint string
	// Model is the first that the engine lists, if empty. ServedModel, if not
	// empty, takes its place in the bodies.
	Model, ServedModel string
	// Tokenizer must load if it is given. Otherwise the model's own is tried,
	// unless SkipTokenizer is set.
	Tokenizer     string
	SkipTokenizer bool

	Data Data
	// NumPrompts is the number of requests. For custom data, 0 or less is all rows.
	NumPrompts   int
	NoOversample bool
	NoShuffle    bool
	Seed         uint32
	Arrivals     arrival.Pattern

	// HonourEOS leaves out ignore_eos even where the dataset has it.
	IgnoreEOS, HonourEOS bool
	// Fields are set in every body, last and in order.
	Fields          []dialect.Field
	RequestIDPrefix string
	// LoRAs take the model's place, drawn at random or else in turn.
	LoRAs      []string
	LoRAInTurn bool

	// ReadyWithin, if not 0, is how long the engine has to answer a test request.
	ReadyWithin time.Duration
	Warmups     int
	Profile     bool

	// Figures are those to show.
	Figures []measure.Figure

	// Replay says where to send, and where the capture goes.
	Replay replay.Options
	// Notef is told what is found and done. Downloads show their progress on Progress.
	Notef    func(format string, args ...any)
	Progress io.Writer
}

// A Dataset is a set of rules for turning rows into requests.
type Dataset string

// The datasets, by vLLM's names. Speech is what fib's audio flags ask for.
const (
	Random           Dataset = "random"
	RandomRerank     Dataset = "random-rerank"
	PrefixRepetition Dataset = "prefix_repetition"
	ShareGPT         Dataset = "sharegpt"
	Custom           Dataset = "custom"
	CustomMM         Dataset = "custom_mm"
	HF               Dataset = "hf"
	Speech           Dataset = "audio"
)

// Generated says that the dataset reads no file.
func (d Dataset) Generated() bool { return d == Random || d == RandomRerank || d == PrefixRepetition }

// FromRows is the Data.OutputLen that takes each row's own length.
const FromRows = -1

// Data says where the prompts come from.
type Data struct {
	Dataset Dataset
	// Path is a file, a folder or a Hub id.
	Path, Subset, Split string
	PromptField         string
	// OutputLen is 0 for the dataset's own rule.
	OutputLen int

	SkipTemplate bool
	// TemplateVariables is a JSON object, or nil.
	TemplateVariables json.RawMessage

	// These shape the generated datasets.
	InputLen, PrefixLen, Prefixes int
	InputRange, OutputRange       float64
	BatchSize                     int

	// Clips outside MinSeconds and MaxSeconds are skipped.
	MinSeconds, MaxSeconds float64
	// MaxRows, if not 0, ends the reading of Speech.
	MaxRows int
}

const maxPrompts = 100_000_000

// Pooling says that the backend's replies are vectors or scores, not text.
func (o *Options) Pooling() bool { return !o.Backend.Dialect().Generates() }

// Check reports options that contradict each other, in the words of the flags.
func (o *Options) Check() error {
	d := o.Data
	switch {
	case dialect.ByPath(o.Endpoint) != dialect.ByPath(o.Backend.Dialect().Path()):
		return fmt.Errorf("--endpoint %s is not the API of --backend %s, whose usual path is %s", o.Endpoint, o.Backend, o.Backend.Dialect().Path())
	case o.NumPrompts < 1 && d.Dataset != Custom && d.Dataset != CustomMM:
		return errors.New("--num-prompts must be at least 1")
	case o.NumPrompts > maxPrompts && (!o.NoOversample || d.Dataset.Generated()):
		return fmt.Errorf("--num-prompts can be at most %d", maxPrompts)
	case d.Dataset.Generated() && d.Path != "":
		return fmt.Errorf("--dataset-name %s reads no --dataset-path; name the file's kind, such as --dataset-name sharegpt", d.Dataset)
	case !d.Dataset.Generated() && d.Path == "":
		return fmt.Errorf("--dataset-name %s needs --dataset-path", d.Dataset)
	case d.Dataset == RandomRerank && o.Backend != dialect.RerankBackend:
		return errors.New("--dataset-name random-rerank needs --backend vllm-rerank")
	case d.BatchSize > 1 && o.Backend != dialect.EmbeddingsBackend && o.Backend != dialect.RerankBackend:
		return errors.New("--random-batch-size is for --backend openai-embeddings and vllm-rerank")
	case o.Backend == dialect.AudioBackend && d.Dataset != HF && d.Dataset != Speech:
		return errors.New("--backend openai-audio needs speech: --audio-dataset-name, or --dataset-name hf")
	case o.IgnoreEOS && o.HonourEOS:
		return errors.New("--ignore-eos and --disable-ignore-eos contradict each other")
	case o.SkipTokenizer && o.Tokenizer != "":
		return errors.New("--tokenizer and --skip-tokenizer-init contradict each other")
	}
	_, err := o.Arrivals.Times(context.Background(), 0)
	return err
}
