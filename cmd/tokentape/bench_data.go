package main

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/job/bench"
)

// benchDataFlags say where bench's prompts come from.
type benchDataFlags struct {
	flags *pflag.FlagSet
	// direct holds the flags that go into bench.Data unchanged.
	direct bench.Data
	// numbers holds the flags of benchNumbers.
	numbers map[string]*int

	name, rangeRatio, templateVariables string
	audio                               bench.Data
	language                            string
}

// benchNumbers are the flags that shape one dataset.
var benchNumbers = []struct {
	name         string
	value, least int
	usage        string
}{
	{"input-len", 0, 1, "put `N` tokens in a prompt of random, over --random-input-len"},
	{"output-len", 0, 1, "cap each reply at `N` tokens, over each dataset's own flag"},
	{"random-input-len", 1024, 1, "put `N` tokens in a prompt of random, after its prefix"},
	{"random-output-len", 128, 1, "cap each reply to random at `N` tokens"},
	{"random-prefix-len", 0, 0, "begin all prompts of random with the same `N` tokens"},
	{"random-batch-size", 1, 1, "put `N` inputs in each request for embeddings or rerank"},
	{"sharegpt-output-len", 0, 1, "cap each reply to sharegpt at `N` tokens (default the length of the row's own)"},
	{"custom-output-len", 256, 1, "cap each reply to custom at `N` tokens; -1 takes each row's output_tokens"},
	{"hf-output-len", 0, 1, "cap each reply to hf at `N` tokens (default by the kind of dataset)"},
	{"prefix-repetition-prefix-len", 256, 1, "put `N` tokens in each prefix of prefix_repetition"},
	{"prefix-repetition-suffix-len", 256, 1, "put `N` tokens after the prefix"},
	{"prefix-repetition-num-prefixes", 10, 1, "give prefix_repetition `N` different prefixes"},
	{"prefix-repetition-output-len", 128, 1, "cap each reply to prefix_repetition at `N` tokens"},
	{"audio-max-samples", 0, 1, "read only the first `N` rows of a speech dataset"},
}

// benchDatasets gives the prefixes of the flags that are specific to each
// --dataset-name.
var benchDatasets = map[bench.Dataset][]string{
	bench.Random:           {"random-", "input-len"},
	bench.RandomRerank:     {"random-", "input-len"},
	bench.PrefixRepetition: {"prefix-repetition-"},
	bench.ShareGPT:         {"sharegpt-", "hf-s"},
	bench.Custom:           {"custom-", "hf-s", "prompt-field"},
	bench.CustomMM:         {"custom-", "hf-s", "prompt-field"},
	bench.HF:               {"hf-", "asr-", "prompt-field"},
	bench.Speech:           {"asr-", "prompt-field"},
}

const (
	librispeech = "openslr/librispeech_asr"
	// fibClipLimit keeps a clip inside Whisper's window of 30 seconds.
	fibClipLimit = 29.5
)

func (f *benchDataFlags) add(cmd *cobra.Command) {
	flags, d := cmd.Flags(), &f.direct
	f.flags, f.numbers = flags, map[string]*int{}
	flags.StringVar(&f.name, "dataset-name", string(bench.Random), "the `kind` of prompts: random, sharegpt, custom, custom_mm, hf, prefix_repetition or random-rerank")
	flags.StringVar(&d.Path, "dataset-path", "", "the dataset's `path`, or its Hub id for hf")
	flags.StringVar(&d.Subset, "hf-subset", "", "the `config` of a Hub dataset")
	flags.StringVar(&d.Split, "hf-split", "", "the `split` of a Hub dataset (default train)")
	flags.StringVar(&d.PromptField, "prompt-field", "", "the `name` of the field with the prompt, or with a clip's transcript")
	flags.BoolVar(&d.SkipTemplate, "skip-chat-template", false, "send custom prompts to completions as they are; also --custom-skip-chat-template")
	flags.StringVar(&f.templateVariables, "chat-template-kwargs", "", "a `JSON` object of variables for the chat template")
	flags.StringVar(&f.rangeRatio, "random-range-ratio", "0", `vary the lengths of random by this `+"`share`"+`, from 0 to below 1, or by {"input": A, "output": B}`)
	for _, n := range benchNumbers {
		f.numbers[n.name] = flags.Int(n.name, n.value, n.usage)
	}
	flags.StringVar(&f.audio.Path, "audio-dataset-name", librispeech, "the `path` or Hub id of a speech dataset, for --backend openai-audio")
	flags.StringVar(&f.audio.Subset, "audio-dataset-config", "", "the `config` of --audio-dataset-name")
	flags.StringVar(&f.audio.Split, "audio-dataset-split", "", "the `split` of --audio-dataset-name (default test.clean for LibriSpeech)")
	flags.StringVar(&f.language, "audio-language", "", "the language `code` to send with each clip (default the row's own, else en)")
	flags.Float64Var(&f.audio.MaxSeconds, "audio-duration-limit", fibClipLimit, "skip the clips of --audio-dataset-name over these `seconds`")
	flags.Float64Var(&d.MinSeconds, "asr-min-audio-len-sec", 0, "skip clips under these `seconds`")
	flags.Float64Var(&d.MaxSeconds, "asr-max-audio-len-sec", math.Inf(1), "skip clips over these `seconds`")
}

