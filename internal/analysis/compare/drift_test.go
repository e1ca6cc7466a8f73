package compare

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/tokentape/tokentape/internal/analysis/answer"
)

// A sampler is an engine that answers at random.
type sampler struct {
	// calls, malformed and cut are the chances of each, in the mean over the requests.
	calls, malformed, cut float64
	// turns is the length of a session. Each turn repeats the luck of the one before
	// with the chance alike, as when a reply is carried on.
	turns int
	alike float64
}

func (s sampler) answers(random *rand.Rand, runs, requests int, digests []digest) []digest {
	digests = digests[:0]
	luck, failed := make([][2]float64, runs), []string{"loop"}
	for request := range requests {
		for run := range runs {
			if request%s.turns == 0 || random.Float64() >= s.alike {
				luck[run] = [2]float64{random.Float64(), random.Float64()}
			}
			d := digest{request: request, repeat: run, finish: "stop"}
			// Some sessions lean to tools, and others away from them.
			if luck[run][0] < s.calls*float64(request/s.turns%3) {
				d.tools, d.finish = 1, "tool_calls"
			}
			if luck[run][1] < s.malformed {
				d.failed = failed
			} else if luck[run][1] > 1-s.cut {
				d.skip, d.finish = answer.Cut, "length"
			}
			digests = append(digests, d)
		}
	}
	return digests
}

func TestAnswersOverManyTrials(t *testing.T) {
	calm, noisy := sampler{0.03, 0.01, 0.01, 1, 0}, sampler{0.4, 0.1, 0.1, 1, 0}
	inSessions := func(s sampler, turns int, alike float64) sampler {
		s.turns, s.alike = turns, alike
		return s
	}
	for _, test := range []struct {
		name           string
		runs, requests int
		base, new      sampler
		// The limit on drift is one that this noise lets pass, and any other verdict fails the gate.
		limit       string
		least, most int
	}{
		{"unchanged, calm", 3, 300, calm, calm, "answer_drift>5%", 0, 50},
		{"unchanged, noisy", 3, 300, noisy, noisy, "answer_drift>10%", 0, 50},
		{"unchanged, noisy, one run", 1, 500, noisy, noisy, "", 0, 50},
		{"unchanged, sessions of 10 alike", 3, 300, inSessions(noisy, 10, 0.9), inSessions(noisy, 10, 0.9), "answer_drift>25%", 0, 50},
		{"unchanged, sessions of 10 as one, one run", 1, 500, inSessions(noisy, 10, 1), inSessions(noisy, 10, 1), "", 0, 50},
		{"unchanged, sessions of 50 alike, one run", 1, 500, inSessions(noisy, 50, 0.98), inSessions(noisy, 50, 0.98), "", 0, 50},
		{"malformed from 0 to 5%", 1, 500, sampler{turns: 1}, sampler{malformed: 0.05, turns: 1}, "", 990, trials},
		{"malformed from 1 to 6%", 1, 500, calm, sampler{0.03, 0.06, 0.01, 1, 0}, "", 950, trials},
	} {
		t.Run(test.name, func(t *testing.T) {
			random, limits := rand.New(rand.NewPCG(15, 1)), failIf(t, "p99_ttft_ms>+10%").Limits
			if test.limit != "" {
				limits = failIf(t, test.limit).Limits
			}
			var base, new []digest
			failures, worse, above := 0, 0, 0
			for range trials {
				base, new = test.base.answers(random, test.runs, test.requests, base), test.new.answers(random, test.runs, test.requests, new)
				c := &Comparison{Base: &Side{Requests: 1}, New: &Side{Requests: 1}, Rows: []Row{{Verdict: NotWorse}}}
				c.Answers = compareAnswers(base, new, func(number int) uint32 { return uint32(number / test.base.turns) }, strconv.Itoa)
				c.judgeAnswers(limits)
				if c.decide(true); c.Verdict != NotWorse {
					failures++
				}
				if c.Verdict == Worse {
					worse++
				}
				if c.Answers.Drifts[0].Low > 0 {
					above++
				}
			}
			t.Logf("the gate failed in %d of %d, %d as worse; the drift's interval was above 0 in %d", failures, trials, worse, above)
			if failures < test.least || failures > test.most || test.base == test.new && above > 50 {
				t.Errorf("want %d to %d failures, and at most 50 intervals above 0 if unchanged", test.least, test.most)
			}
		})
	}
}
