package capture

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A record is an exchange as the Records stream holds it: everything but the bodies,
// and where those lie. Package segment defines the streams, and uint, int and string.
//
// A block holds records in order of start. Each is a uint, the nanoseconds since the
// start before it (the first has its block's), and a string of the fields below. One
// marked * is there only if its flag is set. A later release may add flags, and fields
// at the end; readers ignore those that they do not know.
//
//	flags            uint, with the bits of the constants below, from bit 0
//	texts            strings: dialect, model, method, target, outcome, error type, error
//	                 message, finish reason; the sources of input, output and cached tokens
//	headers          the request's, then the reply's: a uint count, then name and value strings
//	figures          ints: status; lag for upload, slot, turn and connect (ns); input, output
//	                 and cached tokens; request and reply size; head, first frame, finish
//	                 and end (µs)
//	number           uint
//	due *            int: start less due (ns)
//	origin *         ID string, loop int, pinned source string, pinned tokens int
//	speech *         ints: duration (ns), edits, words
//	request body *   a CRC-32C uint, and a string of uint pairs: offset and size in stream q
//	shape *          the same
//	reply body *     the same, in stream p unless flagReplyAmongRequests is set
//	chunks           a uint count; ints: each time less the one before (µs); uints: each size
//	events           a uint count; for each a uint tag (see eventBits), then as ints its
//	                 choice and its time (µs), where the tag says so
//	frame counts *   ints: reasoning tokens, the textless tokens before and after the
//	                 events, the wait for the latter (µs), unread frames
//	identity *       a uint count of labels, each a name and a value; a uint count of client
//	                 ids, each a role, a place and a hash; upstream, session, request id,
//	                 trace id, reply id, previous reply id. All but the counts are strings.
//	session length * int
//	engine times *   ints (µs): queue, load, prefill, decode
//	scoring *        ints: substitutions, deletions, insertions; strings: normalizer,
//	                 reference, transcript, clip
//	speech output *  ints: its length (ns), the first sound (µs), the longest underrun (µs)
//	assumed rate *   int (Hz)

const (
	flagStreamed = 1 << iota
	flagKernelTimes
	flagRequestBody
	flagReplyBody
	flagShape
	flagDue
	flagOrigin
	flagSpeech
	flagHeldBack
	flagLostRequestBody
	flagLostReplyBody
	flagLostTimes
	flagReplyAmongRequests
	flagEmpty
	flagHiddenReasoning
	flagFrameCounts
	flagMaskedRequest
	flagMaskedReply
	flagIdentity
	flagSessionLen
	flagResumed
	flagRecordedReference
	flagEngineTimes
	flagScoring
	flagSpeechOutput
	flagAssumedRate
)

// An event's tag has these bits, and above them how many chunks further on it
// arrived than the event before. Most tags are thus the same byte.
const (
	eventReasoning = 1 << iota
	eventCoalesced
	eventChoice  // a choice other than 0 follows
	eventOwnTime // no chunk has its time, which follows
	eventBits    = iota
)

// maxBody is the most that a record may point to, so that a reader can bound
// what it allocates.
const maxBody = 1 << 30

// A stored body is the ranges of a stream that make it up.
type stored struct {
	present  bool
	ranges   []segment.Range
	checksum uint32
}

// bodies says where the bodies of one exchange lie.
type bodies struct {
	request, shape, reply stored
	replyAmongRequests    bool
}

// unixNano is a time as the index holds it. The zero Time comes before all others.
func unixNano(t time.Time) int64 {
	const limit = math.MaxInt64 / int64(time.Second)
	switch seconds := t.Unix(); {
	case seconds < -limit:
		return math.MinInt64
	case seconds >= limit:
		return math.MaxInt64
	}
	return t.UnixNano()
}

func fromUnixNano(n int64) time.Time {
	if n == math.MinInt64 {
		return time.Time{}
	}
	return time.Unix(0, n).UTC()
}

// micros keeps a time that was observed from rounding to "not observed".
func micros(d time.Duration) int64 {
	if d > 0 {
		return max(d.Microseconds(), 1)
	}
	return d.Microseconds()
}

