package replay

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// reported returns the warnings of a report on two runs that stored these.
func reported(first, second []string) string {
	runs := []capture.Run{{ID: "a", Warnings: first}, {ID: "b", Warnings: second}}
	return strings.Join(measure.NewTally(runs, measure.Options{}).Summary().Warnings, "\n")
}

func TestAReportAddsUpTheCountsOfEveryWarning(t *testing.T) {
	stored := func(n, sent int) []string {
		var missed missedEditCounts
		var links linkCounts
		for range n {
			missed.add(notGreedy<<1 - 1)
			links.early.Add(1)
			links.resumed.Add(1)
		}
		return slices.Concat(missed.warnings(sent), links.warnings(sent),
			[]string{missedReadingsWarning(n, sent), stoppedWarning(context.Canceled, sent)})
	}
	for _, c := range []struct {
		first, second []string
		n, sent       string
	}{
		{stored(1, 4), stored(2, 5), "3", "9"},
		{stored(1, 1), stored(1, 1), "2", "2"},
		{stored(1, 1), stored(1100, 1200), "1,101", "1,201"},
	} {
		got := reported(c.first, c.second)
		for counts, want := range map[string]int{
			c.n + " of " + c.sent + " requests": len(missedEditWarnings) + 2,
			c.n + " of " + c.sent + " readings": 1,
			"after " + c.sent + " requests":     1,
			"%!":                                0,
		} {
			if strings.Count(got, counts) != want {
				t.Errorf("want %d warnings with %q, got:\n%s", want, counts, got)
			}
		}
	}
}
