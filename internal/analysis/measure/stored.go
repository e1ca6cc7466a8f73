package measure

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/capture"
)

var (
	// ownCounts finds the counts of a run's own work in one of its warnings. Other numbers
	// there are about its trace, and so are the same in every repeat and shard.
	ownCounts = regexp.MustCompile(`\b\d+ of \d+ (requests|pinned requests|readings)\b|\bafter \d+ requests\b`)
	digits    = regexp.MustCompile(`\d+`)
)

// storedWarnings gives each of the warnings that the runs stored once, with their counts added up.
func storedWarnings(runs []capture.Run) []string {
	// A wording is a warning with "%d" for each of its counts.
	type wording struct{ before, counts, after string }
	type total struct {
		sums [2]int64
		runs int
	}
	var order []wording
	totals := map[wording]*total{}
	for _, run := range runs {
		for _, text := range run.Warnings {
			w, counts := wording{before: text}, ""
			if at := ownCounts.FindStringIndex(text); at != nil {
				counts = text[at[0]:at[1]]
				w = wording{text[:at[0]], digits.ReplaceAllString(counts, "%d"), text[at[1]:]}
			}
			if totals[w] == nil {
				order, totals[w] = append(order, w), new(total)
			}
			totals[w].runs++
			for i, count := range digits.FindAllString(counts, -1) {
				n, _ := strconv.ParseInt(count, 10, 64) // a run wrote it from an int
				totals[w].sums[i] += n
			}
		}
	}
	texts := make([]string, len(order))
	for i, w := range order {
		t := totals[w]
		var sums []any
		for _, sum := range t.sums[:strings.Count(w.counts, "%d")] {
			sums = append(sums, sum)
		}
		texts[i] = w.before + fmt.Sprintf(w.counts, sums...) + w.after
		if sums != nil && t.runs < len(runs) {
			texts[i] = fmt.Sprintf("In %d of %d runs: %s", t.runs, len(runs), texts[i])
		}
	}
	return texts
}
