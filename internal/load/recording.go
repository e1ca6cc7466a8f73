package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"iter"
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// An exchangeReader is a capture.Reader or a recording.
type exchangeReader interface {
	ExchangesContext(context.Context, capture.Query) iter.Seq2[*capture.Exchange, error]
}

// A recording keeps a dataset's exchanges in a temporary file, and gives them back
// as a capture would: in order of start, which a log is seldom in.
type recording struct {
	file    *spool.File
	encoder *gob.Encoder
	encoded bytes.Buffer
	// types opens the gob stream. A decoder that has read it can read any record.
	types   []byte
	entries []recorded
	// sessions counts the exchanges under each name. Tools make up a name for a call
	// that was given none, and such a name must not keep it from its conversation.
	sessions map[string]int
}

type recorded struct {
	spool.Extent
	id, session string
	start       time.Time
	at          time.Duration
}

func (c *recording) add(s *datasets.Sample) (err error) {
	if c.file == nil {
		if c.file, err = spool.Create(); err != nil {
			return err
		}
		c.encoder, c.sessions = gob.NewEncoder(&c.encoded), map[string]int{}
		if err := c.encoder.Encode(&capture.Exchange{}); err != nil {
			return err
		}
		c.types = bytes.Clone(c.encoded.Bytes())
	}
	c.encoded.Reset()
	if err := c.encoder.Encode(s.Exchange); err != nil {
		return err
	}
	offset, err := c.file.Append(c.encoded.Bytes())
	c.entries = append(c.entries, recorded{spool.Extent{Offset: offset, Size: int64(c.encoded.Len())}, s.Exchange.ID(), s.Session, s.Exchange.Start, s.At})
	c.sessions[s.Session]++
	return err
}

func (c *recording) close() {
	if c.file != nil {
		_ = c.file.Close() // nothing in it is needed any more
	}
}

func (c *recording) ExchangesContext(ctx context.Context, q capture.Query) iter.Seq2[*capture.Exchange, error] {
	return func(yield func(*capture.Exchange, error) bool) {
		in := bytes.NewReader(c.types)
		decoder := gob.NewDecoder(in)
		if err := decoder.Decode(new(capture.Exchange)); err != nil {
			yield(nil, err)
			return
		}
		for _, e := range c.entries {
			x, data := new(capture.Exchange), make([]byte, e.Size)
			_, err := c.file.ReadAt(data, e.Offset)
			in.Reset(data)
			if err = cmp.Or(context.Cause(ctx), err, decoder.Decode(x)); err != nil {
				yield(nil, err)
				return
			}
			if e.session != "" && c.sessions[e.session] > 1 {
				x.Session = e.session
			}
			if q.Selects(x) && !yield(x, nil) {
				return
			}
		}
	}
}

// correctInput counts a prompt again if its recorded length is that of another body:
// the one before an edit of an export, or the whole of which a log has a part.
func (d *rowReader) correctInput(x *capture.Exchange) {
	body, size, tokens := x.Request.Body, int(x.Request.Size), x.Usage.Input.Tokens
	switch d.source.Kind {
	case "export":
		// Another model's name, or spaces that jq dropped, leave the engine's count the better one.
		if change := len(body) - size; size == 0 || body == nil || 10*max(change, -change) <= size {
			return
		}
	case "litellm", "otel":
		// Text takes about four bytes a token, and a chat template adds some tokens.
		const template = 100
		elsewhere := func(field string) bool { return bytes.Contains(body, []byte(field)) }
		if len(body) >= 2*(tokens-template) || slices.ContainsFunc([]string{`"image_url"`, `"source"`, `"file_id"`, `"previous_response_id"`}, elsewhere) {
			return
		}
		d.partlyLogged++
	default:
		return
	}
	x.Usage.Input = cmp.Or(d.count.Prompt(ofExchange(x).open(body)), x.Usage.Input)
}

// ofRecording makes requests of the exchanges among the samples, as of a capture's.
func (d *rowReader) ofRecording(ctx context.Context) Requests {
	return func(yield func(*Request, error) bool) {
		entries := d.recording.entries
		if len(entries) == 0 {
			return
		}
		d.source.recorded = true
		slices.SortStableFunc(entries, func(a, b recorded) int { return a.start.Compare(b.start) })
		// The source's other requests count their times from its first row.
		var shift *time.Duration
		for r, err := range d.ofExchanges(ctx, &d.recording, d.source) {
			if err == nil {
				if shift == nil {
					shift = new(entries[slices.IndexFunc(entries, func(e recorded) bool { return e.id == r.ID })].at - r.At)
				}
				r.At += *shift
			}
			if !yield(r, err) {
				return
			}
		}
	}
}
