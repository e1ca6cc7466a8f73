package render

import (
	"fmt"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// speechOutput prints the totals of the replies that were audio.
func (p *page) speechOutput(s *measure.Summary) {
	if s.SpeechOutput.Requests == 0 {
		return
	}
	p.banner("Speech Output", '-')
	p.number("Generated audio (s)", s.SpeechOutput.Seconds())
	p.number("RTFx (generated audio s per s)", s.OutputRTFx())
	p.number("Continuous replies (%)", 100*s.SpeechOutput.ContinuousShare())
}

// speechOutputKeys has audio_seconds and rtfx at the top too, unless they are taken
// by audio that was sent.
func speechOutputKeys(s *measure.Summary) (object Object) {
	out := s.SpeechOutput
	if out.Requests == 0 {
		return nil
	}
	if s.Speech.Requests == 0 {
		object = Object{{"audio_seconds", out.Seconds()}, {"rtfx", s.OutputRTFx()}}
	}
	return append(object, Field{"speech_output", Object{
		{"requests", out.Requests},
		{"audio_seconds", out.Seconds()},
		{"rtfx", s.OutputRTFx()},
		{"continuous_share", out.ContinuousShare()},
		{"unknown_length", out.Untimed},
		{"assumed_format", out.Assumed},
	}})
}

// speechOutputWords describes the audio of one reply, or is empty.
func speechOutputWords(x *capture.Exchange) string {
	if x.Speech == nil || x.Speech.FirstSound == 0 {
		return ""
	}
	var length, underrun, assumed string
	if x.Speech.Output > 0 {
		length = fmt.Sprintf("%.2f s", x.Speech.Output.Seconds())
	}
	if d, ok := measure.Underrun(x); ok {
		underrun = fmt.Sprintf("longest underrun %.1f ms", measure.Milliseconds(d))
	}
	if rate := x.Speech.AssumedRate; rate > 0 {
		assumed = fmt.Sprintf("assumed to be 16-bit at %d Hz", rate)
	}
	return joinPresent(", ", length, fmt.Sprintf("first sound at %.1f ms", measure.Milliseconds(x.Speech.FirstSound)), underrun, assumed)
}
