package observe

import (
	"slices"
	"time"
)

const (
	// maxSpilled bounds the temporary file.
	maxSpilled = 8 << 30
	// minSpill is the least that is worth a write, and spillBatch the most in one.
	minSpill   = 4 << 10
	spillBatch = 1 << 20
	// spillRetry is how long the disk is left alone after it has failed.
	spillRetry = time.Second
)

// parked is what a tap has set aside for the disk, besides its upload. None of
// it is content in shape mode, where no reply's bytes are kept.
type parked struct {
	reply, reads, outputs, shape parcel
}

func (p *parked) all() [4]*parcel { return [...]*parcel{&p.reply, &p.reads, &p.outputs, &p.shape} }

// spilling reports whether memory is short and there is a disk to relieve it.
func (r *Recorder) spilling() bool {
	return r.overflow != nil && r.budget.past(r.spillShare) && r.clock() >= time.Duration(r.spillAgainAt.Load())
}

func (r *Recorder) spillFailed(err error) {
	r.spillAgainAt.Store(int64(r.clock() + spillRetry))
	if report := r.options.SpillFailed; report != nil {
		report(err)
	}
}

// nextSpill returns a parcel and those of its first pieces that can go to disk. It needs t.mu.
func (t *Tap) nextSpill() (*parcel, [][]byte) {
	// This is what keeps content off the disk in shape mode.
	if u := &t.upload; t.recorder.shapes == nil && u.held >= minSpill {
		if pieces := u.closedPieces(); len(pieces) > 0 {
			return &u.parcel, pieces
		}
	}
	for _, p := range t.parked.all() {
		if len(p.pieces) > 0 {
			return p, p.pieces
		}
	}
	return nil, nil
}

// offerSpill queues the tap for the disk if that would help. It needs t.mu.
func (t *Tap) offerSpill() {
	if r := t.recorder; !t.spillQueued && r.spilling() {
		if p, _ := t.nextSpill(); p != nil {
			t.spillQueued = true
			r.backpressure.expect(r.clock())
			r.spills.push(t, true)
		}
	}
}

// spill writes one extent. Its pieces stay in the tap meanwhile, so an exchange
// can be built while the disk hangs.
func (t *Tap) spill(*scratch, *workQueue) (more bool) {
	r := t.recorder
	t.mu.Lock()
	defer t.mu.Unlock()
	p, pieces := t.nextSpill()
	if p == nil || !r.spilling() {
		t.spillQueued = false
		r.backpressure.pending.Add(-1)
		return false
	}
	n := 0
	for size := 0; n < len(pieces) && size < spillBatch; n++ {
		size += len(pieces[n])
	}
	pieces = slices.Clone(pieces[:n])

	t.mu.Unlock()
	e, err := r.overflow.Put(pieces...)
	if err != nil {
		r.spillFailed(err)
	} else {
		r.backpressure.progressed(r.clock())
	}
	t.mu.Lock()

	switch {
	case err != nil:
	case p.shed:
		r.overflow.Free(e)
	default:
		p.spilled(n, e, &r.budget)
		recycle(pieces)
	}
	return true
}

// park sets aside what the decoding has gathered, if memory is short.
func (rd *decoding) park(t *Tap) {
	r, tl := t.recorder, &rd.timeline
	if !r.spilling() {
		return
	}
	// Longer writes are cheaper, while there is room to wait for them.
	least := minSpill
	if !r.budget.past(waitShare) {
		least *= 4
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if rd.bytes.held >= least {
		t.parked.reply.add(rd.bytes.takeBlocks(), &r.budget)
		rd.parked = true
	}
	parkTimes := func(s *series, p *parcel) {
		if len(s.data) >= minSpill/2 {
			p.add(s.data, &r.budget)
			s.data, rd.parked = nil, true
		}
	}
	parkTimes(&tl.reads, &t.parked.reads)
	parkTimes(&tl.outputs, &t.parked.outputs)
	rd.charge(&r.budget)
	t.offerSpill()
}

// unpark brings back the reply's bytes and times. What cannot be read is marked as lost.
func (rd *decoding) unpark(r *Recorder, p *parked) {
	if earlier, ok := p.reply.join(r, nil); !ok {
		rd.bytes.shed()
	} else if len(earlier) > 0 && !rd.bytes.lost {
		rd.bytes.blocks = slices.Insert(rd.bytes.blocks, 0, earlier)
	}
	tl := &rd.timeline
	reads, haveReads := p.reads.join(r, tl.reads.data)
	outputs, haveOutputs := p.outputs.join(r, tl.outputs.data)
	if tl.reads.data, tl.outputs.data = reads, outputs; !haveReads || !haveOutputs {
		*tl = timeline{cut: true}
	}
}
