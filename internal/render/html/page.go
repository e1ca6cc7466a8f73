// Package html writes figures as one page that needs no network.
//
// Each kind of result, such as a [Report], fills a page with tiles and sections of
// tables and charts. The one template, page.html, writes it with the styles and the
// scripts that draw the charts inside.
package html

import (
	_ "embed"
	"html/template"
	"io"

	"github.com/tokentape/tokentape/internal/render"
	"github.com/tokentape/tokentape/internal/version"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
	//go:embed table.css
	tableStyle string
	//go:embed table.js
	tableScript string
	//go:embed plot.js
	plotScript string
	//go:embed charts.js
	chartsScript string
	//go:embed waterfall.js
	waterfallScript string

	// The template escapes every value, so what clients and engines wrote stays text.
	pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(style + tableStyle) },
		"script":  func() template.JS { return template.JS(plotScript + chartsScript + waterfallScript + tableScript) },
		"version": func() string { return version.Number },
		"plain":   render.PlainWarning, // also bounds the size of the page
	}).Parse(pageSource))
)

// A tone colours a verdict, a row or a cell.
type tone string

const (
	good     tone = "good"
	doubtful tone = "doubtful"
	bad      tone = "bad"
)

type page struct {
	Kind     string
	Subject  string
	Facts    []fact
	Tone     tone
	Verdict  string
	Reasons  []string
	Warnings []string
	Tiles    []tile
	Sections []section
}

// A fact says what the page is of. One without a Value is not shown.
type fact struct{ Label, Value string }

type tile struct{ Label, Value, Unit string }

type section struct {
	Title, Note string
	// Notes are findings, which make a section even without a table.
	Notes  []string
	Charts []chart
	Table  table
	// The first row of Diff has its headings.
	Diff      []render.DiffRow
	Waterfall *waterfall
}

// add leaves out the charts that have nothing to draw, and then an empty section.
func (p *page) add(sections ...section) {
	for _, s := range sections {
		var charts []chart
		for _, c := range s.Charts {
			if c = c.withoutEmptyLines(); len(c.Lines) > 0 {
				charts = append(charts, c)
			}
		}
		if s.Charts = charts; len(s.Charts) > 0 || len(s.Table.Rows)+len(s.Notes) > 0 || len(s.Diff) > 1 || s.Waterfall != nil {
			p.Sections = append(p.Sections, s)
		}
	}
}

func (p *page) write(w io.Writer) error { return pageTemplate.Execute(w, p) }
