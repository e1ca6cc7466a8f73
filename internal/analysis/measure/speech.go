package measure

import (
	"cmp"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/wer"
)

// MixedNormalizers is the Normalizer of clips that were not all scored by one.
const MixedNormalizers = "mixed"

// Speech sums what is known of the requests that carried audio.
type Speech struct {
	// Requests counts them whatever their outcome, and Completed the ok ones.
	Requests, Completed int
	// Timed counts the clips of known length, which is Audio in all.
	Timed int
	Audio time.Duration
	// Scored counts the transcripts that had a reference. For Recorded of them it was
	// the recorded transcript.
	Scored, Recorded int
	Edits, Words     int64
	// These add up to Edits if KindsKnown.
	Substitutions, Deletions, Insertions int64
	// Normalizer names the rules by which they were scored.
	Normalizer string
	// TranscriptTokens sums the lengths of the CountedTranscripts that have one.
	TranscriptTokens   int64
	CountedTranscripts int
}

// RecordedShare is the share of the references that were recorded transcripts.
func (s Speech) RecordedShare() Number { return Ratio(s.Recorded, s.Scored) }

// Seconds is the length of the audio.
func (s Speech) Seconds() Number {
	if s.Timed == 0 {
		return Absent
	}
	return Number(s.Audio.Seconds())
}

// WER is the word error rate, as a fraction.
func (s Speech) WER() Number { return Ratio(s.Edits, s.Words) }

// SpeechOf is the Speech of one exchange.
func SpeechOf(x *capture.Exchange) (s Speech) {
	if x.Speech != nil {
		s.add(x)
	}
	return s
}

// KindsKnown reports whether every edit is known as a substitution, a deletion or
// an insertion. Older captures have only their sum.
func (s Speech) KindsKnown() bool { return s.Substitutions+s.Deletions+s.Insertions == s.Edits }

func (s *Speech) add(x *capture.Exchange) {
	s.Requests++
	if x.Outcome != capture.OK {
		return
	}
	s.Completed++
	if x.Speech.Duration > 0 {
		s.Timed++
		s.Audio += x.Speech.Duration
	}
	if x.Speech.Words > 0 {
		s.Scored++
		s.Edits += int64(x.Speech.Edits)
		s.Words += int64(x.Speech.Words)
		s.addScoring(x.Speech)
		if x.Origin != nil && x.Origin.RecordedReference {
			s.Recorded++
		}
	}
	if x.Dialect == dialect.Transcription.Name() && x.Usage.Output.Source != "" {
		s.CountedTranscripts++
		s.TranscriptTokens += int64(x.Usage.Output.Tokens)
	}
}

func (s *Speech) addScoring(clip *capture.Speech) {
	s.Substitutions += int64(clip.Substitutions)
	s.Deletions += int64(clip.Deletions)
	s.Insertions += int64(clip.Insertions)
	name := cmp.Or(clip.Normalizer, wer.Basic)
	if s.Normalizer = cmp.Or(s.Normalizer, name); s.Normalizer != name {
		s.Normalizer = MixedNormalizers
	}
}

func (w *warnings) addSpeech(s Speech) {
	w.add(s.Timed < s.Completed,
		"The length of %s is unknown. Audio seconds and RTFx leave such clips out.", outOf(s.Completed-s.Timed, s.Completed, "clip"))
	w.add(s.Scored > 0 && s.Scored < s.Requests,
		"The word error rate covers %s. The rest had no reference or no transcript.", outOf(s.Scored, s.Requests, "clip"))
	w.add(s.Normalizer == MixedNormalizers,
		"The word error rate pools clips that different normalizers scored. Report on one run at a time.")
	w.add(s.Recorded > 0,
		"The word error rate of %s is against the recorded transcript. It counts every change, also one for the better.", outOf(s.Recorded, s.Scored, "clip"))
}
