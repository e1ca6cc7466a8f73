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

// A listener times the audio of a speech reply as it is decoded, so that its figures
// need none of the bytes afterwards.
type listener struct {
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

func (l *listener) hear(at time.Duration, piece []byte) {
	before := l.meter.Playable()
	if l.meter.Write(piece); l.meter.Playable() > before {
		l.first = cmp.Or(l.first, moment{at, true})
		l.underrun = max(l.underrun, at-l.first.at-before)
	}
	if !l.meter.HasSignature() {
		for n := len(l.arrivals); n > 1; n-- {
			a, b := l.arrivals[n-2], l.arrivals[n-1]
			if float64(b.at-a.at)*float64(l.size-a.before) > float64(at-a.at)*float64(b.before-a.before) {
				break
			}
			l.arrivals = l.arrivals[:n-1]
		}
		l.arrivals = append(l.arrivals, arrival{at, l.size})
	}
	l.size += int64(len(piece))
}

func (l *listener) held() int {
	if l == nil {
		return 0
	}
	const arrivalSize = 16
	return l.meter.Held() + cap(l.arrivals)*arrivalSize
}

// asSamples gives the figures of bare samples.
func (l *listener) asSamples(start time.Duration, bytesPerSecond int64) *capture.Speech {
	lengthOf := func(size int64) time.Duration {
		return time.Duration(float64(size) * float64(time.Second) / float64(bytesPerSecond))
	}
	first := l.arrivals[0].at
	speech := &capture.Speech{Output: lengthOf(l.size), FirstSound: since(start, first)}
	for _, a := range l.arrivals {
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
	x, l := t.x, t.decoding.listener
	if t.dialect != dialect.Speech {
		return
	}
	whole := followed && reply.Unread == 0
	if l == nil {
		x.Reply.Empty = whole && x.Outcome == capture.OK && (reply.Streamed || x.Reply.Size == 0)
		return
	}
	var body []byte
	if open, ok := req.(openRequest); ok {
		body = open.Body
	}
	start, format := x.Start.Sub(t.base), sampleFormatOf(header, reply, body)
	// A server may send MP3 whatever was asked. Samples do not pass for that for long.
	framed := l.meter.HasSignature() || l.meter.Known() && l.meter.Playable() > 100*time.Millisecond
	switch {
	case format.rate > 0 && !framed:
		x.Speech = l.asSamples(start, int64(format.rate)*int64(format.frameSize))
		if format.assumed {
			x.Speech.AssumedRate = format.rate
		}
	case l.first.seen && (l.meter.Known() || l.meter.HasSignature()):
		x.Speech = &capture.Speech{Output: l.meter.Length(), FirstSound: since(start, l.first.at), Underrun: l.underrun}
		whole = whole && l.meter.Known()
	default:
		x.Reply.Empty = whole && x.Outcome == capture.OK && l.meter.Known()
		return
	}
	if !whole {
		x.Speech.Output, x.Speech.Underrun = 0, 0
	}
}
