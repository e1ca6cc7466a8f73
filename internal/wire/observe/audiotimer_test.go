package observe

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// wavHeader is for 8 kHz, 16-bit mono: 16 bytes a millisecond.
const wavHeader = "RIFF\xff\xff\xff\xffWAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data\xff\xff\xff\xff"

func speechScript(contentType, fields string, reads []read) script {
	return script{
		request: Request{Target: "/v1/audio/speech"}, body: `{"model":"m","input":"secret words","voice":"secret"` + fields + `}`,
		header: "Content-Type: " + contentType + "\r\n", reads: reads,
	}
}

func TestSpeechOutput(t *testing.T) {
	// At 8 kHz each piece plays for 300 ms. The third is 200 ms late, and the fourth 250.
	piece := strings.Repeat("secret", 800)
	samples := []read{{100 * ms, piece}, {150 * ms, piece}, {900 * ms, piece}, {1250 * ms, piece}}
	wav := append([]read{{2 * ms, wavHeader[:20]}, {5 * ms, wavHeader[20:]}}, samples...)
	events := func(reads []read, last string) (events []read) {
		for _, r := range reads {
			events = append(events, read{r.at, fmt.Sprintf("data: {\"type\":\"speech.audio.delta\",\"audio\":%q}\n\n", base64.StdEncoding.EncodeToString([]byte(r.data)))})
		}
		return append(events, read{2 * time.Second, last})
	}
	const end, pcm, stream = "data: {\"type\":\"speech.audio.done\"}\n\n", `,"response_format":"pcm"`, "text/event-stream"
	at8k := capture.Speech{Output: 1200 * ms, FirstSound: 100 * ms, Underrun: 250 * ms}
	at24k := capture.Speech{Output: 400 * ms, FirstSound: 100 * ms, Underrun: 850 * ms}
	// A frame of 24 bytes plays for 24 ms.
	mp3 := strings.Repeat("\xff\xf3\x14\xc4"+strings.Repeat("\x01", 20), 10)
	for name, c := range map[string]struct {
		contentType, fields string
		reads               []read
		ending              Ending
		want                capture.Speech
		assumed             int
		outcome             capture.Outcome
		empty               bool
	}{
		"wav":                   {contentType: "audio/wav", reads: wav, want: at8k},
		"wav in place of pcm":   {contentType: "audio/pcm", fields: pcm, reads: wav, want: at8k},
		"mp3 in place of pcm":   {contentType: "audio/mpeg", fields: pcm, reads: []read{{100 * ms, mp3}, {400 * ms, mp3}}, want: capture.Speech{Output: 480 * ms, FirstSound: 100 * ms, Underrun: 60 * ms}},
		"events":                {contentType: stream, reads: events(wav, end), want: at8k},
		"mislabelled events":    {contentType: "audio/wav", reads: events(wav, end), want: at8k},
		"pcm":                   {contentType: "audio/pcm", reads: samples, want: at24k, assumed: 24000},
		"pcm in events":         {contentType: stream, fields: pcm, reads: events(samples, end), want: at24k, assumed: 24000},
		"pcm at the asked rate": {contentType: "audio/pcm", fields: `,"sample_rate":8000`, reads: samples, want: at8k, assumed: 8000},
		"pcm at a stated rate":  {contentType: "audio/L16; rate=8000", fields: `,"sample_rate":16000`, reads: samples, want: at8k},
		"unknown format":        {contentType: "application/octet-stream", reads: samples},
		"only a header":         {contentType: "audio/wav", reads: wav[:2], empty: true},
		"no body":               {contentType: "audio/wav", empty: true},
		"a damaged event":       {contentType: stream, reads: events(wav, "data: {\"type\":\"speech.audio.delta\",\"audio\":\"%%\"}\n\n"+end), want: capture.Speech{FirstSound: 100 * ms}},
		"events with no end":    {contentType: stream, reads: events(wav, "\n"), want: at8k, outcome: capture.Truncated},
		"the client left":       {contentType: "audio/wav", reads: wav, ending: ClientLeft, want: at8k, outcome: capture.Cancelled},
		"broken off":            {contentType: "audio/wav", reads: wav, ending: Broken, want: at8k, outcome: capture.Truncated},
		"an error":              {contentType: "application/json", fields: pcm, reads: paced(`{"error":{"message":"no voice"}}`), outcome: capture.StreamError},
	} {
		for _, key := range [][]byte{nil, []byte("a key for shapes")} {
			s := speechScript(c.contentType, c.fields, c.reads)
			s.ending, s.options.ShapeKey = cmp.Or(c.ending, Complete), key
			x := s.run(t)
			got, want := *cmp.Or(x.Speech, new(capture.Speech)), c.want
			want.AssumedRate = c.assumed
			if got != want || x.Outcome != cmp.Or(c.outcome, capture.OK) || x.Reply.Empty != c.empty {
				t.Errorf("%s, key %q: %s, empty %v, %+v", name, key, x.Outcome, x.Reply.Empty, got)
			}
			if header := x.Reply.Header; len(header) > 1 || key != nil && header != nil {
				t.Errorf("%s, key %q: the stored header is %v", name, key, header)
			}
			if all := fmt.Sprintf("%+v %s %s", *x, x.Request.Shape, x.Request.Body); key != nil && (strings.Contains(all, "secret") || x.Reply.Body != nil || x.Request.Shape == nil) {
				t.Errorf("%s: the shape is %s", name, all)
			}
		}
	}
}

func TestUnderrunOfSamplesIsThatOfEveryArrival(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var reads []read
		var now, played, want time.Duration
		perMillisecond := 2 * (8 + rng.IntN(40))
		for i := range 1 + rng.IntN(40) {
			length := 1 + rng.IntN(50)
			now += time.Duration(2+rng.IntN(50)) * ms
			reads = append(reads, read{now, strings.Repeat("x", length*perMillisecond)})
			if i > 0 {
				want = max(want, now-reads[0].at-played)
			}
			played += time.Duration(length) * ms
		}
		got := speechScript(fmt.Sprintf("audio/L16;rate=%d", 500*perMillisecond), "", reads).run(t).Speech
		if (got.Underrun-want).Abs() > time.Microsecond || (got.Output-played).Abs() > time.Microsecond {
			t.Fatalf("got %+v; want %v of audio and an underrun of %v", got, played, want)
		}
	}
}
