package engines

import (
	"math"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// With one slot the engine serves one request at a time, so the last cannot begin
// before the work on all the others is done.
func TestWhyFindsTheQueueOfLlama(t *testing.T) {
	e := newTarget(t, testenv.Llama(t, "-np", "1"))
	sent := e.send(t, "bench", "--backend", "openai-chat", "--model", "tiny", "--skip-tokenizer-init", "--ignore-eos",
		"--num-prompts", "4", "--random-input-len", "100", "--random-output-len", "100")
	slowest := e.json(t, "report", sent.dir, "--slowest", "4").Get("slowest").Array()
	if len(slowest) != 4 {
		t.Fatalf("%d requests are listed", len(slowest))
	}
	var allWork, lastEnd float64
	firstStart := math.Inf(1)
	for _, r := range slowest {
		start := float64(r.Get("start").Time().UnixMicro()) / 1000
		queue, work := r.Get("why.queue_ms").Num, r.Get("why.prefill_ms").Num+r.Get("why.decode_ms").Num
		if work == 0 || queue+work > 1.01*r.Get("e2el_ms").Num+5 {
			t.Errorf("the parts do not fit in %s", r.Raw)
		}
		allWork, firstStart, lastEnd = allWork+work, min(firstStart, start), max(lastEnd, start+queue+work)
	}
	if lastEnd-firstStart < 0.99*allWork {
		t.Errorf("the queues leave %.1f ms for %.1f ms of work in one slot", lastEnd-firstStart, allWork)
	}
}
