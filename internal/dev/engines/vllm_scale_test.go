package engines

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// Four times the users hit the cache as often as the recorded ones did. Copies that
// were the same would hit it more, and copies that shared nothing less.
func (e target) vllmScale(t *testing.T) {
	const sessions, turns = 6, 3
	production := e.record(t, func(url string) {
		system := strings.Repeat("You are a patient surveyor. ", 25)
		for s := range sessions {
			messages := []object{{"role": "system", "content": system}}
			for turn := range turns {
				question := strings.Repeat(fmt.Sprintf("Measure side %d of field %c. ", turn, 'A'+s), 20)
				messages = append(messages, object{"role": "user", "content": question})
				// Only the token " the" can come, so a reply reads back as it was written.
				c := post(t, url+"/v1/chat/completions", object{"messages": messages, "max_tokens": 4, "logit_bias": object{"279": 100}})
				messages = append(messages, object{"role": "assistant", "content": gjson.GetBytes(c.reply, "choices.0.message.content").Str})
			}
		}
	})
	if found := e.json(t, "import", production.dir).Get("sessions").Int(); found != sessions {
		t.Fatalf("production has %d sessions, want %d", found, sessions)
	}
	share := func(times int, flags ...string) float64 {
		before := e.vllmMetrics(t)
		got := e.replay(t, production, append(flags, "--cache", "reset")...).totals()
		if engine := e.vllmMetrics(t).minus(before); engine.cached != got.cached || got.requests != times*sessions*turns {
			t.Errorf("with %s the summary has %+v, and /metrics %+v", flags, got, engine)
		}
		return float64(got.cached) / float64(got.input)
	}
	once, fourfold := share(1, "--scale", "1"), share(4, "--scale", "4")
	repeated := share(4, "--sessions", "--num-prompts", fmt.Sprint(4*sessions*turns), "--speed", "4")
	t.Logf("cached share %.3f at --scale 1, %.3f at --scale 4, and %.3f with identical repeats", once, fourfold, repeated)
	if once < 0.5 || math.Abs(fourfold-once) > 0.03 {
		t.Error("want the first two above 0.5, and within 0.03 of each other")
	}
	if repeated-once < 0.1 {
		t.Error("identical repeats hit hardly more, so this load cannot show that copies differ")
	}
}