func bit(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

// An encoder appends the fields of a record.
type encoder []byte

func (e *encoder) uint(n uint64) { *e = binary.AppendUvarint(*e, n) }
func (e *encoder) int(n int64)   { *e = binary.AppendVarint(*e, n) }

func (e *encoder) string(s string) {
	e.uint(uint64(len(s)))
	*e = append(*e, s...)
}

// exchange puts the fields that seldom change side by side, where the
// compressor takes them as one match.
func (e *encoder) exchange(x *Exchange, b *bodies) {
	frameCounts := x.Reply.ReasoningTokens != 0 || x.Reply.Textless != Textless{} || x.Reply.Unread != 0
	sessionLen := x.Origin != nil && x.Origin.SessionLen != 0
	engineTimes := x.Reply.EngineTimes != EngineTimes{}
	var speech Speech
	if x.Speech != nil {
		speech = *x.Speech
	}
	scoring := speech.Substitutions|speech.Deletions|speech.Insertions != 0 ||
		len(speech.Normalizer)+len(speech.Reference)+len(speech.Transcript)+len(speech.Clip) > 0
	speechOutput := speech.Output|speech.FirstSound|speech.Underrun != 0
	ids := &x.IDs
	identity := len(x.Labels)+len(ids.Client)+len(x.Session)+len(x.Upstream)+len(ids.Request)+len(ids.Trace)+len(ids.Reply)+len(ids.PreviousReply) > 0
	e.uint(bit(x.Reply.Streamed, flagStreamed) | bit(x.KernelTimes, flagKernelTimes) | bit(x.HeldBack, flagHeldBack) |
		bit(b.request.present, flagRequestBody) | bit(b.reply.present, flagReplyBody) | bit(b.shape.present, flagShape) |
		bit(!x.Due.IsZero(), flagDue) | bit(x.Origin != nil, flagOrigin) | bit(x.Speech != nil, flagSpeech) |
		bit(x.Lost.RequestBody, flagLostRequestBody) | bit(x.Lost.ReplyBody, flagLostReplyBody) | bit(x.Lost.Times, flagLostTimes) |
		bit(b.replyAmongRequests, flagReplyAmongRequests) | bit(x.Masked.Request, flagMaskedRequest) | bit(x.Masked.Reply, flagMaskedReply) |
		bit(x.Reply.Empty, flagEmpty) | bit(x.Reply.HiddenReasoning, flagHiddenReasoning) | bit(frameCounts, flagFrameCounts) |
		bit(identity, flagIdentity) | bit(sessionLen, flagSessionLen) | bit(x.Origin != nil && x.Origin.Resumed, flagResumed) |
		bit(x.Origin != nil && x.Origin.RecordedReference, flagRecordedReference) | bit(engineTimes, flagEngineTimes) |
		bit(scoring, flagScoring) | bit(speechOutput, flagSpeechOutput) | bit(speech.AssumedRate != 0, flagAssumedRate))
	for _, s := range [...]string{
		x.Dialect, x.Model, x.Request.Method, x.Request.Target, string(x.Outcome), x.ErrorType, x.ErrorMessage, x.Reply.FinishReason,
		string(x.Usage.Input.Source), string(x.Usage.Output.Source), string(x.Usage.Cached.Source),
	} {
		e.string(s)
	}
	e.header(x.Request.Header)
	e.header(x.Reply.Header)
	for _, n := range [...]int64{
		int64(x.Reply.Status), int64(x.Lag.Upload), int64(x.Lag.Slot), int64(x.Lag.Turn), int64(x.Lag.Connect),
		int64(x.Usage.Input.Tokens), int64(x.Usage.Output.Tokens), int64(x.Usage.Cached.Tokens), x.Request.Size, x.Reply.Size,
		micros(x.Reply.Head), micros(x.Reply.FirstFrame), micros(x.Reply.Finish), micros(x.Reply.End),
	} {
		e.int(n)
	}
	e.uint(x.Number)
	if !x.Due.IsZero() {
		e.int(unixNano(x.Start) - unixNano(x.Due))
	}
	if o := x.Origin; o != nil {
		e.string(o.ID)
		e.int(int64(o.Loop))
		e.string(string(o.Pinned.Source))
		e.int(int64(o.Pinned.Tokens))
	}
	if s := x.Speech; s != nil {
		e.int(int64(s.Duration))
		e.int(int64(s.Edits))
		e.int(int64(s.Words))
	}
	e.stored(b.request)
	e.stored(b.shape)
	e.stored(b.reply)
	e.chunks(x.Reply.Chunks)
	e.events(x.Reply.Events, x.Reply.Chunks)
	if t := x.Reply.Textless; frameCounts {
		for _, n := range [...]int64{int64(x.Reply.ReasoningTokens), int64(t.Before), int64(t.After), micros(t.Wait), int64(x.Reply.Unread)} {
			e.int(n)
		}
	}
	if identity {
		e.identity(x)
	}
	if sessionLen {
		e.int(int64(x.Origin.SessionLen))
	}
	if t := x.Reply.EngineTimes; engineTimes {
		for _, d := range [...]time.Duration{t.Queue, t.Load, t.Prefill, t.Decode} {
			e.int(micros(d))
		}
	}
	if scoring {
		for _, n := range [...]int{speech.Substitutions, speech.Deletions, speech.Insertions} {
			e.int(int64(n))
		}
		for _, s := range [...]string{speech.Normalizer, speech.Reference, speech.Transcript, speech.Clip} {
			e.string(s)
		}
	}
	if speechOutput {
		e.int(int64(speech.Output))
		e.int(micros(speech.FirstSound))
		e.int(micros(speech.Underrun))
	}
	if speech.AssumedRate != 0 {
		e.int(int64(speech.AssumedRate))
	}
}

func (e *encoder) identity(x *Exchange) {
	e.uint(uint64(len(x.Labels)))
	for _, l := range x.Labels {
		e.string(l.Name)
		e.string(l.Value)
	}
	e.uint(uint64(len(x.IDs.Client)))
	for _, id := range x.IDs.Client {
		e.string(string(id.Role))
		e.string(id.Place)
		e.string(id.Hash)
	}
	for _, s := range [...]string{x.Upstream, x.Session, x.IDs.Request, x.IDs.Trace, x.IDs.Reply, x.IDs.PreviousReply} {
		e.string(s)
	}
}

func (e *encoder) header(lines []Header) {
	e.uint(uint64(len(lines)))
	for _, h := range lines {
		e.string(h.Name)
		e.string(h.Value)
	}
}

// stored writes its ranges as one string, which a reader of figures skips.
func (e *encoder) stored(s stored) {
	if !s.present {
		return
	}
	e.uint(uint64(s.checksum))
	var space [128]byte
	ranges := space[:0]
	for _, r := range s.ranges {
		ranges = binary.AppendUvarint(binary.AppendUvarint(ranges, uint64(r.Offset)), uint64(r.Size))
	}
	e.uint(uint64(len(ranges)))
	*e = append(*e, ranges...)
}

func (e *encoder) chunks(chunks []Chunk) {
	e.uint(uint64(len(chunks)))
	var last int64
	for _, c := range chunks {
		at := micros(c.At)
		e.int(at - last)
		last = at
	}
	for _, c := range chunks {
		e.uint(uint64(c.Size))
	}
}

func (e *encoder) events(events []Event, chunks []Chunk) {
	e.uint(uint64(len(events)))
	chunk := 0
	for _, event := range events {
		from := chunk
		for chunk < len(chunks) && chunks[chunk].At < event.At {
			chunk++
		}
		ownTime := chunk == len(chunks) || chunks[chunk].At != event.At
		e.uint(uint64(chunk-from)<<eventBits | bit(event.Reasoning, eventReasoning) | bit(event.Coalesced, eventCoalesced) |
			bit(event.Choice != 0, eventChoice) | bit(ownTime, eventOwnTime))
		if event.Choice != 0 {
			e.int(int64(event.Choice))
		}
		if ownTime {
			e.int(micros(event.At))
		}
	}
}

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
		Masked:      Masked{has(flagMaskedRequest), has(flagMaskedReply)},
		Lost:        Lost{has(flagLostRequestBody), has(flagLostReplyBody), has(flagLostTimes)},
	}
	request, reply, usage := &x.Request, &x.Reply, &x.Usage
	reply.Streamed, reply.Empty, reply.HiddenReasoning = has(flagStreamed), has(flagEmpty), has(flagHiddenReasoning)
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
		x.Speech = &Speech{Duration: d.nanos(), Edits: d.int(), Words: d.int()}
	}
	refs := references{d.reference(has(flagRequestBody)), d.reference(has(flagShape)), d.reference(has(flagReplyBody)), segment.Replies}
	if has(flagReplyAmongRequests) {
		refs.replyStream = segment.Requests
	}
	reply.Chunks = d.chunks()
	reply.Events = d.events(reply.Chunks)
	if has(flagFrameCounts) {
		reply.ReasoningTokens, reply.Textless, reply.Unread = d.int(), Textless{d.int(), d.int(), d.micros()}, d.int()
	}
	if has(flagIdentity) {
		d.identity(x)
	}
	if x.Origin != nil {
		x.Origin.RecordedReference = has(flagRecordedReference)
		if x.Origin.Resumed = has(flagResumed); has(flagSessionLen) {
			x.Origin.SessionLen = d.int()
		}
	}
	if has(flagEngineTimes) {
		reply.EngineTimes = EngineTimes{d.micros(), d.micros(), d.micros(), d.micros()}
	}
	if s := x.Speech; s != nil {
		if has(flagScoring) {
			s.Substitutions, s.Deletions, s.Insertions, s.Normalizer = d.int(), d.int(), d.int(), d.string()
			s.Reference, s.Transcript, s.Clip = string(d.Bytes()), string(d.Bytes()), string(d.Bytes())
		}
		if has(flagSpeechOutput) {
			s.Output, s.FirstSound, s.Underrun = d.nanos(), d.micros(), d.micros()
		}
		if has(flagAssumedRate) {
			s.AssumedRate = d.int()
		}
	}
	return x, refs, d.Err()
}

func (d *decoder) identity(x *Exchange) {
	for range d.Count() {
		x.Labels = append(x.Labels, Label{d.string(), d.string()})
	}
	ids := &x.IDs
	for range d.Count() {
		ids.Client = append(ids.Client, ClientID{IDRole(d.string()), d.string(), d.string()})
	}
	x.Upstream, x.Session = d.string(), d.string()
	// These never recur, so they would only crowd the shared strings.
	ids.Request, ids.Trace, ids.Reply, ids.PreviousReply = string(d.Bytes()), string(d.Bytes()), string(d.Bytes()), string(d.Bytes())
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
