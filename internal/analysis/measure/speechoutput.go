package measure

import (
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// The time to the first sound, and a reply's longest underrun.
const (
	FigureTTFS     Figure = "ttfs"
	FigureUnderrun Figure = "underrun"
)

// SoundFigures are in a summary only if some request asked for speech.
var SoundFigures = []Figure{FigureTTFS, FigureUnderrun}

// audibleUnderrun is the most that a reply may have and count as continuous.
const audibleUnderrun = 100 * time.Millisecond

// AsksForSpeech reports whether the reply was to be audio.
func AsksForSpeech(x *capture.Exchange) bool { return x.Dialect == dialect.Speech.Name() }

// TTFS is the time to the first audio that could be played, of an ok or cancelled reply.
func TTFS(x *capture.Exchange) (time.Duration, bool) {
	if Failed(x) || x.Speech == nil {
		return 0, false
	}
	return x.Speech.FirstSound, x.Speech.FirstSound > 0
}

// Underrun is the furthest that the audio fell behind a player that began at the
// first sound, in an ok reply that no client held back.
func Underrun(x *capture.Exchange) (time.Duration, bool) {
	if x.Outcome != capture.OK || x.HeldBack || x.Speech == nil {
		return 0, false
	}
	return x.Speech.Underrun, x.Speech.Output > 0
}

// GeneratedAudio is the length of the audio in an ok reply.
func GeneratedAudio(x *capture.Exchange) (time.Duration, bool) {
	if x.Outcome != capture.OK || x.Speech == nil {
		return 0, false
	}
	return x.Speech.Output, x.Speech.Output > 0
}

// SpeechOutput sums what is known of the requests that asked for speech.
type SpeechOutput struct {
	// Requests counts them whatever their outcome, and Completed the ok ones.
	Requests, Completed int
	// Timed counts the replies of known length, which is Audio in all. Untimed
	// counts those that had audio of unknown length.
	Timed, Untimed int
	Audio          time.Duration
	// Assumed counts the timed replies that were bare samples, taken at these rates.
	Assumed                 int
	LowestRate, HighestRate int

	// continuous counts the replies with no audible underrun, of so many judged.
	continuous, judged int
}

// Seconds is the length of the audio.
func (s SpeechOutput) Seconds() Number {
	if s.Timed == 0 {
		return Absent
	}
	return Number(s.Audio.Seconds())
}

// ContinuousShare is the share of the replies whose underrun was at most 100 ms.
func (s SpeechOutput) ContinuousShare() Number { return Ratio(s.continuous, s.judged) }

// OutputRTFx is seconds of speech made per second.
func (s *Summary) OutputRTFx() Number { return s.SpeechOutput.Seconds() / s.Seconds() }

// MostlySpeaks reports whether most of the requests asked for speech.
func (s *Summary) MostlySpeaks() bool { return 2*s.SpeechOutput.Requests > s.Exchanges() }

func (t *Tally) addSpeechOutput(x *capture.Exchange) {
	s := &t.summary.SpeechOutput
	for _, figure := range SoundFigures {
		if s.Requests == 0 {
			t.summary.Latency[figure] = &Distribution{Exact: t.exact}
		}
		if value, ok := figure.Of(x); ok {
			t.summary.Latency[figure].Add(value)
		}
	}
	if s.Requests++; x.Outcome != capture.OK {
		return
	}
	if s.Completed++; x.Speech == nil || x.Speech.Output == 0 {
		if !noOutput(x) {
			s.Untimed++
		}
		return
	}
	s.Timed++
	s.Audio += x.Speech.Output
	if rate := x.Speech.AssumedRate; rate > 0 {
		if s.Assumed++; s.Assumed == 1 {
			s.LowestRate = rate
		}
		s.LowestRate, s.HighestRate = min(s.LowestRate, rate), max(s.HighestRate, rate)
	}
	if underrun, ok := Underrun(x); ok {
		if s.judged++; underrun <= audibleUnderrun {
			s.continuous++
		}
	}
}

func (w *warnings) addSpeechOutput(s SpeechOutput) {
	w.add(s.Untimed > 0,
		"The audio of %s is damaged, or not WAV, PCM, MP3, AAC, Ogg or FLAC. Audio seconds, RTFx and underrun leave it out, and a limit on underrun is met untested.",
		outOf(s.Untimed, s.Completed, "spoken reply"))
	rates := strconv.Itoa(s.LowestRate)
	if s.HighestRate != s.LowestRate {
		rates += " to " + strconv.Itoa(s.HighestRate)
	}
	w.add(s.Assumed > 0,
		"The audio of %s is PCM with no header, assumed to be 16-bit at %s Hz. Audio seconds, RTFx and underrun rest on that; ask for wav to be sure.",
		outOf(s.Assumed, s.Completed, "spoken reply"), rates)
}