func (f *benchDataFlags) set(o *bench.Options) (err error) {
	for _, n := range benchNumbers {
		value := *f.numbers[n.name]
		if f.flags.Changed(n.name) && (value < n.least || value > math.MaxInt32) && (n.name != "custom-output-len" || value != bench.FromRows) {
			return usageErrorf("--%s must be from %d to %d", n.name, n.least, math.MaxInt32)
		}
	}
	d := &o.Data
	*d = f.direct
	if err := f.setSource(o); err != nil {
		return err
	}
	if !(d.MinSeconds >= 0 && d.MaxSeconds > 0 && d.MinSeconds <= d.MaxSeconds) {
		return usageErrorf("the limits on a clip's length leave no room: from %g to %g seconds", d.MinSeconds, d.MaxSeconds)
	}
	if d.TemplateVariables, err = jsonObject("chat-template-kwargs", f.templateVariables); err != nil {
		return err
	}
	f.noteUnused(d.Dataset)
	return f.setLengths(d)
}

// setSource takes fib's flags for the dataset if one is given, or if the audio
// backend has nothing else.
func (f *benchDataFlags) setSource(o *bench.Options) error {
	d, changed := &o.Data, f.flags.Changed
	fibNamed := slices.ContainsFunc([]string{"audio-dataset-name", "audio-dataset-config", "audio-dataset-split"}, changed)
	vllmNamed := slices.ContainsFunc([]string{"dataset-name", "dataset-path", "hf-subset", "hf-split"}, changed)
	switch {
	case fibNamed && vllmNamed:
		return usageErrorf("name the dataset either with the --audio-dataset flags or with --dataset-name and its companions")
	case fibNamed && !changed("backend"):
		return usageErrorf("speech needs --backend openai-audio")
	case changed("audio-language") && o.Backend != dialect.AudioBackend:
		return usageErrorf("--audio-language is for --backend openai-audio")
	case fibNamed || !vllmNamed && o.Backend == dialect.AudioBackend:
		d.Dataset, d.Path, d.Subset, d.Split = bench.Speech, f.audio.Path, f.audio.Subset, f.audio.Split
		if strings.HasSuffix(d.Path, "librispeech_asr") && d.Split == "" && cmp.Or(d.Subset, "all") == "all" {
			d.Split = "test.clean"
		}
	default:
		d.Dataset = bench.Dataset(f.name)
		if d.Dataset == bench.Speech || benchDatasets[d.Dataset] == nil {
			return unsupportedDataset(f.name)
		}
	}
	if d.Dataset == bench.Speech || changed("audio-duration-limit") {
		d.MaxSeconds = min(d.MaxSeconds, f.audio.MaxSeconds)
	}
	if d.MaxRows = *f.numbers["audio-max-samples"]; d.Dataset != bench.Speech && d.Dataset != bench.HF && (d.MaxRows > 0 || changed("audio-duration-limit")) {
		return usageErrorf("--audio-max-samples and --audio-duration-limit are for a speech dataset")
	}
	return nil
}

// noteUnused only warns, since scripts pass the flags of all datasets at once.
func (f *benchDataFlags) noteUnused(dataset bench.Dataset) {
	f.flags.Visit(func(flag *pflag.Flag) {
		begins := func(prefix string) bool { return strings.HasPrefix(flag.Name, prefix) }
		if flag.Hidden || slices.ContainsFunc(benchDatasets[dataset], begins) {
			return
		}
		for _, prefixes := range benchDatasets {
			if slices.ContainsFunc(prefixes, begins) {
				notef("--%s has no effect on the dataset %s", flag.Name, dataset)
				return
			}
		}
	})
}

func (f *benchDataFlags) setLengths(d *bench.Data) (err error) {
	n := func(name string) int { return *f.numbers[name] }
	switch d.Dataset {
	case bench.Random, bench.RandomRerank:
		d.InputLen, d.OutputLen = cmp.Or(n("input-len"), n("random-input-len")), n("random-output-len")
		d.PrefixLen, d.BatchSize = n("random-prefix-len"), n("random-batch-size")
		d.InputRange, d.OutputRange, err = parseRangeRatio(f.rangeRatio)
	case bench.PrefixRepetition:
		d.InputLen, d.OutputLen = n("prefix-repetition-suffix-len"), n("prefix-repetition-output-len")
		d.PrefixLen, d.Prefixes = n("prefix-repetition-prefix-len"), n("prefix-repetition-num-prefixes")
	case bench.ShareGPT:
		d.OutputLen = n("sharegpt-output-len")
	case bench.Custom, bench.CustomMM:
		d.OutputLen = n("custom-output-len")
	case bench.HF:
		d.OutputLen = n("hf-output-len")
	}
	d.OutputLen = cmp.Or(n("output-len"), d.OutputLen)
	return err
}

func parseRangeRatio(text string) (input, output float64, err error) {
	var both struct{ Input, Output *float64 }
	if input, err = strconv.ParseFloat(text, 64); err == nil {
		output = input
	} else if json.Unmarshal([]byte(text), &both) == nil && both.Input != nil && both.Output != nil {
		input, output, err = *both.Input, *both.Output, nil
	}
	if err != nil || !(min(input, output) >= 0 && max(input, output) < 1) {
		return 0, 0, usageErrorf(`--random-range-ratio wants a share from 0 to below 1, or {"input": A, "output": B}`)
	}
	return input, output, nil
}
