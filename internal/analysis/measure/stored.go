package measure

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/tokentape/tokentape/capture"
)

var (
	// ownCounts finds the counts of a run's own work in one of its warnings. Other numbers
	// there are about its trace, and so are the same in every repeat and shard. Package
	// replay words them, and its missed_test.go holds them against this pattern. Release
	// 0.1.0 also wrote "pinned requests".
	ownCounts = regexp.MustCompile(`\b\d[\d,]* of \d[\d,]* (request|pinned request|reading)s?\b|\bafter \d[\d,]* requests?\b`)
	digits    = regexp.MustCompile(`\d[\d,]*`)
)

// storedWarnings gives each of the warnings that the runs stored once, with their counts added up.
func storedWarnings(runs []capture.Run) []string {
	// A wording is a warning with "%s" for each of its counts, and their noun in the singular.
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
				w = wording{text[:at[0]], strings.TrimSuffix(digits.ReplaceAllString(counts, "%s"), "s"), text[at[1]:]}
			}
			if totals[w] == nil {
				order, totals[w] = append(order, w), new(total)
			}
			totals[w].runs++
			for i, count := range digits.FindAllString(counts, -1) {
				n, _ := strconv.ParseInt(strings.ReplaceAll(count, ",", ""), 10, 64) // a run wrote it from an int
				totals[w].sums[i] += n
			}
		}
	}
	texts := make([]string, len(order))
	for i, w := range order {
		t := totals[w]
		var sums []any
		for _, sum := range t.sums[:strings.Count(w.counts, "%s")] {
			sums = append(sums, humanize.Comma(sum))
		}
		counts := fmt.Sprintf(w.counts, sums...)
		if sums != nil && t.sums[len(sums)-1] != 1 {
			counts += "s"
		}
		texts[i] = w.before + counts + w.after
		if sums != nil && t.runs < len(runs) {
			texts[i] = fmt.Sprintf("In %d of %d runs: %s", t.runs, len(runs), texts[i])
		}
	}
	return texts
}
