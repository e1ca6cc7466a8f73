package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A step is a command of a page, and the output that the page shows for it.
type step struct {
	line    int
	command string
	shown   []string
}

const showStatus = "echo $?"

var tokentapeCommand = regexp.MustCompile(`(?m)^\s*(\$ )?tokentape \w`)

func parseSteps(page string) (steps []step, err error) {
	var inBlock, continued bool
	var language string
	for i, line := range strings.Split(page, "\n") {
		command, prompted := strings.CutPrefix(line, "$ ")
		switch {
		case strings.HasPrefix(line, "```"):
			inBlock, language = !inBlock, line[3:]
		case language != "sh" && language != "console":
			if (inBlock || strings.HasPrefix(line, "    ")) && tokentapeCommand.MatchString(line) {
				return nil, fmt.Errorf("line %d: a command outside a block of sh or console would not be run", i+1)
			}
		case strings.TrimSpace(line) == "" || language == "sh" && line[0] == '#':
		case continued:
			steps[len(steps)-1].command += "\n" + line
			continued = strings.HasSuffix(line, `\`)
		case prompted || language == "sh":
			steps = append(steps, step{line: i + 1, command: command})
			continued = strings.HasSuffix(line, `\`)
		case len(steps) == 0:
			return nil, fmt.Errorf("line %d: output before any command", i+1)
		default:
			steps[len(steps)-1].shown = append(steps[len(steps)-1].shown, line)
		}
	}
	return steps, nil
}

var (
	// A run's name, a hash, or a number that is no part of a name such as p99_ttft_ms.
	varying = regexp.MustCompile(`\d{8}[T-]\d{6}[\w-]*|\b[0-9a-f]{12,}\b|[-+]?\b\d+([.,:]\d+)*`)
	rule    = regexp.MustCompile(`[-=]{3,}`)
)

func mask(line string) string {
	return strings.Join(strings.Fields(rule.ReplaceAllString(varying.ReplaceAllString(line, "#"), "---")), " ")
}

// firstMissing returns the first of the shown lines that output lacks, or "".
func firstMissing(shown []string, output string) string {
	rest := strings.Split(output, "\n")
	for _, line := range shown {
		if strings.TrimSpace(line) == "..." {
			continue
		}
		pieces := strings.Split(mask(line), "...")
		for i, piece := range pieces {
			pieces[i] = regexp.QuoteMeta(strings.TrimSpace(piece))
		}
		pattern := regexp.MustCompile("^" + strings.Join(pieces, ".*") + "$")
		at := slices.IndexFunc(rest, func(printed string) bool { return pattern.MatchString(mask(printed)) })
		if at < 0 {
			return line
		}
		rest = rest[at+1:]
	}
	return ""
}

func TestStepsAreReadFromAPage(t *testing.T) {
	steps, err := parseSteps("Text\n```sh\n# why\none \\\n  --flag\n```\n```json\n{}\n```\n```console\n$ two\nout\n\nmore\n```\nText")
	if got := fmt.Sprintf("%v", steps); err != nil || got != "[{4 one \\\n  --flag []} {11 two [out more]}]" {
		t.Errorf("got %q, %v", got, err)
	}
	for _, hidden := range []string{"```text\ntokentape demo\n```", "    $ tokentape demo"} {
		if _, err := parseSteps(hidden); err == nil {
			t.Errorf("%q passed", hidden)
		}
	}
}

func TestShownLinesAreHeldAgainstTheOutput(t *testing.T) {
	const output = "Saved 20260301T120000Z-k3v7q2m4xa/7\np99_ttft_ms   51.5  +3%  worse\nVerdict: worse\n"
	for want, shown := range map[string][]string{
		"":                            {"Saved 20270101T000000Z-aaaaaaaaaa/12", "...", "p99_ttft_ms 1,200 ... worse", "Verdict: worse"},
		"Verdict: not_worse":          {"Verdict: not_worse"},
		"p50_ttft_ms 51.5 +3% worse":  {"p50_ttft_ms 51.5 +3% worse"},
		"p99_ttft_ms  51.5 +3% worse": {"Verdict: worse", "p99_ttft_ms  51.5 +3% worse"},
	} {
		if got := firstMissing(shown, output); got != want {
			t.Errorf("of %q, %q is missing; want %q", shown, got, want)
		}
	}
}
