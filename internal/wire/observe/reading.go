package observe

import (
	"errors"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A moment is a time that may not have come.
type moment struct {
	at   time.Duration
	seen bool
}

// reading is what the workers have made of a reply so far.
type reading struct {
	decoder  *dialect.Decoder
	inflater *inflater
	// opaque says that the body has an encoding that we do not read.
	opaque bool
	// abandoned says that decoding stopped at a limit, and keeps what it had found.
	abandoned *dialect.Reply

	archive    archive
	keepsBytes bool
	timeline   timeline

	now                time.Duration // of the read being decoded
	firstFrame, finish moment
	outputs            int
	// charged is what the budget has been told of all this.
	charged int64
}

// begin needs t.mu.
func (rd *reading) begin(t *Tap) {
	o, reply := &t.recorder.options, &t.x.Reply
	rd.keepsBytes = o.ShapeKey == nil
	rd.decoder = t.dialect.NewDecoder(dialect.Head{
		Status:          reply.Status,
		ContentType:     capture.HeaderValue(reply.Header, "Content-Type"),
		PromptTokens:    capture.HeaderValue(reply.Header, "X-Prompt-Tokens"),
		GeneratedTokens: capture.HeaderValue(reply.Header, "X-Generated-Tokens"),
	}, t.done != nil || t.reference != "" || o.CountTokens != nil || o.ShapeKey != nil)
	switch strings.ToLower(capture.HeaderValue(reply.Header, "Content-Encoding")) {
	case "", "identity":
	case "gzip", "x-gzip":
		rd.inflater = newInflater(rd.decode)
	default:
		rd.opaque = true
	}
}

// read takes one page and frees it. last says that the reply has no more.
func (rd *reading) read(t *Tap, p *page, s *scratch, last bool) {
	defer p.free(&t.recorder.budget)
	keep := rd.keepsBytes && !rd.archive.lost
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
			rd.inflater.feed(b)
		default:
			rd.decode(b)
		}
	}
	if keep {
		rd.archive.add(s.plain, s, last)
	}
	if rd.inflater != nil && errors.Is(rd.inflater.err, errBomb) {
		rd.abandon()
	}
	if !last {
		rd.fit(t)
	}
}

func (rd *reading) decode(b []byte) { rd.note(rd.decoder.Feed(b)) }

func (rd *reading) note(p dialect.Progress) {
	if p.Frame && !rd.firstFrame.seen {
		rd.firstFrame = moment{rd.now, true}
	}
	if p.Finish {
		rd.finish = moment{rd.now, true}
	}
	rd.outputs += len(p.Outputs)
	rd.timeline.addOutputs(p.Outputs)
}

// fit accounts for what the last page added, and gives up what there is no room
// for: the reply's bytes, then the request's, then times, then counts.
func (rd *reading) fit(t *Tap) {
	b := &t.recorder.budget
	rd.charge(b)
	if !rd.archive.lost && (b.past(replyShare) || rd.archive.size > b.maxReply()) {
		rd.archive.shed()
		rd.charge(b)
	}
	if b.past(crowded) {
		t.mu.Lock()
		t.upload.makeRoom(b)
		t.mu.Unlock()
	}
	if b.past(timesShare) || int64(rd.decoder.Held()) > b.maxReply() {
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

func (rd *reading) charge(b *budget) {
	held := int64(rd.archive.held + rd.timeline.held() + rd.decoder.Held())
	if rd.inflater != nil {
		held += inflaterCost
	}
	b.add(held - rd.charged)
	rd.charged = held
}

// abandon stops decoding and frees what it held.
func (rd *reading) abandon() {
	if rd.abandoned != nil {
		return
	}
	bomb := rd.inflater != nil && rd.inflater.swollen()
	if rd.inflater != nil {
		rd.archive.shed() // or its readers would meet the same bomb
	}
	rd.stopInflating()
	rd.decoder.DropText()
	reply := rd.decoder.Reply()
	reply.Partial, reply.Unended, reply.Output = true, bomb, dialect.Count{}
	rd.abandoned, rd.timeline.cut = &reply, true
	*rd.decoder = dialect.Decoder{}
}

func (rd *reading) stopInflating() {
	if rd.inflater != nil {
		rd.inflater.stop()
		rd.inflater = nil
	}
}

// reply ends the decoding. deaf says that some reads never came here.
func (rd *reading) reply(deaf bool) dialect.Reply {
	if deaf {
		rd.abandon()
		rd.archive.shed()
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
