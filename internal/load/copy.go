package load

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/shape"
	"github.com/tokentape/tokentape/internal/store/spool"
	"github.com/tokentape/tokentape/internal/strictjson"
)

// copyMark stands between an original's ID and the number of its copy.
const copyMark = "~"

// A copier makes copies of a trace's sessions. A copy's prompts begin as the
// original's for as long as another session's did too, and differ from there on.
// That place depends only on what comes before it, so the prompts of one copy
// have in common all that the originals had. Text and token ids get a short mark
// inserted there (see markPlaces). Shapes and filler get other filler of the same sizes.
type copier struct {
	*sessionTable
	shared prefix.Tree
	// fixed holds the bodies that cannot be edited.
	fixed    map[spool.Digest]bool
	warnings []string
}

// newCopier reads every body of t once.
func newCopier(ctx context.Context, t *Trace, table *sessionTable) (*copier, error) {
	c := &copier{sessionTable: table, fixed: map[spool.Digest]bool{}}
	owners, count := table.owners()
	var fixed, media int
	prompted := map[int]bool{}
	err := t.Each(ctx, func(r *Request) error {
		if r.Body == nil {
			return nil
		}
		outlines, err := outlinesOf(r)
		if err != nil {
			return err
		}
		has := func(is func(piece) bool) bool {
			return slices.ContainsFunc(outlines, func(o outline) bool { return slices.ContainsFunc(o.pieces, is) })
		}
		if r.Body.form == Exact && !has(piece.takesMark) {
			digest, err := r.Body.Digest()
			c.fixed[digest], fixed = true, fixed+1
			return err
		}
		if has(func(p piece) bool { return p.kind == dialect.Image || p.kind == dialect.Audio }) {
			media++
		}
		owner := owners[table.places[r.Session]]
		prompted[owner] = true
		return c.add(r, outlines, owner, count == 1)
	})
	warnf := func(format string, args ...any) { c.warnings = append(c.warnings, fmt.Sprintf(format, args...)) }
	if fixed > 0 {
		warnf("The copies of %s are the same as the original, which has no text to make them differ: only audio or images, or a body of no known API. An engine that caches those serves them faster than new ones.", english.Plural(fixed, "request", ""))
	}
	if media > 0 {
		warnf("The copies of %s have the original's images or audio, which an engine may cache apart from the text.", english.Plural(media, "request", ""))
	}
	if count == 1 && len(prompted) > 0 {
		warnf("The source is one session, so its copies are taken to share its tools and system prompt, where it shows them, and nothing else.")
	} else if same := len(prompted) - c.shared.Owners(); 10*same > len(prompted) {
		warnf("In %d of %s, every prompt is also another session's, so their copies share all of it too and hit the prefix cache.", same, english.Plural(len(prompted), "session", ""))
	} else if gain := c.shared.SharedMisses(); len(table.sessions) == t.length && count >= 20 && gain > 0.05 {
		warnf("Each session of the source is one request, so copies share all that any two requests did. If those were turns of one conversation, the cached share is up to %.0f points above what new users would give.", 100*gain)
	}
	return c, err
}

// add notes a request's prompts. A session that is alone has nobody to show what
// others would share with it, so that is taken to be its preambles.
func (c *copier) add(r *Request, outlines []outline, owner int, alone bool) error {
	var again func() ([]uint64, error)
	// To read a whole batch again for each of its prompts would take too long.
	if len(outlines) == 1 {
		target, header, body := r.Target, r.Header, r.Body
		again = func() ([]uint64, error) {
			outlines, err := outlinesOf(&Request{Fields{Target: target, Header: header}, body})
			if err != nil {
				return nil, err
			}
			return outlines[0].hashes, nil
		}
	}
	for _, o := range outlines {
		if alone {
			if err := c.shared.Add(o.hashes[:o.preamble], prefix.Everyone, again); err != nil {
				return err
			}
		}
		if err := c.shared.Add(o.hashes, owner, again); err != nil {
			return err
		}
	}
	return nil
}

// copyOf returns copy n of r, where 0 is the original. Its body is made when it is
// asked for.
func (c *copier) copyOf(original *Request, n int) *Request {
	r := *original
	if n == 0 {
		return &r
	}
	suffix := copyMark + strconv.Itoa(c.lastCopy+n)
	r.rename(func(id string) string { return id + suffix })
	// An error comes again when the body is read.
	if digest, _ := r.Body.Digest(); r.Body == nil || c.fixed[digest] {
		return &r
	}
	h := fnv.New64a()
	h.Write([]byte(r.Session))
	mark, b := h.Sum64(), original.Body
	r.Body = &Body{form: b.form, generated: b.generated, expand: b.expand, load: func() ([]byte, error) { return c.marked(original, mark) }}
	if capture.HeaderValue(r.Header, "Content-Encoding") != "" {
		r.Header = content.PlainHeader(r.Header)
	}
	return &r
}

const (
	// Three words are three tokens, and some 700 million marks.
	markWords = 3
	// A salt takes the place of the first four tokens of a synthetic prompt.
	generatedMarkWords = markWords + 4
)

var words = sync.OnceValue(func() *shape.Filler { return shape.NewFiller(nil) })

// marked returns what a trace would hold of the body of a copy of r.
func (c *copier) marked(r *Request, mark uint64) ([]byte, error) {
	data, err := r.Body.load()
	if err != nil {
		return nil, err
	}
	switch r.Body.form {
	case Filled:
		f, err := parseFiller(data)
		if err != nil {
			return nil, err
		}
		hashes := f.outline().hashes
		for i := c.shared.Shared(hashes); i < len(hashes); i++ {
			if i < len(f.HashIDs) {
				f.HashIDs[i] = mixID(f.HashIDs[i], mark)
			} else {
				f.Seed = mixID(f.Seed, mark)
			}
		}
		return strictjson.Marshal(f)
	case Shaped:
		s, err := shape.Parse(data)
		if err != nil {
			return nil, err
		}
		for _, o := range shapeOutlines(s) {
			for _, hash := range o.slots[c.shared.Shared(o.hashes):] {
				*hash = max(1, prefix.Chain(*hash, mark)>>16)
			}
		}
		return s.JSON(), nil
	}
	plain, length := r.open(data), markWords
	if r.Body.generated {
		length = generatedMarkWords
	}
	return plain.Dialect.Mark(plain.Body, strings.TrimSpace(string(words().Append(nil, mark, length))), func(prompt dialect.Request) (places []dialect.Place) {
		for _, o := range exactOutlines(prompt) {
			places = append(places, o.markPlaces(prompt, c.shared.Shared(o.hashes))...)
		}
		return places
	}), plain.Err
}
