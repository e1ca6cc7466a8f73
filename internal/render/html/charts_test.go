package html

import (
	_ "embed"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

//go:embed testdata/charts_probe.js
var chartsProbe string

// troubled is 2,000 requests in 200 s, of which
//   - r/9 stalls for 2 s and r/19 fails,
//   - r/301, r/401 ... r/1101 stall for 500 ms after their tenth event,
//   - r/1501 has its first token after 1,700 ms, and
//   - r/1801 to r/1804 fall silent after their fifth event, and time out 3 s later.
func troubled(yield func(*capture.Exchange, error) bool) {
	for x := range traffic(2000, 200*ms, fifty) {
		r := &x.Reply
		delay := func(from int, by time.Duration) {
			for j := from; j < len(r.Events); j++ {
				r.Events[j].At += by
			}
			r.Finish, r.End = r.Finish+by, r.End+by
		}
		switch n := x.Number; {
		case n%100 == 1 && n >= 301 && n <= 1101:
			delay(10, 480*ms)
		case n == 1501:
			delay(0, 1500*ms)
		case n >= 1801 && n <= 1804:
			x.Outcome, r.Events, r.Finish, r.End = capture.Timeout, r.Events[:5], 280*ms, 3280*ms
		}
		if !yield(x, nil) {
			return
		}
	}
}

// chartsOf returns a page with only the charts of some exchanges.
func chartsOf(t *testing.T, exchanges iter.Seq2[*capture.Exchange, error], limits ...string) string {
	t.Helper()
	side := sideOf(t, exchanges)
	side.Summary.Limits, _ = measure.ParseLimits(limits)
	return pageWith(t, sides{side}.sections()...)
}

func pageWith(t *testing.T, sections ...section) string {
	t.Helper()
	var p page
	var text strings.Builder
	p.add(sections...)
	if err := p.write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestChartsInABrowser(t *testing.T) {
	const fall, ttft, gaps = "Waterfall.all[0]", "overTime('Time to first token')", "overTime('Gaps in the output')"
	b, long := newTab(t), chartsOf(t, troubled)
	// row returns the middle of a request's row.
	row := func(id string) float64 {
		return valueIn[float64](b, fmt.Sprintf("-%s.rows.findIndex(r => r.id === %q) - 0.5", fall, id))
	}

	const background = "getComputedStyle(document.body).backgroundColor"
	const blank = "Plot.all.filter(p => painted(p, 'first').length + painted(p, 'second').length === 0).map(titleOf)"

	t.Run("a whole report", func(t *testing.T) {
		b.open(t, reportOf(t, sideOf(t, traffic(40, 200*ms, fifty)), true), 1280)
		b.want("[Plot.all.length, "+blank+", "+background+"]", `[13,[],"rgb(246, 247, 249)"]`)
		b.mouse("Moved", b.spot("Plot.all[0]", 0.5, 100))
		b.wantTip("TTFT: 200 ms")
		b.mouse("Moved", b.spot(fall, 2, -9.5))
		b.wantTip(hostile, "Longest stall: 2,000 ms")
		b.want("painted("+fall+", 'bad').length > 1000", "true")
		b.drag(b.spot(ttft, 1, 100), b.spot(ttft, 3, 100))
		const ranges = "[" + ttft + ", " + fall + "].map(p => p.xs.map(Math.round))"
		b.want(ranges, "[[1,3],[1,3]]")
		b.want(ttft+".canvas.dispatchEvent(new MouseEvent('dblclick')), "+ranges, "[[0,5],[0,5]]")
	})

	t.Run("pointing at a stall", func(t *testing.T) {
		b.open(t, long, 1280)
		for i := range 9 {
			id := fmt.Sprintf("r/%d", 301+100*i)
			at := b.spot(fall, 0.6, row(id))
			b.mouse("Moved", spot{at.X, at.Y + float64(i%3*2-2)})
			b.wantTip(id+"\n", "Longest stall: 500 ms, from 380 ms, after event 10\n")
		}
		b.mouse("Moved", b.spot(fall, 0.6, row("r/501")))
		b.wantTip("Prompt: 601 tokens")
		// The slowest request sticks out of the others as a hair.
		at := b.spot(fall, 2.2, row("r/1501"))
		b.mouse("Moved", spot{at.X, at.Y + 2})
		b.wantTip("r/1501\n")
	})

	t.Run("a click holds the tip to be copied", func(t *testing.T) {
		b.open(t, long, 1280)
		at := b.spot(fall, 0.6, row("r/501"))
		b.drag(at, at)
		onTip := spot{at.X + 30, at.Y + 28}
		b.mouse("Moved", spot{at.X + 8, at.Y + 8})
		b.drag(onTip, onTip)
		b.wantTip("r/501\n")
		b.want("document.activeElement.className", `"tip held"`)
		b.drag(spot{2, 2}, spot{2, 2})
		b.want("tips()", "[]")
	})

	t.Run("zoom", func(t *testing.T) {
		b.open(t, long, 1280)
		b.drag(b.spot(ttft, 145, 500), b.spot(ttft, 155, 500))
		// This is within one slice, and misses its middle.
		b.drag(b.spot(ttft, 150.05, 500), b.spot(ttft, 150.3, 500))
		b.want(ttft+".xs.map(x => x.toFixed(1))[1]", `"150.3"`)
		b.want("Plot.all.filter(p => painted(p, 'first').length + painted(p, 'second').length < 100 && p.x.scale === 'time').map(titleOf)", `["Queue"]`)
		// Above the slice's p99 of 1,595 ms there is only the request itself, at its own time.
		b.want("[...new Set(painted("+ttft+", 'second').filter(([, y]) => y > 1650).map(([x]) => x.toFixed(2)))]", `["150.10"]`)
		b.mouse("Moved", b.spot(ttft, 150.1, 500))
		b.wantTip("Worst: r/1501, 1,700 ms")
		// The waterfall is left with the requests of that time, thick enough to point at.
		b.mouse("Moved", b.spot(fall, 1, row("r/1501")))
		b.wantTip("r/1501\n", "First output: 1,700 ms")
		b.want(fall+".ys[1] - "+fall+".ys[0]", "12")

		b.want(ttft+".zoomOut.click(), "+ttft+".zoom", "null")
		b.drag(b.spot(ttft, 50, 500), b.spot(ttft, -20, 500))
		b.want(ttft+".xs.map(Math.round)", "[0,50]")
	})

	t.Run("streams that time out", func(t *testing.T) {
		b.open(t, long, 1280)
		b.mouse("Moved", b.spot(gaps, 183.6, 100))
		b.wantTip("longest: 3,000 ms", "Worst: r/180")
	})

	t.Run("keyboard", func(t *testing.T) {
		b.open(t, long, 1280)
		b.press("Tab", "Home")
		b.wantTip("p0\nTTFT: 200 ms")
		b.want("Plot.all.at(-2).canvas.focus(), tips()", "[]")
		b.press("End")
		b.wantTip("Prompt length: 999 tokens", "99\n")
		b.press("Tab", "Tab", "ArrowDown", "ArrowDown")
		b.wantTip("r/1\n")
		b.press("PageDown", "PageDown", "PageDown")
		b.wantTip("r/301\n")
		b.press("ArrowUp")
		b.wantTip("r/300\n")
		b.press("+")
		b.want(fall+".xs", "[0,1.64]")
		b.press("Escape")
		b.want("["+fall+".xs, tips()]", "[[0,3.28],[]]")
	})

	t.Run("limits", func(t *testing.T) {
		b.open(t, chartsOf(t, troubled, "ttft:1000"), 1280)
		b.want("[paintedAt("+ttft+", 'bad', 1000) > 400, painted("+gaps+", 'bad').length]", "[true,0]")
		b.mouse("Moved", b.spot(ttft, 150.1, 500))
		b.wantTip("median: 200 ms\n", "p99: 1,595 ms (limit 1,000 ms)")
	})

	comparison := comparisonOf(t, traffic(40, 200*ms, fifty), traffic(40, 4000*ms, fifty))
	t.Run("one scale for both waterfalls", func(t *testing.T) {
		b.open(t, comparison, 1280)
		const ends = "Waterfall.all.map(f => f.xs.map(x => +x.toFixed(1)))"
		b.want(ends, "[[0,8.9],[0,8.9]]")
		b.want(fall+".checkbox.click(), "+ends, "[[0,7],[0,7]]")
		b.drag(b.spot(fall, 1, -5), b.spot(fall, 2, -15))
		b.want(ends, "[[1,2],[1,2]]")
		b.want("Waterfall.all[1].ys.map(Math.round)", "[-15,-5]")
	})

	t.Run("dark", func(t *testing.T) {
		b.open(t, comparison, 1280)
		b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": "dark"}}}, nil)
		b.mouse("Moved", b.spot("Plot.all[0]", 0.5, 100))
		b.wantTip("Base TTFT: 200 ms\nNew TTFT: 4,000 ms")
		b.want("["+blank+", "+background+"]", `[[],"rgb(17, 20, 26)"]`)
	})

	t.Run("paper", func(t *testing.T) {
		b.open(t, comparison, 718) // A4 within its margins
		b.call("Emulation.setEmulatedMedia", params{"media": "print"}, nil)
		// Each height moves the breaks.
		b.want("[1047, 980, 910, 840, 770].flatMap(height => parted(718, height))", "[]")
	})

	t.Run("phone", func(t *testing.T) {
		b.call("Emulation.setTouchEmulationEnabled", params{"enabled": true}, nil)
		b.open(t, comparison, 390)
		b.tap(b.spot(fall, 2, -9.5))
		b.wantTip("r/9\n", "Longest stall: 2,000 ms")
		b.want("[cutOff(), document.documentElement.scrollWidth <= 390]", "[[],true]")
	})
}
