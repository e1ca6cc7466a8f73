package html

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/render"
)

// wideColumns is the most columns that fit a phone. There, table.css lays out
// each row of a wider table as a card.
const wideColumns = 3

type table struct {
	Head []string
	Rows []row
	// Sortable lets table.js order the rows by any column.
	Sortable bool
	// Scrolls keeps a long table within a box of its own.
	Scrolls bool
}

type row struct {
	Tone  tone
	Cells []cell
}

type cell struct {
	Text string
	// Hint is shown in small letters below the text.
	Hint string
	Tone tone
	// Copy adds a button that copies the text.
	Copy bool
	// Wraps lets a long text from outside break anywhere, which a number must not.
	Wraps bool
	// Indent says how deep the row lies below those before it.
	Indent int
	// Bars draw a timeline in the cell.
	Bars []bar
}

// newTable takes rows of which the first has the headings.
func newTable(rows [][]string) table {
	if len(rows) == 0 {
		return table{}
	}
	t := table{Head: rows[0]}
	for _, texts := range rows[1:] {
		t.add(texts...)
	}
	return t
}

// add appends a row, and returns it for marking.
func (t *table) add(texts ...string) *row {
	var r row
	for _, text := range texts {
		// render indents a part of the row above by two spaces.
		trimmed := strings.TrimLeft(text, " ")
		r.Cells = append(r.Cells, cell{Text: trimmed, Indent: min((len(text)-len(trimmed))/2, maxIndent)})
	}
	t.Rows = append(t.Rows, r)
	return &t.Rows[len(t.Rows)-1]
}

// extend appends cells to the last row.
func (t *table) extend(cells ...cell) {
	last := &t.Rows[len(t.Rows)-1]
	last.Cells = append(last.Cells, cells...)
}

// Wide reports whether the table has more columns than fit a phone.
func (t table) Wide() bool { return len(t.Head) > wideColumns }

// verdictSecond moves the last column, which has the verdicts, next to the first,
// which has what they are about.
func (t table) verdictSecond() table {
	t.Head = lastToSecond(t.Head)
	for i, r := range t.Rows {
		t.Rows[i].Cells = lastToSecond(r.Cells)
	}
	return t
}

func lastToSecond[T any](all []T) []T {
	last := len(all) - 1
	return slices.Concat(all[:1], all[last:], all[1:last])
}

// withoutEmptyColumns leaves out the columns in which no row has any text.
func (t table) withoutEmptyColumns() table {
	for i := len(t.Head) - 1; i >= 0; i-- {
		if slices.ContainsFunc(t.Rows, func(r row) bool { return r.Cells[i].Text != "" }) {
			continue
		}
		t.Head = slices.Delete(t.Head, i, i+1)
		for j, r := range t.Rows {
			t.Rows[j].Cells = slices.Delete(r.Cells, i, i+1)
		}
	}
	return t
}

// tableSection shows a table that the terminal has too. Its rows may be named by a
// label or a model, of any length.
func tableSection(s render.Section) section {
	t := newTable(s.Rows)
	for _, r := range t.Rows {
		r.Cells[0].Wraps = true
	}
	return section{Title: s.Title, Table: t}
}

// notedSection is tableSection with the notes too.
func notedSection(s render.Section) section {
	noted := tableSection(s)
	noted.Notes = s.Notes
	return noted
}
