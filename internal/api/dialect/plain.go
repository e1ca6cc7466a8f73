package dialect

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// edge is how much is kept of each end of a body that is too large to hold.
const edge = 4 << 10

// plainBody holds an unstreamed reply or, past a limit, its two ends, where
// engines put the usage.
type plainBody struct {
	start, end []byte
	cut        bool
}

func (b *plainBody) add(p []byte, limit int) {
	if !b.cut {
		if b.start = append(b.start, p...); len(b.start) <= limit {
			return
		}
		p, b.start, b.cut = b.start, append([]byte(nil), b.start[:edge]...), true
	}
	p = p[max(0, len(p)-edge):]
	b.end = append(b.end[:copy(b.end, b.end[max(0, len(b.end)+len(p)-edge):])], p...)
}

// plainLimit is low where the bulk of a body is of no use to us.
func (d *Decoder) plainLimit() int {
	if d.refused || !d.dialect.Generates() {
		return 64 << 10
	}
	return MaxFrame
}

func (d *Decoder) readPlain() {
	body := d.body
	d.body = plainBody{}
	text := strings.TrimSpace(strings.TrimPrefix(view(body.start), string(byteOrderMark)))
	switch {
	case d.refused:
		d.failWithBody(text)
	case d.dialect == nil:
	case body.cut:
		d.readEnds(text, strings.TrimSpace(view(body.end)))
	case d.dialect.text != nil && !beginsObject(text):
		d.dialect.text(d, text)
		d.reply.Closed = true
	case wholeJSON(text):
		read := d.dialect.whole
		if read == nil {
			read = d.dialect.frame
		}
		v := gjson.Parse(text)
		read(d, v)
		if !d.answers.hadOutput && !known(d.usage.input) && !d.failedInWrapper(v) && d.frame == unreadFrame && d.dialect.Generates() {
			d.reply.Unread++
		}
		d.usage.endFrame()
		d.reply.Closed, d.sawBody = true, true
	case text != "":
		// One JSON value that breaks off may be this API's. Anything else is not.
		first, _, _ := strings.Cut(text, "\n")
		d.sawBody = text[0] != '{' && text[0] != '[' || wholeJSON(first)
	}
}

// beginsObject tells JSON, whole or not, from a transcript in plain text.
func beginsObject(s string) bool {
	rest, ok := strings.CutPrefix(strings.TrimPrefix(s, "["), "{")
	rest = strings.TrimSpace(rest)
	return ok && (rest == "}" || strings.HasPrefix(rest, `"`))
}

// wholeJSON allows the NaN and Infinity that Python writes for log probabilities.
func wholeJSON(s string) bool {
	if !strings.HasSuffix(s, "}") && !strings.HasSuffix(s, "]") {
		return false
	}
	return valid(s) || valid(strings.NewReplacer("NaN", "0", "Infinity", "0").Replace(s))
}

// readEnds finds the usage in the ends of a large body. A key in quotes cannot
// be part of a string, where its quotes would be escaped.
func (d *Decoder) readEnds(start, end string) {
	for _, s := range []string{start, end} {
		if i := strings.LastIndex(s, `"usage":`); i >= 0 && strings.Contains(s[i:], "}") {
			d.readUsage(gjson.Get("{"+s[i:], "usage"), allChoices)
		}
		if i := strings.LastIndex(s, `"prompt_eval_count":`); i >= 0 && strings.ContainsAny(s[i:], ",}") {
			d.countInput(countOf(gjson.Get("{"+s[i:], "prompt_eval_count")), capture.Count{})
		}
	}
	d.usage.endFrame()
	d.reply.Partial = d.dialect.Generates()
	d.reply.Closed = strings.HasSuffix(end, "}") || strings.HasSuffix(end, "]")
	d.sawBody = !strings.HasPrefix(start, "{") && !strings.HasPrefix(start, "[")
	d.reply.Unended = !d.sawBody && !d.reply.Closed
}
