package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/tokentape/tokentape/internal/render"
)

const (
	// Help is wrapped to the terminal within these widths, and to the widest when piped.
	minHelpWidth, maxHelpWidth = 40, 100
	// The columns at which the descriptions of commands and of flags start.
	commandColumn, flagColumn = 14, 30
	// narrowColumn replaces them where they would take half of the line.
	narrowColumn = 8
)

// setHelp makes cmd's help list its flags in these groups, and end with the page to read,
// a path under docs. A flag is listed in the first group that names it.
func setHelp(cmd *cobra.Command, page string, groups ...flagGroup) {
	cmd.Flags().SortFlags = false
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		writeHelp(helpWriter{cmd.OutOrStdout(), helpWidth(cmd.OutOrStdout())}, cmd, page, groups)
	})
}

func helpWidth(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return min(max(width, minHelpWidth), maxHelpWidth)
		}
	}
	return maxHelpWidth
}

func writeHelp(w helpWriter, cmd *cobra.Command, page string, groups []flagGroup) {
	for paragraph := range strings.SplitSeq(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short)), "\n\n") {
		if strings.HasPrefix(paragraph, "\t") {
			fmt.Fprintln(w, paragraph) // a command to copy
		} else {
			w.wrap("", "", paragraph)
		}
		fmt.Fprintln(w)
	}
	usage := cmd.UseLine()
	if cmd.HasAvailableSubCommands() {
		usage = cmd.CommandPath() + " COMMAND"
	}
	fmt.Fprintln(w, "Usage:")
	w.wrap("  ", "    ", usage)
	if cmd.HasExample() {
		w.examples(cmd.Example)
	}
	w.commands(cmd)
	w.flags(cmd.Flags(), groups)
	fmt.Fprintln(w)
	if cmd.HasAvailableSubCommands() {
		w.wrap("", "", "Run '"+cmd.CommandPath()+" COMMAND --help' for its flags and examples.")
	}
	w.wrap("", "", "Read more in docs/"+page)
}

// A helpWriter writes the parts of a help, in lines of at most width columns.
type helpWriter struct {
	io.Writer
	width int
}

// wrap writes text after the prefix first, and its later lines after the prefix later.
func (w helpWriter) wrap(first, later, text string) {
	fmt.Fprintln(w, first+strings.Join(render.Fill(strings.Fields(text), w.width-len(later), "", ""), "\n"+later))
}

// examples writes a command for each line of text. A long one is broken before a flag,
// so that a shell still takes it.
func (w helpWriter) examples(text string) {
	const continuation, indent = ` \`, "      "
	fmt.Fprint(w, "\nExamples:\n")
	for line := range strings.SplitSeq(text, "\n") {
		if len(line) > w.width {
			parts := strings.Split(strings.ReplaceAll(line, " --", "\n--"), "\n")
			line = strings.Join(render.Fill(parts, w.width-len(continuation+indent), "", ""), continuation+"\n"+indent)
		}
		fmt.Fprintln(w, line)
	}
}

// entry writes a name, and its description from a column on.
func (w helpWriter) entry(name, description string, column int) {
	if 2*column > w.width {
		column = narrowColumn
	}
	if name = "  " + name; len(name)+2 > column {
		fmt.Fprintln(w, name)
		name = ""
	}
	w.wrap(fmt.Sprintf("%-*s", column, name), strings.Repeat(" ", column), description)
}

// commands lists parent's under their groups. Only cobra's own, for completion, have none.
func (w helpWriter) commands(parent *cobra.Command) {
	heading := ""
	for _, cmd := range parent.Commands() {
		if !cmd.IsAvailableCommand() {
			continue
		}
		if next := cmp.Or(cmd.GroupID, "Set up your shell"); next != heading {
			heading = next
			fmt.Fprintf(w, "\n%s:\n", heading)
		}
		w.entry(cmd.Name(), cmd.Short, commandColumn)
	}
}

func (w helpWriter) flags(flags *pflag.FlagSet, groups []flagGroup) {
	listed := map[string]bool{"help": true}
	for _, group := range slices.Concat(groups, []flagGroup{ungrouped}) {
		heading := "\n" + group.heading + ":\n"
		for _, flag := range group.of(flags) {
			if listed[flag.Name] || flag.Hidden {
				continue
			}
			fmt.Fprint(w, heading)
			listed[flag.Name], heading = true, ""
			name, description := describeFlag(flag)
			w.entry(name, description, flagColumn)
		}
	}
}

// describeFlag returns "-o, --out FILE" and its description. The placeholder is the
// word in backquotes in the flag's usage, else its type or its choices.
func describeFlag(flag *pflag.Flag) (name, description string) {
	placeholder, description := pflag.UnquoteUsage(flag)
	if !strings.Contains(placeholder, "|") {
		placeholder = strings.ToUpper(placeholder)
	}
	name = strings.TrimSpace("--" + flag.Name + " " + placeholder)
	if flag.Shorthand != "" {
		name = "-" + flag.Shorthand + ", " + name
	}
	// Where a zero value means something, the usage says what.
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		description += " (default " + strings.Replace(flag.DefValue, "+Inf", "inf", 1) + ")"
	}
	return name, description
}
