package dialect

import (
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// maxEngineTime is more than any engine could mean.
const maxEngineTime = 7 * 24 * time.Hour

// setTime takes one of the engine's own times. A reported 0 becomes a microsecond,
// since a zero in capture.EngineTimes means that none was reported.
func (d *Decoder) setTime(into *time.Duration, v gjson.Result, unit time.Duration) {
	if nanos := v.Num * float64(unit); v.Type == gjson.Number && nanos >= 0 && nanos < float64(maxEngineTime) {
		d.repeat.effects++
		*into = max(time.Duration(nanos).Round(time.Microsecond), time.Microsecond)
	}
}

// readHeadTimes reads the milliseconds that TGI and Text Embeddings Inference put in
// the head of a whole reply. Other servers send some of these names with seconds in
// them, so all three must be there.
func (d *Decoder) readHeadTimes(header []capture.Header) {
	queue, inference := capture.HeaderValue(header, "X-Queue-Time"), capture.HeaderValue(header, "X-Inference-Time")
	if d.dialect == nil || queue == "" || inference == "" || capture.HeaderValue(header, "X-Total-Time") == "" {
		return
	}
	d.setTime(&d.reply.Times.Queue, gjson.Parse(queue), time.Millisecond)
	// Where there is output, the inference time is prefill and decoding in one.
	if !d.dialect.Generates() {
		d.setTime(&d.reply.Times.Prefill, gjson.Parse(inference), time.Millisecond)
	}
}
