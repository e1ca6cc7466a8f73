package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// These replace the messages of cobra and pflag about wrong usage, which give no remedy.

var (
	needsCapture = needsArgument("name a CAPTURE: a folder that proxy or replay wrote, such as ./capture, or an s3:// prefix")
	needsSource  = needsArgument("name a SOURCE: a capture, a trace, a dataset, or random for synthetic prompts")
)

func needsArgument(remedy string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New(remedy)
		}
		return nil
	}
}

// noArguments refuses any. The remedy completes a sentence that starts with the command's name.
func noArguments(remedy string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected %q: %s %s", args[0], cmd.Name(), remedy)
		}
		return nil
	}
}

// refuseWith fails if the flag name was given with one of the others. The reason
// completes "--NAME, which".
func refuseWith(flags *pflag.FlagSet, name, reason string, others ...string) error {
	if i := slices.IndexFunc(others, flags.Changed); i >= 0 && flags.Changed(name) {
		return usageErrorf("--%s does not go with --%s, which %s", others[i], name, reason)
	}
	return nil
}

// atLeastOne fails if one of these integer flags was given and is below 1.
func atLeastOne(flags *pflag.FlagSet, names ...string) error {
	for _, name := range names {
		if n, _ := flags.GetInt(name); flags.Changed(name) && n < 1 {
			return usageErrorf("--%s must be at least 1", name)
		}
	}
	return nil
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		flag := invalid.GetFlag()
		return fmt.Errorf(`invalid argument %q for "--%s" flag: %w`, invalid.GetValue(), flag.Name, explainValueError(flag, invalid.Unwrap()))
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok && !missing.GetFlag().Hidden {
		name, description := describeFlag(missing.GetFlag())
		return fmt.Errorf("%w\n  %s: %s", err, name, description)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		// pflag reads -json as the shorthands j, s, o and n.
		name, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "=")
		if name == "" {
			name = unknown.GetSpecifiedName()
		}
		if similar := similarFlags(cmd.Flags(), strings.ReplaceAll(name, "_", "-")); similar != nil {
			return fmt.Errorf("%w; did you mean %s?", err, english.WordSeries(similar, "or"))
		}
	}
	return err
}

// explainValueError says what a flag wants, in place of strconv's errors.
func explainValueError(flag *pflag.Flag, err error) error {
	if _, ok := errors.AsType[*strconv.NumError](err); !ok {
		return err
	}
	switch kind := flag.Value.Type(); {
	case kind == "bool":
		return errors.New("want true or false")
	case errors.Is(err, strconv.ErrRange):
		return errors.New("the number is out of range")
	case strings.HasPrefix(kind, "uint"):
		return errors.New("want a whole number that is not negative")
	case strings.HasPrefix(kind, "int"):
		return errors.New("want a whole number")
	}
	return errors.New("want a number")
}

// namesakes pairs the flags that mean the same in different commands.
var namesakes = map[string]string{
	"upstream": "base-url", "base-url": "upstream",
	"upstream-ca": "ca-file", "ca-file": "upstream-ca",
	"record": "anonymize", "anonymize": "record",
}

// similarFlags returns name's namesake, or up to three flags that hold name or are a typo
// away from it.
func similarFlags(flags *pflag.FlagSet, name string) (similar []string) {
	if len(name) < 3 {
		return nil
	}
	if flag := cmp.Or(flags.Lookup(name), flags.Lookup(namesakes[name])); flag != nil {
		return []string{"--" + flag.Name}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && (strings.Contains(flag.Name, name) || levenshtein.ComputeDistance(flag.Name, name) <= min(2, len(name)/3)) {
			similar = append(similar, "--"+flag.Name)
		}
	})
	return similar[:min(len(similar), 3)]
}
