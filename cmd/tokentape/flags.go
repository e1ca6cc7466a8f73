package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// sizeFlag is a number of bytes, written like 256MiB or 10GB.
type sizeFlag int64

func (s *sizeFlag) Type() string { return "size" }

func (s *sizeFlag) String() string {
	if *s == 0 {
		return "0"
	}
	return strings.ReplaceAll(humanize.IBytes(uint64(*s)), " ", "")
}

func (s *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return errors.New("want a size such as 256MiB or 10GB")
	}
	*s = sizeFlag(n)
	return nil
}

// durationFlag is a time.Duration that is not negative. It also takes days,
// and a bare number as seconds.
type durationFlag time.Duration

func (d *durationFlag) Type() string { return "duration" }

func (d *durationFlag) String() string {
	if *d == 0 {
		return "0"
	}
	// Go writes 6h as 6h0m0s.
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(time.Duration(*d).String())
}

func (d *durationFlag) Set(text string) error {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		text, scale = days+"h", 24
	} else if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value < 0 || value > math.MaxInt64/scale {
		return errors.New("want a duration such as 250ms, 30s, 10m or 7d")
	}
	*d = durationFlag(value * scale)
	return nil
}

func durationVar(flags *pflag.FlagSet, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	flags.Var((*durationFlag)(p), name, usage)
}

func sizeVar(flags *pflag.FlagSet, p *int64, name string, value int64, usage string) {
	*p = value
	flags.Var((*sizeFlag)(p), name, usage)
}

// choiceFlag is one of a few words.
type choiceFlag[T ~string] struct {
	value   *T
	choices []string
}

func (c choiceFlag[T]) Type() string   { return strings.Join(c.choices, "|") }
func (c choiceFlag[T]) String() string { return string(*c.value) }

func (c choiceFlag[T]) Set(text string) error {
	if !slices.Contains(c.choices, text) {
		return fmt.Errorf("want one of %s", strings.Join(c.choices, ", "))
	}
	*c.value = T(text)
	return nil
}

// choiceVar adds a flag whose default is what p holds.
func choiceVar[T ~string](cmd *cobra.Command, p *T, name, usage string, choices ...string) {
	cmd.Flags().Var(choiceFlag[T]{p, choices}, name, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

const listPattern = "list-pattern"

// listVar adds a flag that may be repeated or, as in Python's argparse, be
// followed by several values: --goodput ttft:500 tpot:50. A later word belongs
// to the list if it matches pattern, which tells it from a SOURCE.
func listVar(flags *pflag.FlagSet, p *[]string, name, pattern, usage string) {
	flags.StringArrayVar(p, name, nil, usage)
	_ = flags.SetAnnotation(name, listPattern, []string{pattern})
}

// expandListFlags repeats each list flag before each of its values, which is the
// form that pflag reads.
func expandListFlags(root *cobra.Command, args []string) []string {
	cmd, _, err := root.Find(args)
	if err != nil {
		return args
	}
	var expanded []string
	for i := 0; i < len(args); i++ {
		if args[i] == "--" {
			return append(expanded, args[i:]...)
		}
		expanded = append(expanded, args[i])
		word, isFlag := strings.CutPrefix(args[i], "--")
		name, _, hasValue := strings.Cut(word, "=")
		flag := cmd.Flags().Lookup(name)
		if !isFlag || flag == nil || flag.Annotations[listPattern] == nil {
			continue
		}
		if !hasValue && i+1 < len(args) {
			i++
			expanded = append(expanded, args[i])
		}
		member := regexp.MustCompile(flag.Annotations[listPattern][0])
		for i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") && member.MatchString(args[i+1]) {
			i++
			expanded = append(expanded, "--"+name, args[i])
		}
	}
	return expanded
}
