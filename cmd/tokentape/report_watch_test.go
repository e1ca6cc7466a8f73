package main

import "testing"

func TestWatchRefusesObjectStorage(t *testing.T) {
	if _, err := parseWatch(newWatchableReportCommand().Flags(), []string{"s3://bucket/prefix"}); err == nil {
		t.Error("it would download the window again for each frame")
	}
}
