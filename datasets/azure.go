package datasets

import (
	"fmt"
	"strings"
	"time"
)

// azureKind is the Azure LLM inference traces of 2023 and 2024, and the multimodal one.
var azureKind = &kind{
	name:  "azure",
	timed: true,
	is:    func(r *row) bool { return r.has("TIMESTAMP", "ContextTokens", "GeneratedTokens") },
	read:  readAzure,
}

func readAzure(_ *rowDecoder, r *row, s *Sample) (err error) {
	if err := r.need("TIMESTAMP", "ContextTokens", "GeneratedTokens"); err != nil {
		return err
	}
	if s.At, err = sinceEpoch(r.get("TIMESTAMP").label()); err != nil {
		return err
	}
	if r.has("NumImages") {
		if s.NumImages, err = r.count("NumImages"); err != nil {
			return err
		}
	}
	return r.lengths("ContextTokens", "GeneratedTokens", s)
}

var dateSeparators = strings.NewReplacer("/", "-", "T", " ")

// sinceEpoch parses a date that begins with its year. Others are refused, since
// 01/02/2024 is either of two days.
func sinceEpoch(text string) (time.Duration, error) {
	plain := dateSeparators.Replace(strings.TrimSuffix(text, " UTC"))
	for _, layout := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04:05Z07:00", "2006-1-2 15:04:05Z0700"} {
		if t, err := time.Parse(layout, plain); err == nil && t.Year() >= 1970 && t.Year() < 2200 {
			return time.Duration(t.UnixNano()), nil
		}
	}
	return 0, fmt.Errorf(`"TIMESTAMP" is %.40q; write it with the year first and with seconds, like 2023-11-16 18:15:46.68`, text)
}
