package load

import (
	"hash/maphash"
	"slices"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// An outline is one prompt of a body as a chain of blocks, whatever its form.
type outline struct {
	hashes []uint64
	// preamble counts the blocks of the tools and the system prompt.
	preamble int
	// slots holds where each block's own hash is, in a shape.
	slots []*uint64
	// pieces holds what each block is, in an exact body.
	pieces []piece
}

// A piece is a block of an exact body.
type piece struct {
	dialect.Place
	kind dialect.PartKind
}

func (p piece) takesMark() bool {
	return p.kind == dialect.Text || p.kind == dialect.Tools || p.kind == dialect.TokenIDs
}

func (o *outline) add(hash uint64, role string) {
	var last uint64
	if len(o.hashes) > 0 {
		last = o.hashes[len(o.hashes)-1]
	}
	if o.preamble == len(o.hashes) && (role == "system" || role == "developer") {
		o.preamble++
	}
	o.hashes = append(o.hashes, prefix.Chain(last, hash))
}

// outlinesOf returns none for a body that cannot be edited.
func outlinesOf(r *Request) ([]outline, error) {
	data, err := r.Body.load()
	if err != nil {
		return nil, err
	}
	switch r.Body.form {
	case Filled:
		f, err := parseFiller(data)
		return []outline{f.outline()}, err
	case Shaped:
		s, err := shape.Parse(data)
		if err != nil {
			return nil, err
		}
		return shapeOutlines(s), nil
	}
	plain := r.open(data)
	if plain.Dialect == dialect.Transcription {
		return nil, nil
	}
	prompt, _ := plain.Prompt()
	return exactOutlines(prompt), nil
}

func (f *filler) outline() (o outline) {
	for seed := range f.stretches {
		o.add(seed, "")
	}
	if len(f.HashIDs) > 0 {
		o.preamble = min(f.Preamble/f.BlockTokens, len(f.HashIDs), len(o.hashes))
	}
	return o
}

func shapeOutlines(s *shape.Shape) (outlines []outline) {
	for i, t := range s.Turns {
		if i == 0 || s.Batch {
			outlines = append(outlines, outline{})
		}
		o := &outlines[len(outlines)-1]
		add := func(slot *uint64) {
			o.add(*slot, t.Role)
			o.slots = append(o.slots, slot)
		}
		for j, p := range t.Parts {
			for k := range p.Blocks {
				add(&p.Blocks[k][0])
			}
			if p.Hash != 0 {
				add(&t.Parts[j].Hash)
			}
		}
	}
	return outlines
}

// These hashes are only compared within one process.
var textSeed = maphash.MakeSeed()

func exactOutlines(r dialect.Request) (outlines []outline) {
	var o *outline
	add := func(p piece, role string, hash uint64) {
		o.add(prefix.Chain(maphash.String(textSeed, role), hash), role)
		o.pieces = append(o.pieces, p)
	}
	addText := func(p piece, role, text string) {
		for block := range shape.Blocks(text[p.At:]) {
			add(p, role, maphash.String(textSeed, block))
			p.At += len(block)
		}
	}
	for i, t := range r.Turns {
		if i == 0 || r.Batch {
			outlines = append(outlines, outline{})
			o = &outlines[len(outlines)-1]
		}
		if i == 0 {
			addText(piece{dialect.Place{Turn: dialect.InTools}, dialect.Tools}, "system", r.Tools)
		}
		for j, p := range t.Parts {
			place := dialect.Place{Turn: i, Part: j, At: t.Dropped(p)}
			switch p.Kind {
			case dialect.Reasoning: // chat templates leave out that of earlier turns
			case dialect.Text:
				addText(piece{place, p.Kind}, t.Role, p.Text)
			case dialect.Tools:
				addText(piece{place, p.Kind}, "system", p.Text)
			case dialect.TokenIDs:
				for block := range slices.Chunk(p.IDs, 16) {
					var hash uint64
					for _, id := range block {
						hash = prefix.Chain(hash, uint64(id))
					}
					add(piece{place, p.Kind}, t.Role, hash)
					place.At += len(block)
				}
			default:
				add(piece{place, p.Kind}, t.Role, maphash.String(textSeed, p.Name+p.Text))
			}
		}
	}
	return outlines
}

// markPlaces returns where a copy's mark goes in a prompt of r, of which the first
// blocks are shared.
func (o *outline) markPlaces(r dialect.Request, shared int) (places []dialect.Place) {
	own := o.pieces[shared:]
	if len(own) > 0 && !own[0].takesMark() && shared > 0 {
		if p := o.pieces[shared-1]; p.kind == dialect.Text {
			p.At = len(r.Turns[p.Turn].Parts[p.Part].Text)
			places = append(places, p.Place)
		}
	}
	first := true
	for _, p := range own {
		if !p.takesMark() {
			continue
		}
		// Some templates put the tools after the system prompt, and a replay puts the
		// engine's own reply in the place of a recorded one. Neither can be the only mark.
		lasts := p.kind != dialect.Tools && r.Turns[p.Turn].Role != "assistant"
		if first || lasts {
			places, first = append(places, p.Place), false
		}
		if lasts {
			break
		}
	}
	return places
}
