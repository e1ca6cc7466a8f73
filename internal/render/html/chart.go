package html

import (
	"slices"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A chart is drawn by charts.js, from its JSON.
type chart struct {
	Title string `json:"title"`
	X     axis   `json:"x"`
	Y     axis   `json:"y"`
	Lines []line `json:"lines"`
	// Breaks are marked on the x axis.
	Breaks []value `json:"breaks,omitempty"`
	Limit  *limit  `json:"limit,omitempty"`
	// Beyond, if set, is the x after which the lines rest on no recording. That side is hatched.
	Beyond *value `json:"beyond,omitempty"`
}

// A limit is a line across a chart. The side that breaks it is shaded.
type limit struct {
	Name string `json:"name"`
	At   value  `json:"at"`
	// Floor says that the values must stay above it, not below.
	Floor bool `json:"floor,omitempty"`
}

// limitOn returns the --goodput limit on a latency, or nil.
func limitOn(figure measure.Figure, limits measure.Limits) *limit {
	if most, ok := limits.Max[figure]; ok {
		return &limit{Name: "limit", At: millis(most)}
	}
	return nil
}

type axis struct {
	Label string `json:"label"`
	Unit  string `json:"unit"`
	Scale scale  `json:"scale,omitempty"`
	// Max is a lower bound on the end of the axis.
	Max value `json:"max,omitempty"`
}

type scale string

const (
	// All charts on the time scale zoom together.
	timeScale scale = "time"
	// On the tail scale 90, 99 and 99.9 are equally far apart.
	tailScale scale = "tail"
	// On the log scale a position is the logarithm to the base 10.
	logScale scale = "log"
)

type line struct {
	Name string `json:"name"`
	// Colour is a variable of page.css.
	Colour string    `json:"colour"`
	Style  lineStyle `json:"style,omitempty"`
	X      []value   `json:"x"`
	Y      []value   `json:"y"`
	// Low and High, if any, bound each Y. They are drawn as a band.
	Low  []value `json:"low,omitempty"`
	High []value `json:"high,omitempty"`
	// Slice, if set, is the width around each X that its Y stands for.
	Slice value `json:"slice,omitempty"`
	// Notes, if any, are shown with each point's values.
	Notes []string `json:"notes,omitempty"`
	// Peaks, if any, hold each slice's worst request, or nil.
	Peaks []*peak `json:"peaks,omitempty"`
}

// A peak is named in its slice's tip, and drawn once the chart is zoomed.
type peak struct {
	ID string `json:"id"`
	X  value  `json:"x"`
	Y  value  `json:"y"`
}

type lineStyle string

const (
	solid  lineStyle = ""
	dashed lineStyle = "dashed"
	dots   lineStyle = "dots"
	marked lineStyle = "marked"
)

const (
	firstColour   = "first"
	secondColour  = "second"
	thirdColour   = "left"
	failureColour = "bad"
)

// A value is written with no more digits than a chart can show.
type value measure.Number

func (v value) MarshalJSON() ([]byte, error) {
	if !measure.Number(v).Known() {
		return []byte("null"), nil
	}
	return strconv.AppendFloat(nil, float64(v), 'g', 7, 64), nil
}

func seconds(d time.Duration) value { return value(d.Seconds()) }
func millis(d time.Duration) value  { return value(measure.Milliseconds(d)) }

func (l *line) add(x value, y measure.Number) { l.X, l.Y = append(l.X, x), append(l.Y, value(y)) }

func (c chart) withoutEmptyLines() chart {
	c.Lines = slices.DeleteFunc(c.Lines, func(l line) bool {
		return !slices.ContainsFunc(l.Y, func(y value) bool { return measure.Number(y).Known() })
	})
	return c
}
