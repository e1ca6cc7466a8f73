package observe

import (
	"errors"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// longTextSize is about 8,000 tokens.
const longTextSize = 32 << 10

// A moment is a time that may not have come.
type moment struct {
	at   time.Duration
	seen bool
}

// decoding is what the workers have made of a reply so far.
type decoding struct {
	decoder  *dialect.Decoder
	inflater *content.Inflater
	// opaque says that the body has an encoding that we do not read.
	opaque bool
	// abandoned says that decoding stopped at a limit, and keeps what it had found.
	abandoned *dialect.Reply

	bytes      replyBytes
	keepsBytes bool
	timeline   timeline
	// audioTimer is nil until audio comes.
	audioTimer *audioTimer

	now                time.Duration // of the read being decoded
	firstFrame, finish moment
	outputs            int
	// charged is what the budget has been told of all this.
	charged int64
	// parked says that some of it was set aside for the disk.
	parked bool
}

// begin needs t.mu.
func (rd *decoding) begin(t *Tap) {
	o, reply := &t.recorder.options, &t.x.Reply
	rd.keepsBytes = o.ShapeKey == nil
	rd.decoder = t.dialect.NewDecoder(reply, t.done != nil || t.reference != "" || o.CountTokens != nil || o.ShapeKey != nil)
	var err error
	rd.inflater, err = content.NewInflater(reply.Header, rd.decode)
	rd.opaque = err != nil
}

// read takes one page and frees it. last says that the reply has no more.
func (rd *decoding) read(t *Tap, p *page, s *scratch, last bool) {
	defer p.free(&t.recorder.budget)
	keep, bomb := rd.keepsBytes && !rd.bytes.lost, false
	s.plain = s.plain[:0]
	for at, b := range p.reads {
		rd.now = at
		rd.timeline.addRead(at, len(b))
		if keep {
			s.plain = append(s.plain, b...)
		}
		switch {
		case rd.opaque || rd.abandoned != nil:
		case rd.inflater != nil:
			bomb = errors.Is(rd.inflater.Feed(b), content.ErrTooLarge)
		default:
			_ = rd.decode(b)
		}
	}
	if keep {
		rd.bytes.add(s.plain, s, last)
	}
	if bomb {
		rd.abandon()
	}
	if !last {
		rd.fit(t)
	}
}

func (rd *decoding) decode(b []byte) error {
	rd.note(rd.decoder.Feed(b))
	return nil
}

func (rd *decoding) note(p dialect.Progress) {
	if p.Frame && !rd.firstFrame.seen {
		rd.firstFrame = moment{rd.now, true}
	}
	if p.Finish {
		rd.finish = moment{rd.now, true}
	}
	if len(p.Sound) > 0 {
		if rd.audioTimer == nil {
			rd.audioTimer = new(audioTimer)
		}
		rd.audioTimer.add(rd.now, p.Sound)
	}
	for _, o := range p.Outputs {
		if o.Blank == 0 {
			rd.outputs++
		}
	}
	rd.timeline.addOutputs(p.Outputs)
}

// fit accounts for what the last page added, and gives up what there is no room
// for, in the order that the shares in budget.go state.
func (rd *decoding) fit(t *Tap) {
	b := &t.recorder.budget
	rd.charge(b)
	rd.park(t)
	// A reply that is on disk frees too little to be given up as early as the others.
	full := b.past(replyShare) && !t.recorder.spilling() || b.past(crowdedShare)
	if !rd.bytes.lost && (full || rd.bytes.size > t.recorder.maxReplyBytes()) {
		rd.bytes.shed()
		rd.charge(b)
		t.mu.Lock()
		t.parked.reply.drop(t.recorder)
		t.mu.Unlock()
	}
	if b.past(crowdedShare) {
		t.mu.Lock()
		t.upload.makeRoom(t.recorder)
		t.mu.Unlock()
	}
	longText := !rd.keepsBytes && b.past(longTextShare) && rd.decoder.Held() > longTextSize
	if longText || b.past(timesShare) || int64(rd.decoder.Held()) > b.maxReply() {
		rd.decoder.DropText()
		rd.charge(b)
	}
	if b.past(timesShare) || rd.timeline.reads.n+rd.timeline.outputs.n > b.maxTimes() {
		rd.timeline.cut = true
	}
	if held := int64(rd.decoder.Held()); held > b.maxReply() || b.past(timesShare) && (held > pageSize || rd.inflater != nil) {
		rd.abandon()
		rd.charge(b)
	}
}

func (rd *decoding) charge(b *budget) {
	held := int64(rd.bytes.held + rd.timeline.held() + rd.audioTimer.held() + rd.decoder.Held())
	if rd.inflater != nil {
		held += rd.inflater.Held()
	}
	b.add(held - rd.charged)
	rd.charged = held
}

// abandon stops decoding and frees what it held.
func (rd *decoding) abandon() {
	if rd.abandoned != nil {
		return
	}
	bomb := rd.inflater != nil && rd.inflater.HasBombRatio()
	if rd.inflater != nil {
		rd.bytes.shed() // or its readers would meet the same bomb
	}
	rd.stopInflating()
	rd.decoder.DropText()
	reply := rd.decoder.Reply()
	reply.Partial, reply.Unended, reply.Empty = true, bomb, false
	reply.Output, reply.ReasoningTokens = capture.Count{}, 0
	rd.abandoned, rd.timeline.cut = &reply, true
	*rd.decoder = dialect.Decoder{}
}

func (rd *decoding) stopInflating() {
	if rd.inflater != nil {
		_ = rd.inflater.Close() // the decoder tells whether the reply was whole
		rd.inflater = nil
	}
}

// reply ends the decoding. overflowed says that some reads never came here.
func (rd *decoding) reply(overflowed bool) dialect.Reply {
	if overflowed {
		rd.abandon()
		rd.bytes.shed()
	}
	if rd.abandoned != nil {
		return *rd.abandoned
	}
	rd.stopInflating()
	if rd.opaque {
		rd.decoder.DropText()
	} else {
		rd.note(rd.decoder.Flush())
	}
	return rd.decoder.Reply()
}
