package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// sweepCommand is the load test that measures what this plan would predict.
func (c *planCommand) sweepCommand(sources []string) string {
	words := slices.Concat([]string{"tokentape", "sweep"}, sources)
	for range min(max(c.options.Replicas, 1), 8) {
		words = append(words, "--base-url", "URL")
	}
	words = append(words, "--pin-output")
	sweepFlags := newSweepCommand().Flags()
	c.source.flags.Visit(func(flag *pflag.Flag) {
		if sweepFlags.Lookup(flag.Name) == nil || flag.Name == "json" || flag.Name == "html" || flag.Name == "route" && c.options.Replicas < 2 {
			return
		}
		switch value := flag.Value.(type) {
		case *whereFlag:
			for _, condition := range value.parsed.Redacted() {
				words = append(words, "--where", condition)
			}
		case pflag.SliceValue:
			words = append(append(words, "--"+flag.Name), value.GetSlice()...)
		default:
			switch {
			case flag.Name == "scale":
				// The plan adds the scale that it was asked about.
			case value.Type() == "bool":
				words = append(words, "--"+flag.Name+"="+value.String())
			default:
				words = append(words, "--"+flag.Name, value.String())
			}
		}
	})
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// plainWord matches what a shell takes as it is.
var plainWord = regexp.MustCompile(`^[\w./:=,%+@-]+$`)
