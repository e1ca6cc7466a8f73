package replay

import (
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
		return append(missed.warnings(sent), links.warnings(sent)...)
	}
	got := reported(stored(1, 4), stored(2, 5))
	if want := len(missedEditWarnings) + 2; strings.Count(got, "3 of 9 requests") != want || strings.Contains(got, "%!") {
		t.Errorf("want %d warnings about 3 of 9 requests, got:\n%s", want, got)
	}
}
