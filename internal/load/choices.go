package load

import (
	"bytes"
	"context"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// fewerChoices returns how many choices came where that is fewer than the request asked
// for, as from Ollama and TGI. Otherwise, or if it is not known, it returns 0.
func (r *replyReader) fewerChoices(ctx context.Context, x *capture.Exchange) int {
	request, key := content.RequestOf(x), []byte(`"n"`)
	if x.Outcome != capture.OK || request.Dialect == dialect.Transcription || !bytes.Contains(request.Body, key) && !bytes.Contains(x.Request.Shape, key) {
		return 0
	}
	settings := request.Dialect.Settings(request.ContentType, request.Body)
	if s, err := shape.Parse(x.Request.Shape); err == nil {
		settings = s.Settings
	}
	asked, _ := strconv.Atoi(string(settings["n"]))
	if asked < 2 {
		return 0
	}
	if came := r.countChoices(ctx, x); came < asked {
		return came
	}
	return 0
}

func (r *replyReader) countChoices(ctx context.Context, x *capture.Exchange) int {
	if x.Reply.Streamed && !x.Lost.Times {
		seen := map[int32]bool{}
		for _, e := range x.Reply.Events {
			seen[e.Choice] = true
		}
		return len(seen)
	}
	return r.answer(ctx, x).Choices
}
