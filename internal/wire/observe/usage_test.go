package observe

import (
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestAnEmptyPromptIsNotCreditedToATokenizer(t *testing.T) {
	empty := dialect.Request{Turns: []dialect.Turn{{Role: "user"}}}
	if got := CountPrompt(empty, nil); got != (capture.Count{Source: capture.Estimated}) {
		t.Errorf("got %+v", got)
	}
}
