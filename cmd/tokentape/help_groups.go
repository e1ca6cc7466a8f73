package main

import (
	"path"
	"strings"

	"github.com/spf13/pflag"
)

// A flagGroup is a heading of a command's help, with the names of its flags in order.
// A name may end in *, and those that the command lacks are passed over.
type flagGroup struct{ heading, names string }

// common is the first group of a command: the few flags that most people need.
func common(names string) flagGroup { return flagGroup{"Common flags", names} }

// The groups that several commands have.
var (
	engineGroup  = flagGroup{"Engine", "base-url host port route engine header ca-file insecure timeout"}
	loadGroup    = flagGroup{"Load", "request-rate burstiness ramp-up-* speed duration max-concurrency runs num-prompts no-oversample disable-shuffle max-gap seed"}
	sessionGroup = flagGroup{"Sessions", "sessions conversations scale users session-by find-sessions"}
	requestGroup = flagGroup{"Requests", "model served-model-name endpoint pin-output greedy cache input-scale max-input-len " +
		"ignore-eos disable-ignore-eos extra-body request-id-prefix lora-*"}
	selectGroup  = flagGroup{"Selecting exchanges", "where since until path only-model busiest all-requests"}
	datasetGroup = flagGroup{"Datasets", "format backend tokenizer skip-tokenizer-init output-len prompt-field hf-* sharegpt-* custom-* " +
		"skip-chat-template chat-template-kwargs"}
	syntheticGroup = flagGroup{"Synthetic prompts", "input-len random-* prefix-repetition-*"}
	speechGroup    = flagGroup{"Speech", "audio-* asr-* normalizer spellings"}
	resultGroup    = flagGroup{"Results", "out json html markdown goodput percentile-metrics metric-percentiles engine-metrics show-* disable-tqdm"}

	// ungrouped ends every help. Only a command with few flags leaves any to it.
	ungrouped = flagGroup{"Flags", "*"}
)

func (g flagGroup) of(flags *pflag.FlagSet) (members []*pflag.Flag) {
	for pattern := range strings.FieldsSeq(g.names) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if matches, _ := path.Match(pattern, flag.Name); matches {
				members = append(members, flag)
			}
		})
	}
	return members
}
