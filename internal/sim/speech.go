package sim

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"net/http"
	"time"
)

const speechRate = 24000

// spokenWord is a quarter of a second of a fading tone, as 16-bit samples.
var spokenWord = func() (samples []byte) {
	const count, pitch = speechRate / 4, 440
	for i := range count {
		level := 4000 * float64(count-i) / count * math.Sin(2*math.Pi*pitch*float64(i)/speechRate)
		samples = binary.LittleEndian.AppendUint16(samples, uint16(int16(level)))
	}
	return samples
}()

// streamedWAVHeader is for mono at speechRate, with the sizes of a stream of unknown length.
const streamedWAVHeader = "RIFF\xff\xff\xff\xffWAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00" +
	"\xc0\x5d\x00\x00\x80\xbb\x00\x00\x02\x00\x10\x00data\xff\xff\xff\xff"

// speech sends a tone for each word of the input, when that token would be due. The
// header of a WAV comes at once, as from real engines.
func (e *Engine) speech(w http.ResponseWriter, r *http.Request) {
	body, ok := readJSON(w, r, "input")
	if !ok {
		return
	}
	words := len(appendTokens(nil, body.Get("input")))
	format := cmp.Or(body.Get("response_format").Str, "wav")
	if words == 0 || words > MaxOutputTokens || format != "wav" && format != "pcm" {
		refuse(w, fmt.Sprintf(`want an "input" of 1 to %d words, and a "response_format" of wav or pcm`, MaxOutputTokens))
		return
	}
	fault, ok := e.admit(w, r)
	if !ok {
		return
	}
	defer e.leave()
	g := generation{Engine: e, first: time.Now().Add(e.TTFT + time.Duration(words)*e.Prefill)}
	if e.stepper != nil {
		g.stepped = e.stepper.submit(words, words, 1, nil)
		defer e.stepper.leave(g.stepped)
	}

	events := body.Get("stream_format").Str == "sse"
	send := func(piece []byte) { _, _ = w.Write(piece) } // the next Flush fails too
	if w.Header().Set("Content-Type", "audio/"+format); events {
		w.Header().Set("Content-Type", "text/event-stream")
		send = func(piece []byte) {
			fmt.Fprintf(w, "data: {\"type\":\"speech.audio.delta\",\"audio\":%q}\n\n", base64.StdEncoding.EncodeToString(piece))
		}
	} else if fault == Fail {
		fault = Cut // bare audio has no place for an error
	}
	if format == "wav" {
		send([]byte(streamedWAVHeader))
	}
	for sent := 0; sent < words; {
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		ready, ok := g.await(r.Context(), sent)
		if !ok || ready > words/2 && fault.strikeStream(w, r) {
			return
		}
		for ; sent < ready; sent++ {
			send(spokenWord)
		}
	}
	if events {
		fmt.Fprintf(w, "data: {\"type\":\"speech.audio.done\",\"usage\":{\"input_tokens\":%d,\"output_tokens\":%[1]d}}\n\n", words)
	}
}
