package measure

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
)

func TestStoredWarningsAreGivenOnceWithTotals(t *testing.T) {
	const ofTheTrace = "In 2 of 5 sessions, 100% of the prompts repeat."
	got := storedWarnings([]capture.Run{
		{Warnings: []string{ofTheTrace, "The salt could not cover 3 of 10 requests.", "The run stopped early, after 10 requests: interrupted."}},
		{Warnings: []string{ofTheTrace, "The salt could not cover 3 of 10 requests.", "1 of 40 readings failed."}},
		{Warnings: []string{"The salt could not cover 4 of 12 requests.", ofTheTrace, "The run stopped early, after 12 requests: interrupted."}},
	})
	want := []string{
		ofTheTrace,
		"The salt could not cover 10 of 32 requests.",
		"In 2 of 3 runs: The run stopped early, after 22 requests: interrupted.",
		"In 1 of 3 runs: 1 of 40 readings failed.",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestStoredCountsAddUpHoweverTheyAreWritten(t *testing.T) {
	for _, test := range []struct{ first, second, want string }{
		{"1 of 1 request failed.", "1 of 1 request failed.", "2 of 2 requests failed."},
		{"1 of 1 request failed.", "1,000 of 1200 requests failed.", "1,001 of 1,201 requests failed."},
		{"It stopped after 10 requests.", "It stopped after 10 requests.", "It stopped after 20 requests."},
		{"It stopped after 0 requests.", "It stopped after 1 requests.", "It stopped after 1 request."},
	} {
		got := storedWarnings([]capture.Run{{Warnings: []string{test.first}}, {Warnings: []string{test.second}}})
		if diff := cmp.Diff([]string{test.want}, got); diff != "" {
			t.Error(diff)
		}
	}
}
