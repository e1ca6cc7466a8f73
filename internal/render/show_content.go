package render

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// What is kept at each end of a long prompt, of one of its turns, and of an answer.
const (
	firstTurns, lastTurns = 2, 4
	turnLines             = 6
	answerLines           = 15
)

const shapeOnly = "not kept: the capture is shape-only"

// An unparsed stands in for a request or a reply that has no turns or choices to show.
// note says why, and raw is the body if that is text.
type unparsed struct{ note, raw string }

func unread(note string, data []byte) unparsed {
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return unparsed{note, string(data)}
	}
	return unparsed{note: humanize.Bytes(uint64(len(data))) + " that are not text"}
}

func promptOf(x *capture.Exchange) (r dialect.Request, _ unparsed) {
	switch {
	case x.Request.Shape != nil:
		return r, unparsed{note: shapeOnly}
	case x.Lost.RequestBody:
		return r, unparsed{note: "lost"}
	case x.Request.Body == nil && x.Request.Size > 0:
		return r, unparsed{note: "not kept"}
	case len(x.Request.Body) == 0:
		return r, unparsed{note: "none"}
	}
	request := content.RequestOf(x)
	r, err := request.Prompt()
	switch {
	case request.Err != nil:
		return r, unparsed{note: "cannot be read: " + request.Err.Error()}
	case err != nil || len(r.Turns) == 0:
		return r, unread("the body as it was sent", request.Body)
	}
	return r, unparsed{}
}

// choicesOf also has the output of a reply that failed part-way.
func choicesOf(x *capture.Exchange) ([]dialect.Choice, unparsed) {
	switch {
	case x.Lost.ReplyBody:
		return nil, unparsed{note: "lost"}
	case x.Reply.Body == nil && x.Request.Shape != nil:
		return nil, unparsed{note: shapeOnly}
	case x.Reply.Body == nil && x.Reply.Size > 0:
		return nil, unparsed{note: "not kept"}
	case len(x.Reply.Body) == 0:
		return nil, unparsed{note: "none"}
	}
	if _, choices := content.Choices(x); slices.ContainsFunc(choices, hasOutput) {
		return choices, unparsed{}
	}
	return nil, unread("the body as it came", content.Open(nil, x.Reply.Header, x.Reply.Body).Body)
}

func hasOutput(c dialect.Choice) bool { return c.Text != "" || c.Reasoning != "" || len(c.Calls) > 0 }

// partText is a part's text, or a description of what is none.
func partText(p dialect.Part) string {
	switch p.Kind {
	case dialect.TokenIDs:
		return fmt.Sprint(p.IDs)
	case dialect.Image, dialect.Audio:
		if data := p.Media(); data != nil {
			return humanize.Bytes(uint64(len(data)))
		}
	}
	return p.Text
}

func (p *page) prompt(x *capture.Exchange, full bool) {
	r, b := promptOf(x)
	p.body("Prompt", b, full)
	if r.Tools != "" {
		var names []string
		for _, tool := range gjson.Parse(r.Tools).Array() {
			names = append(names, cmp.Or(tool.Get("function.name").Str, tool.Get("name").Str, tool.Get("type").Str))
		}
		if full {
			p.quote("tools", r.Tools, 0, full)
		} else {
			p.quote("tools", strings.Join(names, ", "), turnLines, full)
		}
	}
	if r.Stateful {
		p.printf("  [the earlier turns are stored by the engine]\n")
	}
	for i, turn := range r.Turns {
		if left := len(r.Turns) - firstTurns - lastTurns; !full && left > 1 && i >= firstTurns && i < firstTurns+left {
			if i == firstTurns {
				p.printf("  [%d more turns; --full prints them]\n", left)
			}
			continue
		}
		for _, part := range turn.Parts {
			kind := string(part.Kind)
			if part.Kind == dialect.Text && turn.Role != "" {
				kind = ""
			}
			p.quote(joinPresent(" ", turn.Role, kind, part.Name), partText(part), turnLines, full)
		}
	}
}

func (p *page) answer(x *capture.Exchange, full bool) {
	choices, b := choicesOf(x)
	p.body("Answer", b, full)
	for i, c := range choices {
		choice := ""
		if len(choices) > 1 {
			choice = fmt.Sprintf("choice %d ", i)
		}
		if c.Reasoning != "" {
			p.quote(choice+"reasoning", c.Reasoning, turnLines, full)
		}
		if c.Text != "" {
			p.quote(choice+"text", c.Text, answerLines, full)
		}
		for _, call := range c.Calls {
			p.quote(choice+"call "+call.Name, call.Arguments, answerLines, full)
		}
		if !hasOutput(c) {
			p.printf("  [%sno text]\n", choice)
		}
	}
	for _, check := range failedChecks(x) {
		p.printf("  [malformed: %s]\n", check)
	}
}

func failedChecks(x *capture.Exchange) []answer.Check {
	return append([]answer.Check{}, new(answer.Checker).Check(answer.Of(x)).Failed...)
}

func (p *page) body(title string, b unparsed, full bool) {
	p.printf("\n%s\n", joinPresent(" ", title+":", PlainWarning(b.note)))
	p.quote("", b.raw, answerLines, full)
}

// quote sets text from outside behind a bar, and breaks its lines before a terminal
// would, so that none can pass for ours. Unless full, it keeps so many at each end.
func (p *page) quote(heading, text string, keep int, full bool) {
	const bar, columns = "  | ", 80
	if heading != "" {
		p.printf("  %s\n", Plain(heading, messageLength))
	}
	var lines []string
	for line := range strings.Lines(Printable(strings.NewReplacer("\r\n", "\n", "\t", "    ").Replace(text))) {
		for rest, more := strings.TrimSuffix(line, "\n"), true; more; more = rest != "" {
			piece, _ := cutLine(rest, columns-len(bar))
			lines, rest = append(lines, strings.TrimRight(bar+piece, " ")), rest[len(piece):]
		}
	}
	if left := len(lines) - 2*keep; !full && left > 1 {
		lines[keep] = fmt.Sprintf("  [%s; --full prints them]", english.Plural(left, "more line", ""))
		lines = append(lines[:keep+1], lines[keep+left:]...)
	}
	for _, line := range lines {
		p.printf("%s\n", line)
	}
}

func (b unparsed) object() Object { return Object{{"note", OrNull(b.note)}, {"body", OrNull(b.raw)}} }

func promptObject(x *capture.Exchange) Object {
	r, b := promptOf(x)
	turns := objects(r.Turns, func(t dialect.Turn) Object {
		return Object{{"role", OrNull(t.Role)}, {"parts", objects(t.Parts, func(p dialect.Part) Object {
			return Object{{"kind", p.Kind}, {"name", OrNull(p.Name)}, {"text", partText(p)}}
		})}}
	})
	return append(Object{{"turns", turns}, {"tools", OrNull(r.Tools)}}, b.object()...)
}

func answerObject(x *capture.Exchange) Object {
	choices, b := choicesOf(x)
	list := objects(choices, func(c dialect.Choice) Object {
		calls := objects(c.Calls, func(call dialect.ToolCall) Object { return Object{{"name", call.Name}, {"arguments", call.Arguments}} })
		return Object{{"text", c.Text}, {"reasoning", OrNull(c.Reasoning)}, {"calls", calls}, {"finish_reason", OrNull(c.FinishReason)}}
	})
	return append(Object{{"choices", list}, {"malformed", failedChecks(x)}}, b.object()...)
}
