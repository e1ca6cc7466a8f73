package compare

import (
	"fmt"

	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/wer"
)

// speech is what a side's transcripts change about a comparison.
type speech struct {
	// recordedShare is the share of the scored clips whose reference was the recorded
	// transcript. It is absent without a word error rate.
	recordedShare measure.Number
	// normalizer is empty without one, and for another tool's result.
	normalizer string
	// generatedTokens is the mean length of the replies that are not transcripts.
	generatedTokens measure.Number
	// isReference says that the other side was scored against this one's transcripts.
	isReference bool
}

func speechOfSummary(s *measure.Summary) speech {
	return speech{
		recordedShare:   s.Speech.RecordedShare(),
		normalizer:      s.Speech.Normalizer,
		generatedTokens: measure.Ratio(s.Output.Sum-s.Speech.TranscriptTokens, int64(s.Output.Counted()-s.Speech.CountedTranscripts)),
	}
}

// speechOfResult takes a file with audio to hold only transcripts, unless it names
// another backend.
func speechOfResult(r *result, outputTokens measure.Number) speech {
	s := speech{recordedShare: measure.Absent, generatedTokens: outputTokens}
	if r.number(werKey).Known() {
		s.recordedShare = measure.Number(r.numbers["wer_recorded_share"])
		if s.normalizer, _ = r.Normalizer.(string); s.normalizer == "" && r.Version != "" {
			s.normalizer = wer.Basic
		}
	}
	if r.Backend == "openai-audio" || r.Backend == nil && r.number("rtfx") > 0 {
		s.generatedTokens = measure.Absent
	}
	return s
}

// referenceConcern keeps apart word error rates that count different things.
func referenceConcern(base, new *input) *Concern {
	against := func(s *input) string {
		switch s.recordedShare {
		case 0:
			return "true transcripts"
		case 1:
			return "the recorded transcripts"
		}
		return "both true and recorded transcripts"
	}
	if !(base.recordedShare + new.recordedShare).Known() || against(base) == against(new) {
		return nil
	}
	return &Concern{
		Kind: "reference", Remedy: "Replay the same dataset or capture on both sides.",
		Text:   fmt.Sprintf("The word error rates have different references: %s in base and %s in new.", against(base), against(new)),
		effect: func(f figure, _ estimate) effect { return effect{voids: f.key == werKey} },
	}
}

// normalizerConcern keeps apart word error rates that were counted by different rules.
func normalizerConcern(base, new *input) *Concern {
	a, b := base.normalizer, new.normalizer
	if a == "" || b == "" || a == b && a != measure.MixedNormalizers {
		return nil
	}
	return &Concern{
		Kind: "normalizer", Remedy: "Give every run the same --normalizer and --spellings.",
		Text:   fmt.Sprintf("The word error rates were not counted by one normalizer: %q in base and %q in new.", a, b),
		effect: func(f figure, _ estimate) effect { return effect{voids: f.key == werKey} },
	}
}

// transcriptLengthConcern is for a rate of tokens that moved with the length of the
// transcripts, which says nothing of speed. It is nil for any other figure.
func transcriptLengthConcern(f figure, base, new *input) *Concern {
	a, b := float64(base.OutputTokens), float64(new.OutputTokens)
	if f.key != "output_throughput" && f.key != "total_token_throughput" || !differs(a, b, lengthTolerance) || outputConcern(base, new) != nil {
		return nil
	}
	return &Concern{
		Kind: "output_length", Remedy: "Set the limit on rtfx or request_throughput.",
		Text:   fmt.Sprintf("The transcripts differ in length, and %s with them: replies have %.1f tokens on average against %.1f.", f.key, a, b),
		effect: func(other figure, _ estimate) effect { return effect{voids: other == f} },
	}
}

// estimateAgainstRecording is for a base whose transcripts are the reference. Its
// word error rate is 0, without noise.
func estimateAgainstRecording(f figure, new *input) estimate {
	e := estimateValues(f, []float64{0}, new.runValues(f), nil, new.blocks)
	e.change, e.changeVariance = e.alone, e.aloneVariance
	return e
}

// recordedWERLimit stands in for the usual limit. Against recorded transcripts the
// base is at or near 0, and 10% more than that would fail on a few words.
func recordedWERLimit(f figure) Limit {
	return Limit{figure: f, text: ">+0.1", kind: onDifference, amount: usualChange}
}
