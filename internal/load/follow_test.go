package load

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/skip"
)

func TestAFollowerForgetsOnlyTheOldestHistories(t *testing.T) {
	f, err := NewFollower(t.Context(), t.TempDir(), 0, Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	turn := func(id, previous string) (string, error) {
		r, err := f.request(t.Context(), &capture.Exchange{
			Dialect: "responses", Outcome: capture.OK,
			Request: capture.Request{Method: "POST", Target: "/v1/responses", Header: JSONHeader,
				Body: fmt.Appendf(nil, `{"previous_response_id":%q,"input":"ask-%s %s"}`, previous, id, strings.Repeat("word ", 1000))},
			Reply: capture.Reply{Status: 200, Header: JSONHeader,
				Body: fmt.Appendf(nil, `{"id":%q,"status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"said-%s"}]}]}`, id, id)},
		})
		if err != nil {
			return "", err
		}
		body, err := r.Body.Bytes()
		return string(body), err
	}
	for _, step := range [][2]string{{"a", ""}, {"b", "a"}} {
		_, err := turn(step[0], step[1])
		f.turns = spoolTurns
		if err := errors.Join(err, f.rotate()); err != nil {
			t.Fatal(err)
		}
	}
	if body, err := turn("c", "b"); err != nil || !strings.Contains(body, "ask-a") || !strings.Contains(body, "said-b") {
		t.Errorf("a conversation that went on has %.80s, %v", body, err)
	}
	if _, err := turn("d", "a"); !errors.Is(err, skip.Err) {
		t.Errorf("a turn from two spools ago: %v", err)
	}
}
