package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/api/content"
)

const (
	// maxIndent keeps a long chain of side calls from pushing the figures off the screen.
	maxIndent  = 8
	gistLength = 30
)

func (p *page) tree(s *Shown) {
	began, failed, run := s.Tree[0].Start, 0, s.Tree[0].Run
	for _, n := range s.Tree {
		if measure.Failed(n.Exchange) {
			failed++
		}
	}
	// An ending of an id will do where only one run has it.
	oneRun := !slices.ContainsFunc(s.Tree, func(n session.Node) bool { return n.Run != run })
	name := func(n session.Node) string {
		if oneRun {
			return "/" + strconv.FormatUint(n.Number, 10)
		}
		return plainID(n.ID())
	}
	facts := [][]string{
		{"Started", began.Local().Format(clockLayout)},
		{"Requests", fmt.Sprintf("%d, of which %d failed", len(s.Tree), failed)},
		{"Lasted", fmt.Sprintf("%s s, with a request open for %s s", Seconds(s.Times.Time), Seconds(s.Times.Wait))},
	}
	if oneRun {
		facts = append(facts, []string{"Run", plainID(run)})
	}
	p.printf("Session %s\n\n%s", plainID(s.Session), Columns(facts))

	rows := [][]string{{"Request", "Link", "Gap (s)", "At (s)", "TTFT (ms)", "Took (ms)", "In", "Out", "Reply"}}
	for _, n := range s.Tree {
		id, link, gap := strings.Repeat("  ", min(n.Depth, maxIndent))+name(n), string(n.Kind), ""
		if n.ID() == s.Marked {
			id += " *"
		}
		if n.Kind != session.First {
			gap = Seconds(n.Wait)
		}
		for _, i := range n.After {
			if n.Kind == session.Join && (s.Tree[i].Depth != n.Depth || i != n.After[0]) {
				link += " " + name(s.Tree[i])
			}
		}
		rows = append(rows, []string{
			id, Plain(link, messageLength), gap, Seconds(n.Start.Sub(began)), Decimal(latencyOf(n.Exchange, measure.FigureTTFT), 1),
			milliseconds(measure.End(n.Exchange)), countCell(n.Usage.Input), countCell(n.Usage.Output), gist(n.Exchange),
		})
	}
	p.section(Section{Rows: rows})
}

func countCell(c capture.Count) string {
	switch c.Source {
	case "":
		return absent
	case capture.Estimated:
		return "~" + strconv.Itoa(c.Tokens)
	}
	return strconv.Itoa(c.Tokens)
}

// gist says in a few words what came back.
func gist(x *capture.Exchange) string {
	if x.Outcome != capture.OK {
		return PlainName(outcomeWords(x))
	}
	switch reply := content.Answer(x); {
	case len(reply.Calls) > 0:
		return "calls " + Plain(english.WordSeries(reply.Calls, "and"), gistLength)
	case strings.TrimSpace(reply.Text) != "":
		return `"` + Plain(strings.TrimSpace(reply.Text), gistLength) + `"`
	}
	return PlainName(x.Reply.FinishReason)
}

func (o *Object) addTree(s *Shown) {
	o.Set("session", s.Session)
	o.Set("session_ms", measure.Milliseconds(s.Times.Time))
	o.Set("session_wait_ms", measure.Milliseconds(s.Times.Wait))
	o.Set("tree", objects(s.Tree, func(n session.Node) Object {
		after, gap := []string{}, measure.Absent
		for _, i := range n.After {
			after, gap = append(after, s.Tree[i].ID()), measure.Milliseconds(n.Wait)
		}
		node := shownObject(n.Exchange, s.Session)
		node.InsertAfter("id", Field{"depth", n.Depth}, Field{"link", n.Kind}, Field{"after", after}, Field{"gap_ms", gap})
		return node
	}))
}
