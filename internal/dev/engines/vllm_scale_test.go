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
	share := func(scale int) float64 {
		before := e.vllmMetrics(t)
		replayed := e.replay(t, production, "--scale", fmt.Sprint(scale), "--cache", "reset")
		engine := e.vllmMetrics(t).minus(before)
		if engine != replayed.totals() || engine.requests != scale*sessions*turns {
			t.Errorf("at --scale %d the summary has %+v, and /metrics %+v", scale, replayed.totals(), engine)
		}
		return float64(engine.cached) / float64(engine.input)
	}
	once, fourfold := share(1), share(4)
	t.Logf("cached share %.3f at --scale 1, and %.3f at --scale 4", once, fourfold)
	if once < 0.5 || once > 0.8 || math.Abs(fourfold-once) > 0.03 {
		t.Error("want from 0.5 to 0.8, and within 0.03 of each other")
	}
}
