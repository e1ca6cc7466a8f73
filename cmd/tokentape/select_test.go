package main

import (
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 3, 15, 0, 0, 0, time.FixedZone("here", 3600))
	want := time.Date(2026, 3, 1, 14, 0, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-03-01T14:00:00Z", "2026-03-01t14:00:00.000z", "2026-03-01T16:00:00+02:00", "2026-03-01 09:00:00 -0500", "2026-03-01 14:00 UTC",
		"2026-03-01 15:00", " 2026/3/1 15:00:00 ", "20260301T140000.000Z", "48h", "2d", "-2d", "2d ago",
	} {
		if got, err := parseTime(text, now); err != nil || !got.Equal(want) {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
	if got, _ := parseTime("2026-03-01", now); !got.Equal(want.Add(-15 * time.Hour)) {
		t.Errorf("a date is %v", got)
	}
	for _, text := range []string{"", "2026", "1772373600", "01/03/2026", "14:00", "yesterday", "2026-02-30"} {
		if got, err := parseTime(text, now); err == nil {
			t.Errorf("%q is %v", text, got)
		}
	}
}
