package html

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure/series"
	"github.com/tokentape/tokentape/internal/render"
)

// A waterfall is drawn by waterfall.js, from its JSON.
type waterfall struct {
	Rows []waterfallRow `json:"rows"`
}

// The times of a row are milliseconds from its start.
type waterfallRow struct {
	ID       string          `json:"id"`
	Model    string          `json:"model"`
	Prompt   string          `json:"prompt,omitempty"`
	Outcome  capture.Outcome `json:"outcome"`
	HeldBack bool            `json:"heldBack,omitempty"`
	Start    float64         `json:"start"` // seconds on the time axis
	End      value           `json:"end"`
	Events   int             `json:"events"`
	Ticks    []value         `json:"ticks"`
	Stalls   [][3]value      `json:"stalls"` // from, length, events before
}

func waterfallSection(s *series.Series) section {
	out := section{Title: "Requests and their chunks"}
	if len(s.Rows) == 0 {
		return out
	}
	if slices.ContainsFunc(s.Buckets, func(b series.Bucket) bool { return b.Events > 0 }) {
		out.Note = fmt.Sprintf("%d of %s stalled: the output paused for %v or more. ", s.Stalled, requests(s.Exchanges), s.Stall.Round(time.Millisecond))
	} else {
		out.Note = "No output was streamed, so each bar is the wait for a whole reply. "
	}
	if len(s.Rows) < s.Exchanges {
		out.Note += fmt.Sprintf("%d are drawn: an even sample, the slowest, the longest stalls and the first failures. ", len(s.Rows))
	}
	out.Note += "Drag a box to zoom."
	out.Waterfall = &waterfall{}
	for _, r := range s.Rows {
		row := waterfallRow{
			ID: render.PlainName(r.ID), Model: render.PlainName(r.Model), Prompt: promptTokens(r.Prompt),
			Outcome: r.Outcome, HeldBack: r.HeldBack,
			Start: r.Start.Round(time.Microsecond).Seconds(), End: millis(r.End), Events: r.Events,
			Ticks: []value{}, Stalls: [][3]value{},
		}
		for _, at := range r.Ticks {
			row.Ticks = append(row.Ticks, millis(at.Round(100*time.Microsecond)))
		}
		for _, stall := range r.Stalls {
			row.Stalls = append(row.Stalls, [3]value{millis(stall.From), millis(stall.Length), value(stall.After)})
		}
		out.Waterfall.Rows = append(out.Waterfall.Rows, row)
	}
	return out
}

// promptTokens is empty if the length is not known.
func promptTokens(c capture.Count) string {
	text := english.Plural(c.Tokens, "token", "")
	switch c.Source {
	case "":
		return ""
	case capture.Estimated:
		return "about " + text
	}
	return text
}
