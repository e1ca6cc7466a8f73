package observe

import (
	"slices"

	"github.com/tokentape/tokentape/internal/store/spool"
)

// A parcel is a run of bytes whose beginning may be on disk. Its pieces are
// charged to the budget by their capacity.
type parcel struct {
	extents []spool.Place
	pieces  [][]byte
	held    int64
	// shed says that its bytes were given up.
	shed bool
}

// extentCost is about what an extent takes in its slice.
const extentCost = 32

// add takes over a piece that has not been charged.
func (p *parcel) add(piece []byte, b *budget) {
	if len(piece) > 0 && !p.shed {
		p.pieces, p.held = append(p.pieces, piece), p.held+int64(cap(piece))
		b.add(int64(cap(piece)))
	}
}

// spilled replaces the first n pieces with their extent.
func (p *parcel) spilled(n int, e spool.Place, b *budget) {
	freed := int64(-extentCost)
	for _, piece := range p.pieces[:n] {
		freed += int64(cap(piece))
	}
	p.extents, p.pieces, p.held = append(p.extents, e), slices.Delete(p.pieces, 0, n), p.held-freed
	b.add(-freed)
}

// take moves the bytes out, and leaves a parcel that takes no more.
func (p *parcel) take() parcel {
	taken := *p
	*p = parcel{shed: true}
	return taken
}

// drop gives up the bytes.
func (p *parcel) drop(r *Recorder) {
	taken := p.take()
	for _, e := range taken.extents {
		r.overflow.Free(e)
	}
	r.budget.add(-taken.held)
}

// join returns all the bytes followed by tail, and drops the parcel. It may read the disk.
func (p *parcel) join(r *Recorder, tail []byte) (all []byte, ok bool) {
	defer p.drop(r)
	switch {
	case p.shed:
		return nil, false
	case len(p.extents)+len(p.pieces) == 0:
		return tail, true
	case len(p.extents) == 0 && len(p.pieces) == 1 && len(tail) == 0:
		return p.pieces[0], true
	}
	var onDisk, inMemory int64
	for _, e := range p.extents {
		onDisk += e.Size
	}
	for _, piece := range p.pieces {
		inMemory += int64(len(piece))
	}
	all = make([]byte, 0, onDisk+inMemory+int64(len(tail)))
	for _, e := range p.extents {
		if err := r.overflow.Read(all[len(all):cap(all)], e); err != nil {
			r.spillFailed(err)
			return nil, false
		}
		all = all[:len(all)+int(e.Size)]
	}
	for _, piece := range p.pieces {
		all = append(all, piece...)
	}
	return append(all, tail...), true
}
