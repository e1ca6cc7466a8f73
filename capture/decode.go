package capture

import (
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A decoder reads records. It shares the strings that recur among them.
type decoder struct {
	segment.Scanner
	strings map[string]string
}

// A reference is a stored body whose ranges are still encoded.
type reference struct {
	present  bool
	checksum uint32
	ranges   []byte
}

type references struct {
	request, shape, reply reference
	replyStream           segment.Stream
}

func (d *decoder) string() string {
	const mostStrings, longest = 4096, 256
	b := d.Bytes()
	if len(b) == 0 || len(b) > longest {
		return string(b)
	}
	s, ok := d.strings[string(b)]
	if !ok {
		if d.strings == nil || len(d.strings) == mostStrings {
			d.strings = map[string]string{}
		}
		s = string(b)
		d.strings[s] = s
	}
	return s
}

func (d *decoder) int() int              { return int(d.Int()) }
func (d *decoder) nanos() time.Duration  { return time.Duration(d.Int()) }
func (d *decoder) micros() time.Duration { return time.Duration(d.Int()) * time.Microsecond }

// exchange mirrors encoder.exchange. The references point into record.
func (d *decoder) exchange(record []byte, start int64) (*Exchange, references, error) {
	d.Scanner = segment.NewScanner(record)
	flags := d.Uint()
	has := func(flag uint64) bool { return flags&flag != 0 }
	x := &Exchange{
		Start:       fromUnixNano(start),
		KernelTimes: has(flagKernelTimes),
		HeldBack:    has(flagHeldBack),
		Lost:        Lost{has(flagLostRequestBody), has(flagLostReplyBody), has(flagLostTimes)},
	}
	request, reply, usage := &x.Request, &x.Reply, &x.Usage
	reply.Streamed = has(flagStreamed)
	x.Dialect, x.Model, request.Method, request.Target = d.string(), d.string(), d.string(), d.string()
	x.Outcome, x.ErrorType, x.ErrorMessage, reply.FinishReason = Outcome(d.string()), d.string(), d.string(), d.string()
	usage.Input.Source, usage.Output.Source, usage.Cached.Source = CountSource(d.string()), CountSource(d.string()), CountSource(d.string())
	request.Header, reply.Header = d.header(), d.header()
	reply.Status = d.int()
	x.Lag = Lag{d.nanos(), d.nanos(), d.nanos(), d.nanos()}
	usage.Input.Tokens, usage.Output.Tokens, usage.Cached.Tokens = d.int(), d.int(), d.int()
	request.Size, reply.Size = d.Int(), d.Int()
	reply.Head, reply.FirstFrame, reply.Finish, reply.End = d.micros(), d.micros(), d.micros(), d.micros()
	x.Number = d.Uint()
	if has(flagDue) {
		x.Due = fromUnixNano(start - d.Int())
	}
	if has(flagOrigin) {
		x.Origin = &Origin{ID: string(d.Bytes()), Loop: d.int(), Pinned: Count{Source: CountSource(d.string()), Tokens: d.int()}}
	}
	if has(flagSpeech) {
		x.Speech = &Speech{d.nanos(), d.int(), d.int()}
	}
	refs := references{d.reference(has(flagRequestBody)), d.reference(has(flagShape)), d.reference(has(flagReplyBody)), segment.Replies}
	if has(flagReplyAmongRequests) {
		refs.replyStream = segment.Requests
	}
	reply.Chunks = d.chunks()
	reply.Events = d.events(reply.Chunks)
	return x, refs, d.Err()
}

func (d *decoder) header() []Header {
	n := d.Count()
	if n == 0 {
		return nil
	}
	lines := make([]Header, n)
	for i := range lines {
		lines[i] = Header{d.string(), d.string()}
	}
	return lines
}

func (d *decoder) reference(present bool) reference {
	if !present {
		return reference{}
	}
	return reference{true, uint32(d.Uint()), d.Bytes()}
}

func (d *decoder) chunks() []Chunk {
	n := d.Count()
	if n == 0 {
		return nil
	}
	chunks := make([]Chunk, n)
	var at time.Duration
	for i := range chunks {
		at += d.micros()
		chunks[i].At = at
	}
	for i := range chunks {
		chunks[i].Size = int(d.Uint())
	}
	return chunks
}

func (d *decoder) events(chunks []Chunk) []Event {
	n := d.Count()
	if n == 0 {
		return nil
	}
	events := make([]Event, n)
	var chunk uint64
	for i := range events {
		tag, event := d.Uint(), &events[i]
		chunk += tag >> eventBits
		event.Reasoning, event.Coalesced = tag&eventReasoning != 0, tag&eventCoalesced != 0
		if tag&eventChoice != 0 {
			event.Choice = int32(d.Int())
		}
		switch {
		case tag&eventOwnTime != 0:
			event.At = d.micros()
		case chunk < uint64(len(chunks)):
			event.At = chunks[chunk].At
		default:
			d.Fail()
		}
	}
	return events
}
