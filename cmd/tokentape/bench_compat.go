package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// benchAliases maps the names that fib and older versions of vLLM have for a
// flag to ours.
var benchAliases = []struct{ name, shorthand, ours string }{
	{"endpoint-type", "b", "backend"},
	{"dataset", "", "dataset-name"},
	{"num-of-req", "", "num-prompts"},
	{"num-prompt", "", "num-prompts"}, // argparse takes a prefix, and many scripts have this one
	{"requests-per-second", "", "request-rate"},
	{"max-concurrent", "", "max-concurrency"},
	{"temp", "", "temperature"},
	{"custom-skip-chat-template", "", "skip-chat-template"},
}

// An aliasFlag sets another flag, which then counts as given.
type aliasFlag struct {
	pflag.Value
	flags *pflag.FlagSet
	name  string
}

func (a aliasFlag) Set(text string) error {
	err := a.flags.Set(a.name, text)
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return invalid.Unwrap()
	}
	return err
}

// vllmTimeout lets the last of a thousand queued requests wait for its turn.
const vllmTimeout = 6 * time.Hour

// addCompatFlags adds the hidden flags that exist for vLLM's and fib's scripts.
func addCompatFlags(cmd *cobra.Command) {
	flags, hidden := cmd.Flags(), pflag.NewFlagSet("", pflag.ContinueOnError)
	for _, alias := range benchAliases {
		ours := flags.Lookup(alias.ours)
		hidden.VarPF(aliasFlag{ours.Value, flags, alias.ours}, alias.name, alias.shorthand, "").NoOptDefVal = ours.NoOptDefVal
	}
	// These have no meaning here. No Python is run, and there is one tokenizer. A dataset's
	// kind is read from its rows, and its images are always sent. --no-stream is about vLLM's
	// downloads, vLLM does not use --use-beam-search, and fib never sends its preamble.
	for _, name := range []string{"trust-remote-code", "no-stream", "use-beam-search", "custom-ensure-client-side-data"} {
		hidden.Bool(name, false, "")
	}
	hidden.String("hf-name", "", "")
	hidden.String("audio-preamble", "", "")
	hidden.Var(choiceFlag[string]{new(string), []string{"auto", "hf", "slow"}}, "tokenizer-mode", "")
	hidden.StringArray(jsonPartFlag, nil, "")
	hidden.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	flags.AddFlagSet(hidden)

	timeout := flags.Lookup("timeout")
	_ = timeout.Value.Set(vllmTimeout.String())
	timeout.DefValue = timeout.Value.String()
	for _, shared := range []string{"header", "goodput"} {
		_ = flags.SetAnnotation(shared, listPattern, []string{anyWord})
	}
	cmd.SetFlagErrorFunc(explainUnknownFlag)
}

const (
	useCustom = "put the prompts in a file for --dataset-name custom"
	useReplay = "`tokentape replay FILE` sends a production trace at its own times"
)

// unsupportedFlags holds the flags that bench does not support, as patterns, and
// what to do instead.
var unsupportedFlags = []struct{ tool, patterns, instead string }{
	{"vLLM", "--sonnet-*", "use --dataset-name random with --random-prefix-len"},
	{"vLLM", "--random-mm-*", "use --dataset-name custom_mm or hf for images"},
	{"vLLM", "--spec-bench-* --speed-bench-* --blazedit-* --bfcl-*", useCustom},
	{"vLLM", "--self-timed --no-self-timed --timed-trace-*", useReplay},
	{"vLLM", "--plot-* --timeline-*", "--html draws the run"},
	{"vLLM", "--enable-multimodal-chat", "--backend openai-chat sends images as they are"},
	{"vLLM", "--no-reranker", "use --backend openai-embeddings with --random-batch-size"},
	{"vLLM", "--probe-request-rate", "`tokentape sweep` looks for the highest rate"},
	{"vLLM", "--config", "give the flags on the command line"},
	{"fib", "--config-file -c", "give the flags on the command line"},
	{"fib", "--max-time-for-reqs", "use --num-prompts with --request-rate"},
	{"fib", "--request-distribution", "use --request-rate, with --burstiness inf for even gaps"},
	{"fib", "--wave --varying-requests", "use --max-concurrency, or --ramp-up-strategy"},
	{"fib", "--input-token-distribution --output-token-distribution --ignore-input-distribution --workload --workload-type -w",
		"use --random-input-len, --random-output-len and --random-range-ratio"},
	{"fib", "--prefix-text --prefix-len", "use --random-prefix-len"},
	{"fib", "--native-output-len", "use --output-len 8192"},
	{"fib", "--disable-stream", `use --extra-body '{"stream": false, "stream_options": null}'`},
	{"fib", "--best-of --json-response --json-schema --json-prompt --include-schema-in-prompt", "set the field with --extra-body"},
	{"fib", "--disable-thinking", `use --chat-template-kwargs '{"enable_thinking": false}'`},
	{"fib", "--num-validation-reqs --validation-prompt-tokens", "use --num-warmups or --ready-check-timeout-sec"},
	{"fib", "--num-of-imgs-per-req --img-* --send-image-with-base64", "use --dataset-name custom_mm or hf for images"},
	{"fib", "--output-file", "use --save-result with --result-filename, or --json"},
	{"fib", "--https-ssl", "give an https --base-url, with --ca-file or --insecure if needed"},
	{"fib", "--cookies", "use --header Cookie=..."},
	{"fib", "--num-trials", "leave it out"},
	{"fib", "--verbose --debug", "keep the run with --out, and read it with `tokentape export`"},
}

func explainUnknownFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return explainFlagError(cmd, err)
	}
	name := "--" + strings.ReplaceAll(unknown.GetSpecifiedName(), "_", "-")
	if short := unknown.GetSpecifiedShortnames(); short != "" {
		name = "-" + short
	}
	for _, flag := range unsupportedFlags {
		for pattern := range strings.FieldsSeq(flag.patterns) {
			if matches, _ := path.Match(pattern, name); matches {
				return fmt.Errorf("%s's %s is not supported: %s", flag.tool, name, flag.instead)
			}
		}
	}
	return explainFlagError(cmd, err)
}

// checkFibTimeout refuses fib's use of --timeout, where it and the rate set the
// number of requests.
func checkFibTimeout(flags *pflag.FlagSet) error {
	if flags.Changed("timeout") && flags.Changed("requests-per-second") && !flags.Changed("num-prompts") {
		return usageErrorf("fib's window for arrivals is not supported, and --timeout limits the engine's silence: give --num-prompts")
	}
	return nil
}

func unsupportedDataset(name string) error {
	instead := "use random, sharegpt, custom, custom_mm, hf, prefix_repetition or random-rerank"
	switch name {
	case "burstgpt", "timed_trace":
		instead = useReplay
	case "spec_bench", "speed_bench", "other":
		instead = useCustom
	case "sonnet":
		instead = "use random with --random-prefix-len"
	case "random-mm", "custom_image":
		instead = "use custom_mm or hf for images"
	case "custom_audio":
		instead = "--audio-dataset-name takes a folder or a manifest too"
	}
	return usageErrorf("--dataset-name %s is not supported: %s", name, instead)
}

// jsonFlags can also be given a part at a time, as in --extra-body.a.b 1.
var jsonFlags = []string{"extra-body", "chat-template-kwargs", "random-range-ratio"}

// jsonPartFlag is the hidden flag that collects those parts, as FLAG.PATH=VALUE.
const jsonPartFlag = "json-part"

// rewriteCompatFlags rewrites the flags of vLLM and fib that pflag cannot read.
func rewriteCompatFlags(root *cobra.Command, args []string) []string {
	if cmd, _, err := root.Find(args); err != nil || cmd.Flags().Lookup(jsonPartFlag) == nil {
		return args
	}
	var rewritten []string
	for i := 0; i < len(args); i++ {
		arg := args[i]
		name, _, hasValue := strings.Cut(arg, "=")
		whole, _, dotted := strings.Cut(strings.ReplaceAll(name, "_", "-"), ".")
		whole, isFlag := strings.CutPrefix(whole, "--")
		switch {
		case name == "-rps":
			arg = "--requests-per-second" + arg[len(name):]
		case isFlag && dotted && slices.Contains(jsonFlags, whole):
			if !hasValue && i+1 < len(args) && !strings.HasPrefix(args[i+1], "--") {
				i++
				arg += "=" + args[i]
			}
			arg = "--" + jsonPartFlag + "=" + arg[len("--"):]
		}
		rewritten = append(rewritten, arg)
	}
	return rewritten
}

// joinJSONParts sets each part in the value of its flag, adding to any that was given whole.
func joinJSONParts(flags *pflag.FlagSet) error {
	parts, _ := flags.GetStringArray(jsonPartFlag)
	for _, part := range parts {
		name, text, hasValue := strings.Cut(part, "=")
		whole, keys, _ := strings.Cut(name, ".")
		keys, isList := strings.CutSuffix(keys, "+")
		flag := flags.Lookup(whole)
		if flag == nil || !hasValue || slices.Contains(strings.Split(keys, "."), "") {
			return usageErrorf("--%s wants a key and a value, such as --extra-body.a.b 1", name)
		}
		object, err := "{}", error(nil)
		if flag.Changed {
			if _, err := jsonObject(whole, flag.Value.String()); err != nil {
				return err
			}
			object = flag.Value.String()
		}
		var path []string
		for key := range strings.SplitSeq(keys, ".") {
			path = append(path, ":"+gjson.Escape(key)) // without the colon, sjson takes a number for an index
		}
		values := []string{text}
		if isList {
			path, values = append(path, "-1"), strings.Split(text, ",")
		}
		for _, value := range values {
			if !json.Valid([]byte(value)) {
				quoted, _ := json.Marshal(value) // a string always encodes
				value = string(quoted)
			}
			if object, err = sjson.SetRaw(object, strings.Join(path, "."), value); err != nil {
				return &exitError{exitUsage, fmt.Errorf("--%s: %w", name, err)}
			}
		}
		if err := flags.Set(whole, object); err != nil {
			return err
		}
	}
	return nil
}
