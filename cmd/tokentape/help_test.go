package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// eachHelp calls test with the piped help of the root and of each of our commands.
func eachHelp(t *testing.T, test func(t *testing.T, cmd *cobra.Command, help string)) {
	root := newRoot()
	for _, cmd := range append(root.Commands(), root) {
		if cmd.Name() == "completion" {
			continue
		}
		t.Run(cmd.Name(), func(t *testing.T) {
			var help strings.Builder
			cmd.SetOut(&help)
			cmd.HelpFunc()(cmd, nil)
			test(t, cmd, help.String())
		})
	}
}

func TestHelpListsEachFlagOnceAndInAGroup(t *testing.T) {
	const few = 6
	entry := regexp.MustCompile(`(?m)^  (?:-\w, )?--([\w-]+)`)
	eachHelp(t, func(t *testing.T, cmd *cobra.Command, help string) {
		var want, got []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				want = append(want, flag.Name)
			}
		})
		for _, match := range entry.FindAllStringSubmatch(help, -1) {
			got = append(got, match[1])
		}
		slices.Sort(want)
		slices.Sort(got)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("the flags (-) and those in the help (+) differ:\n%s", diff)
		}
		if _, rest, found := strings.Cut(help, "\nFlags:\n"); found && len(want) > few {
			t.Errorf("these are in no group; name them in setHelp or help_groups.go:\n%s", rest)
		}
	})
}

func TestEachFlagSaysWhatItTakesAndHasOneDefault(t *testing.T) {
	goType := regexp.MustCompile(` (STRING|U?INT|FLOAT)\w*$`)
	eachHelp(t, func(t *testing.T, cmd *cobra.Command, _ string) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			name, description := describeFlag(flag)
			if !flag.Hidden && (goType.MatchString(name) || description == "" || strings.Count(description, "(default") > 1) {
				t.Errorf("%s: %s", name, description)
			}
		})
	})
}

func TestHelpFitsItsWidth(t *testing.T) {
	eachHelp(t, func(t *testing.T, cmd *cobra.Command, piped string) {
		var narrow strings.Builder
		writeHelp(helpWriter{&narrow, 80}, cmd, "guides", nil)
		for width, help := range map[int]string{100: piped, 80: narrow.String()} {
			for line := range strings.SplitSeq(help, "\n") {
				if len(line) > width {
					t.Errorf("over %d columns: %s", width, line)
				}
			}
		}
	})
}

func TestHelpEndsWithAPageThatExists(t *testing.T) {
	eachHelp(t, func(t *testing.T, _ *cobra.Command, help string) {
		_, page, _ := strings.Cut(help, "\nRead more in docs/")
		if _, err := os.Stat(filepath.Join("../../docs", strings.TrimSpace(page))); page == "" || err != nil {
			t.Errorf("the page is %q: %v", page, err)
		}
	})
}

func TestHelpLayout(t *testing.T) {
	cmd := &cobra.Command{
		Use:     "send FILE",
		Long:    "One two\nthree.\n\nThis paragraph is longer than a line of the help, so it is broken in two.",
		Example: "  send a --first-long-flag one --second-long-flag two --where 'n > 1'",
	}
	flags := cmd.Flags()
	flags.Bool("quiet", false, "say nothing")
	flags.Int("retry-count-for-each-request", 3, "try `N` times")
	flags.StringP("out", "o", "", "write to this `file`, which is made anew unless it is there")
	flags.String("secret", "", "")
	_ = flags.MarkHidden("secret")
	mode := "fast"
	choiceVar(cmd, &mode, "mode", "how to send", "fast", "slow")

	var got strings.Builder
	writeHelp(helpWriter{&got, 64}, cmd, "send.md", []flagGroup{common("out mode"), {"Empty", "absent"}, {"Retries", "retry-* out"}})
	const want = `One two three.

This paragraph is longer than a line of the help, so it is
broken in two.

Usage:
  send FILE [flags]

Examples:
  send a --first-long-flag one --second-long-flag two \
      --where 'n > 1'

Common flags:
  -o, --out FILE              write to this file, which is made
                              anew unless it is there
  --mode fast|slow            how to send (default fast)

Retries:
  --retry-count-for-each-request N
                              try N times (default 3)

Flags:
  --quiet                     say nothing

Read more in docs/send.md
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestEveryCommandHasExamplesWithItsOwnFlags(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		for _, flag := range regexp.MustCompile(` --([\w-]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if cmd.Flags().Lookup(flag[1]) == nil {
				t.Errorf("an example of %s uses --%s, which it does not have", cmd.Name(), flag[1])
			}
		}
	}
}
