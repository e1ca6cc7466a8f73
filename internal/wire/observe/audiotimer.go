package observe

import (
	"cmp"
	"mime"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// usualSampleRate is that of OpenAI's PCM.
const usualSampleRate = 24000

// An audioTimer times the audio of a speech reply as it is decoded, so that its figures
// need none of the bytes afterwards.
type audioTimer struct {
	meter audio.Meter
	// first and underrun go by the meter.
	first    moment
	underrun time.Duration

	// Whether the bytes are bare samples, and at which rate, is only settled at the
	// end. So arrivals keeps those that are the furthest behind at some rate: the
	// upper convex hull of them all.
	size     int64
	arrivals []arrival
}

// An arrival is the time of a piece, and how many bytes came before it.
type arrival struct {
	at     time.Duration
	before int64
}

func (timer *audioTimer) add(at time.Duration, piece []byte) {
	before := timer.meter.Playable()
	if timer.meter.Write(piece); timer.meter.Playable() > before {
		timer.first = cmp.Or(timer.first, moment{at, true})
		timer.underrun = max(timer.underrun, at-timer.first.at-before)
	}
	if !timer.meter.HasSignature() {
		for n := len(timer.arrivals); n > 1; n-- {
			a, b := timer.arrivals[n-2], timer.arrivals[n-1]
			if float64(b.at-a.at)*float64(timer.size-a.before) > float64(at-a.at)*float64(b.before-a.before) {
				break
			}
			timer.arrivals = timer.arrivals[:n-1]
		}
		timer.arrivals = append(timer.arrivals, arrival{at, timer.size})
	}
	timer.size += int64(len(piece))
}

func (timer *audioTimer) held() int {
	if timer == nil {
		return 0
	}
	const arrivalSize = 16
	return timer.meter.Held() + cap(timer.arrivals)*arrivalSize
}

// asSamples gives the figures of bare samples.
func (timer *audioTimer) asSamples(start time.Duration, bytesPerSecond int64) *capture.Speech {
	lengthOf := func(size int64) time.Duration {
		return time.Duration(float64(size) * float64(time.Second) / float64(bytesPerSecond))
	}
	first := timer.arrivals[0].at
	speech := &capture.Speech{Output: lengthOf(timer.size), FirstSound: since(start, first)}
	for _, a := range timer.arrivals {
		speech.Underrun = max(speech.Underrun, a.at-first-lengthOf(a.before))
	}
	return speech
}

// A sampleFormat is that of audio with no header. The zero value says that it is not such audio.
type sampleFormat struct {
	rate, frameSize int
	assumed         bool
}

// sampleFormatOf prefers what the reply says to what the request asked for.
func sampleFormatOf(header []capture.Header, reply dialect.Reply, request []byte) sampleFormat {
	number := func(text string) int {
		n, _ := strconv.ParseUint(text, 10, 31)
		return int(n)
	}
	media, parameters, _ := mime.ParseMediaType(capture.HeaderValue(header, "Content-Type"))
	stated := cmp.Or(number(parameters["rate"]), number(capture.HeaderValue(header, "X-Sample-Rate")), reply.SampleRate)
	pcm, asked := dialect.AskedSound(request)
	if !pcm && media != "audio/l16" && media != "audio/pcm" && media != "audio/x-pcm" {
		return sampleFormat{}
	}
	return sampleFormat{
		rate: cmp.Or(stated, asked, usualSampleRate), frameSize: 2 * min(max(1, number(parameters["channels"])), 255),
		// No other type says how wide a sample is.
		assumed: stated == 0 || media != "audio/l16",
	}
}

// setSpeechOutput needs the exchange's times and outcome, and comes after its shape is taken.
// header is the reply's from before that.
func (t *Tap) setSpeechOutput(header []capture.Header, req request, reply dialect.Reply, followed bool) {
	x, timer := t.x, t.decoding.audioTimer
	if t.dialect != dialect.Speech {
		return
	}
	whole := followed && reply.Unread == 0
	if timer == nil {
		x.Reply.Empty = whole && x.Outcome == capture.OK && (reply.Streamed || x.Reply.Size == 0)
		return
	}
	var body []byte
	if open, ok := req.(openRequest); ok {
		body = open.Body
	}
	start, format := x.Start.Sub(t.base), sampleFormatOf(header, reply, body)
	// A server may send MP3 whatever was asked. Samples do not pass for that for long.
	framed := timer.meter.HasSignature() || timer.meter.Known() && timer.meter.Playable() > 100*time.Millisecond
	switch {
	case format.rate > 0 && !framed:
		x.Speech = timer.asSamples(start, int64(format.rate)*int64(format.frameSize))
		if format.assumed {
			x.Speech.AssumedRate = format.rate
		}
	case timer.first.seen && (timer.meter.Known() || timer.meter.HasSignature()):
		x.Speech = &capture.Speech{Output: timer.meter.Length(), FirstSound: since(start, timer.first.at), Underrun: timer.underrun}
		whole = whole && timer.meter.Known()
	default:
		x.Reply.Empty = whole && x.Outcome == capture.OK && timer.meter.Known()
		return
	}
	if !whole {
		x.Speech.Output, x.Speech.Underrun = 0, 0
	}
}
