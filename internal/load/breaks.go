package load

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// breaksBudget is how many bytes of bodies PrefixBreaks reads, which takes some seconds.
// A break that matters is in the first requests too.
const breaksBudget = 256 << 20

var errBudgetSpent = errors.New("enough was read")

// PrefixBreaks finds where prompts that are otherwise alike first differ. The copies
// of a scaled trace are left out. With showText, each break quotes two prompts.
func (t *Trace) PrefixBreaks(ctx context.Context, showText bool) (prefix.Breaks, error) {
	return t.Originals().prefixBreaks(ctx, showText, breaksBudget)
}

func (t *Trace) prefixBreaks(ctx context.Context, showText bool, budget int) (prefix.Breaks, error) {
	finder, filled := prefix.BreakFinder{ShowText: showText}, false
	err := t.Each(ctx, func(r *Request) error {
		if r.Body == nil {
			return nil
		}
		if budget <= 0 {
			return errBudgetSpent
		}
		filled = filled || r.Body.form == Filled
		// The finder keeps read, and so only what that needs.
		kept := &Request{Fields{ID: r.ID, Target: r.Target, Header: r.Header, Input: r.Input, Stateful: r.Stateful}, r.Body}
		read := func() (*prefix.Layout, error) {
			data, err := kept.Body.load()
			if err != nil {
				return nil, err
			}
			budget -= len(data)
			return layoutOf(kept, data)
		}
		l, err := read()
		if err != nil {
			return err
		}
		return finder.Add(l, read)
	})
	breaks := finder.Breaks()
	breaks.Filler = filled
	if breaks.Partial = errors.Is(err, errBudgetSpent); breaks.Partial {
		err = nil
	}
	return breaks, err
}

// layoutOf returns an empty layout for a body that is not one prompt of a known API.
func layoutOf(r *Request, data []byte) (*prefix.Layout, error) {
	l := &prefix.Layout{ID: r.ID}
	switch r.Body.form {
	case Filled:
		f, err := parseFiller(data)
		if err != nil {
			return nil, err
		}
		f.layOut(l)
	case Shaped:
		s, err := shape.Parse(data)
		if err != nil {
			return nil, err
		}
		layOutShape(l, s, r.Stateful)
	default:
		layOutExact(l, r.open(data), r.Input.Tokens)
	}
	l.Model = r.servedBy(l.Model)
	return l, nil
}

// layOut gives each stretch 64 bytes, which is what the finder takes for a block.
func (f *filler) layOut(l *prefix.Layout) {
	l.Model, l.Path = f.Model, func(prefix.Field) string { return "prompt" }
	var text []byte
	for seed, tokens := range f.stretches {
		text = text[:0]
		for i := range uint64(8) {
			text = binary.BigEndian.AppendUint64(text, prefix.Chain(seed, i))
		}
		l.AddText(prefix.Field{Form: prefix.TokenIDs}, string(text), 0, float64(tokens))
	}
}

func layOutShape(l *prefix.Layout, s *shape.Shape, stateful bool) {
	d := dialect.ByName(s.Dialect)
	if s.Batch || d == dialect.Transcription {
		return
	}
	l.Model, l.API = s.Model, s.Dialect
	l.Path = func(f prefix.Field) string {
		path := d.TurnPath(f.Turn, s.Turns[0].Role == "system")
		if strings.HasPrefix(path, "messages") {
			path += ".content"
		}
		switch {
		case f.Form == prefix.ToolList:
			return "tools or " + path
		case f.Turn > 0 && len(s.Turns[f.Turn].Parts) > 1:
			return fmt.Sprintf("%s[%d]", path, f.Part)
		}
		return path
	}
	for i, t := range s.Turns {
		for j, p := range t.Parts {
			if stateful && (i > 0 || j >= s.Repeated) {
				return
			}
			f := prefix.Field{Turn: i, Part: j, Role: t.Role}
			switch {
			case p.Hash != 0:
				f.Form, p.Blocks = prefix.Opaque, []shape.Block{{p.Hash, 0, 1}}
			case p.Kind == dialect.TokenIDs:
				f.Form = prefix.TokenIDs
			case i == 0 && j == 0 && len(t.Parts) > 1 && t.Role != "":
				f.Form = prefix.ToolList // a shape has the tools as its first part, unmarked
			}
			l.AddBlocks(f, p.Blocks)
		}
	}
}

// layOutExact spreads a prompt's tokens over its bytes, unless some of them are
// those of media or of a stored history.
func layOutExact(l *prefix.Layout, plain *content.Request, tokens int) {
	r, err := plain.Prompt()
	if err != nil || r.Batch || plain.Dialect == dialect.Transcription {
		return
	}
	l.Model, l.API = r.Model, plain.Dialect.Name()
	l.Path = func(f prefix.Field) string {
		if f.Turn == dialect.InTools {
			return "tools"
		}
		return plain.Dialect.PathOf(plain.Body, f.Turn, f.Part)
	}
	if r.Stateful || hasMedia(r) {
		tokens = 0
	}
	add := func(f prefix.Field, text string, skipped int) {
		weight := float64(len(text)-skipped) / 4
		if tokens == 0 {
			weight, _ = content.EstimateFraction(text[skipped:])
		}
		l.AddText(f, text, skipped, weight)
	}
	if r.Tools != "" {
		add(prefix.Field{Turn: dialect.InTools, Form: prefix.ToolList}, compact(r.Tools), 0)
	}
	for i, t := range r.Turns {
		if r.Stateful && (i > 0 || !r.Instructed) {
			break // the rest follows a history that is not in the body
		}
		for j, p := range t.Parts {
			f := prefix.Field{Turn: i, Part: j, Role: knownRole(t.Role)}
			switch p.Kind {
			case dialect.Reasoning: // chat templates leave out that of earlier turns
			case dialect.Text, dialect.Item:
				add(f, p.Text, t.Dropped(p))
			case dialect.Tools:
				f.Form = prefix.ToolList
				add(f, compact(p.Text), 0)
			case dialect.Call:
				f.Form = prefix.Arguments
				add(f, p.Name+p.Text, 0)
			case dialect.TokenIDs:
				f.Form = prefix.TokenIDs
				text := make([]byte, 0, 4*len(p.IDs))
				for _, id := range p.IDs {
					text = binary.BigEndian.AppendUint32(text, uint32(id))
				}
				l.AddText(f, string(text), 0, float64(len(p.IDs)))
			default:
				f.Form = prefix.Opaque
				sum := sha256.Sum256([]byte(p.Text))
				l.AddText(f, string(sum[:]), 0, 1)
			}
		}
	}
	l.ScaleTo(tokens)
}

func hasMedia(r dialect.Request) bool {
	for _, t := range r.Turns {
		for _, p := range t.Parts {
			if p.Kind == dialect.Image || p.Kind == dialect.Audio || p.Kind == dialect.Other {
				return true
			}
		}
	}
	return false
}

// knownRole keeps a client's own words, which a role may be, out of a report.
func knownRole(role string) string {
	for _, known := range []string{"", "system", "developer", "assistant", "tool"} {
		if role == known {
			return known
		}
	}
	return "user"
}

// compact drops the spacing of JSON that an engine parses and writes anew.
func compact(text string) string {
	var b bytes.Buffer
	if json.Compact(&b, []byte(text)) != nil {
		return text
	}
	return b.String()
}
