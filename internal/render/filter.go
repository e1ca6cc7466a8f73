package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Tally words a count of exchanges, the span of their starts and their commonest labels.
func Tally(exchanges int, first, last time.Time, labels map[string]int) string {
	const labelsShown = 5
	text := english.Plural(exchanges, "exchange", "")
	if exchanges > 0 {
		text += fmt.Sprintf(", %s to %s", first.UTC().Format(time.RFC3339), last.UTC().Format(time.RFC3339))
	}
	names := byCount(labels)
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%d)", name, labels[name])
	}
	if len(names) > labelsShown {
		names = append(names[:labelsShown], "and other labels")
	}
	if len(names) > 0 {
		text += ": " + strings.Join(names, ", ")
	}
	return Printable(text)
}
