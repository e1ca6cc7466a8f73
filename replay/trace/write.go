package trace

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
)

// largePiece is the size from which a piece is a part even if it is used once,
// which keeps media out of the lines that people read.
const largePiece = 64 << 10

// Write writes the trace as JSON Lines, in the form that Open reads.
func (t *Trace) Write(ctx context.Context, out io.Writer) error {
	buffer := bufio.NewWriterSize(out, 64<<10)
	w := &writer{
		encoder: json.NewEncoder(buffer),
		bodies:  map[digest]bool{}, pieces: map[digest]bool{},
		written: map[digest]bool{}, encoded: map[digest]json.RawMessage{},
	}
	w.encoder.SetEscapeHTML(false)
	if err := t.each(ctx, w.survey); err != nil {
		return err
	}
	if err := w.encoder.Encode(head{formatVersion, t.warnings}); err != nil {
		return err
	}
	if err := t.each(ctx, w.request); err != nil {
		return err
	}
	if err := w.encoder.Encode(line{End: true}); err != nil {
		return err
	}
	return buffer.Flush()
}

func (t *Trace) each(ctx context.Context, visit func(*Request) error) error {
	for r, err := range t.Requests() {
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		if err := visit(r); err != nil {
			return fmt.Errorf("request %s: %w", r.ID, err)
		}
	}
	return nil
}

// A writer first surveys the trace for what recurs. Only that becomes a part,
// so that an ordinary body is one string in its request's line.
type writer struct {
	encoder *json.Encoder
	// bodies and pieces hold what the survey saw, and whether it saw it again. A
	// piece counts only if it recurs apart from a repeat of its whole body.
	bodies, pieces map[digest]bool
	written        map[digest]bool
	// encoded holds the JSON of the bodies that recur.
	encoded map[digest]json.RawMessage
}

func note(seen map[digest]bool, key digest) (again bool) {
	_, again = seen[key]
	seen[key] = again
	return again
}

func (w *writer) survey(r *Request) error {
	if r.Body == nil || r.Body.form != exact {
		return nil
	}
	key, err := r.Body.identify()
	if err != nil || note(w.bodies, key) {
		return err
	}
	data, err := r.Body.load()
	if len(data) > maxBody {
		return errBodySize
	}
	for piece := range pieces(data) {
		if len(piece) >= minPiece {
			note(w.pieces, digestOf(piece))
		}
	}
	return err
}

func (w *writer) request(r *Request) (err error) {
	l := line{fields: new(fieldsOf(r))}
	switch {
	case r.Body == nil:
	case r.Body.form == shaped:
		l.Shape, err = r.Body.load()
	case r.Body.form == filled:
		l.Filler, err = r.Body.load()
	default:
		l.Body, err = w.body(r.Body)
	}
	if err != nil {
		return err
	}
	return w.encoder.Encode(l)
}

// body writes the parts that b is the first to need, and returns its JSON.
func (w *writer) body(b *Body) (json.RawMessage, error) {
	key, err := b.identify()
	if known := w.encoded[key]; err != nil || known != nil {
		return known, err
	}
	data, err := b.load()
	if err != nil || len(data) == 0 {
		return nil, err
	}
	repeated := w.bodies[key]
	var list []json.RawMessage
	for _, run := range w.runs(data) {
		// The name of a part takes 43 bytes.
		item, err := w.item(run.data, run.part || repeated && len(run.data) > 64)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	var encoded json.RawMessage
	if len(list) == 1 && list[0][0] == '"' {
		encoded = list[0]
	} else if encoded, err = marshal(list); err != nil {
		return nil, err
	}
	if repeated {
		w.encoded[key] = encoded
	}
	return encoded, nil
}

type run struct {
	data []byte
	part bool
}

// runs cuts data into the pieces that deserve a part, and what lies between.
func (w *writer) runs(data []byte) []run {
	var runs []run
	for piece := range pieces(data) {
		part := len(piece) >= largePiece || len(piece) >= minPiece && w.pieces[digestOf(piece)]
		if n := len(runs); n > 0 && !part && !runs[n-1].part {
			// The pieces lie side by side in data.
			runs[n-1].data = runs[n-1].data[:len(runs[n-1].data)+len(piece)]
		} else {
			runs = append(runs, run{piece, part})
		}
	}
	return runs
}

func (w *writer) item(data []byte, asPart bool) (json.RawMessage, error) {
	if !asPart {
		return text(data).MarshalJSON()
	}
	key := digestOf(data)
	name := hex.EncodeToString(key[:])
	if !w.written[key] {
		w.written[key] = true
		part := pieceOf(data)
		part.Part = name
		if err := w.encoder.Encode(part); err != nil {
			return nil, err
		}
	}
	return marshal(piece{Part: name})
}
