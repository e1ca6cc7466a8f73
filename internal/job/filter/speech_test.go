package filter

import (
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func TestShapesKeepWordErrorsButNoWords(t *testing.T) {
	want := capture.Speech{Edits: 1, Words: 2, Deletions: 1, Normalizer: "basic"}
	got := want
	got.Reference, got.Transcript, got.Clip = "my name", "name", "name.wav"
	newShaper([]byte("key")).dropContent(&capture.Exchange{Speech: &got}, "")
	if got != want {
		t.Errorf("kept %+v", got)
	}
}
