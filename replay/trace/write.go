package trace

import (
	"bufio"
	"context"
	"encoding/hex"
	"encoding/json"
	"io"

	"github.com/tokentape/tokentape/internal/load"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// largePiece is the size from which a piece is a part even if it is used once,
// which keeps media out of the lines that people read.
const largePiece = 64 << 10

// Write writes the trace as JSON Lines, in the form that Open reads.
func (t *Trace) Write(ctx context.Context, out io.Writer) error {
	originals := t.inner().Originals()
	buffer := bufio.NewWriterSize(out, 64<<10)
	w := &writer{
		encoder: json.NewEncoder(buffer),
		bodies:  map[spool.Digest]bool{}, pieces: map[spool.Digest]bool{},
		written: map[spool.Digest]bool{}, encoded: map[spool.Digest]json.RawMessage{},
		version: 1, sessions: map[string]string{},
	}
	w.encoder.SetEscapeHTML(false)
	if err := originals.Each(ctx, w.survey); err != nil {
		return err
	}
	if err := w.encoder.Encode(headOf(t.inner(), w.version)); err != nil {
		return err
	}
	if err := originals.Each(ctx, w.request); err != nil {
		return err
	}
	if err := w.encoder.Encode(line{End: true}); err != nil {
		return err
	}
	return buffer.Flush()
}

// headOf returns the head of a file whose requests need that version.
func headOf(t *load.Trace, version int) head {
	h, scaling := head{Version: version, Warnings: t.Originals().Warnings()}, t.Scaling()
	if h.Users = scaling.Users; t.Originals() != t {
		h.Scale, h.Seed = scaling.Scale, scaling.Seed
	} else if scaling.Scale != 0 {
		h.Scale = 1 // the file has only the sessions that were picked
	}
	if h.Scale != 0 || h.Users != 0 {
		h.Version = max(h.Version, 2)
	}
	return h
}

// A writer first surveys the trace for what recurs. Only that becomes a part,
// so that an ordinary body is one string in its request's line.
type writer struct {
	encoder *json.Encoder
	// bodies and pieces hold what the survey saw, and whether it saw it again. A
	// piece counts only if it recurs apart from a repeat of its whole body.
	bodies, pieces map[spool.Digest]bool
	written        map[spool.Digest]bool
	// encoded holds the JSON of the bodies that recur.
	encoded map[spool.Digest]json.RawMessage
	// version is the format that the surveyed requests need.
	version int
	// sessions holds the Session of each request that a later one links to.
	sessions map[string]string
}

// fields leaves out a session that a reader would fill in.
func (w *writer) fields(r *load.Request) *fields {
	f, implied := fieldsOf(r), r.ID
	for link := range r.Links() {
		implied = w.sessions[link]
		break
	}
	if r.Session == implied {
		f.Session = ""
	}
	if r.Dependents > 0 {
		w.sessions[r.ID] = r.Session
	}
	return &f
}

func note(seen map[spool.Digest]bool, key spool.Digest) (again bool) {
	_, again = seen[key]
	seen[key] = again
	return again
}

func (w *writer) survey(r *load.Request) error {
	w.version = max(w.version, w.fields(r).version())
	if r.Body == nil || r.Body.Form() == load.Shaped {
		return nil
	}
	if r.Body.Form() == load.Filled {
		filler, err := r.Body.Stored()
		w.version = max(w.version, fillerVersion(filler))
		return err
	}
	key, err := r.Body.Digest()
	if err != nil || note(w.bodies, key) {
		return err
	}
	data, err := r.Body.Stored()
	if len(data) > load.MaxBody {
		return load.ErrBodySize
	}
	for piece := range spool.Pieces(data) {
		if len(piece) >= spool.MinPiece {
			note(w.pieces, spool.DigestOf(piece))
		}
	}
	return err
}

func (w *writer) request(r *load.Request) (err error) {
	l := line{fields: w.fields(r)}
	switch {
	case r.Body == nil:
	case r.Body.Form() == load.Shaped:
		l.Shape, err = r.Body.Stored()
	case r.Body.Form() == load.Filled:
		l.Filler, err = r.Body.Stored()
	default:
		l.Body, err = w.body(r.Body)
	}
	if err != nil {
		return err
	}
	return w.encoder.Encode(l)
}

// body writes the parts that b is the first to need, and returns its JSON.
func (w *writer) body(b *load.Body) (json.RawMessage, error) {
	key, err := b.Digest()
	if known := w.encoded[key]; err != nil || known != nil {
		return known, err
	}
	data, err := b.Stored()
	if err != nil || len(data) == 0 {
		return nil, err
	}
	repeated := w.bodies[key]
	var list []json.RawMessage
	for _, span := range w.spans(data) {
		// The name of a part takes 43 bytes.
		item, err := w.item(span.data, span.part || repeated && len(span.data) > 64)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	var encoded json.RawMessage
	if len(list) == 1 && list[0][0] == '"' {
		encoded = list[0]
	} else if encoded, err = strictjson.Marshal(list); err != nil {
		return nil, err
	}
	if repeated {
		w.encoded[key] = encoded
	}
	return encoded, nil
}

// A span is an item of a body's array.
type span struct {
	data []byte
	part bool
}

// spans cuts data into the pieces that deserve a part, and what lies between.
func (w *writer) spans(data []byte) []span {
	var spans []span
	for piece := range spool.Pieces(data) {
		part := len(piece) >= largePiece || len(piece) >= spool.MinPiece && w.pieces[spool.DigestOf(piece)]
		if n := len(spans); n > 0 && !part && !spans[n-1].part {
			// The pieces lie side by side in data.
			spans[n-1].data = spans[n-1].data[:len(spans[n-1].data)+len(piece)]
		} else {
			spans = append(spans, span{piece, part})
		}
	}
	return spans
}

func (w *writer) item(data []byte, asPart bool) (json.RawMessage, error) {
	if !asPart {
		return text(data).MarshalJSON()
	}
	key := spool.DigestOf(data)
	name := hex.EncodeToString(key[:])
	if !w.written[key] {
		w.written[key] = true
		part := pieceOf(data)
		part.Part = name
		if err := w.encoder.Encode(part); err != nil {
			return nil, err
		}
	}
	return strictjson.Marshal(piece{Part: name})
}
