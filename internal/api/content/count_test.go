package content

import (
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestAnEmptyPromptIsNotCreditedToATokenizer(t *testing.T) {
	empty := Open(dialect.Chat, nil, []byte(`{"messages":[{"role":"user"}]}`))
	if got := Counter(nil).Prompt(empty); got != (capture.Count{Source: capture.Estimated}) {
		t.Errorf("got %+v", got)
	}
}
