package measure

import (
	"math"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const (
	// exactValues is how many values a Distribution keeps before it turns to a
	// histogram.
	exactValues = 1_000_000
	// histogramRange is the longest time that a histogram tells apart.
	histogramRange = 30 * 24 * time.Hour
)

// A Distribution collects durations and gives their statistics in milliseconds,
// each Absent while it is empty. The zero value is ready to use. Reading one
// may reorder it, so it is not safe for concurrent use.
type Distribution struct {
	// Exact is how many values are kept as they are; 0 means a million. Past that,
	// percentiles are within 0.1%.
	Exact int

	count    int
	min, max time.Duration
	// The sums are of distances from the first value, which keeps a small spread
	// around a large mean from being lost to rounding.
	first        time.Duration
	sum, squares float64

	values    []time.Duration
	sorted    bool
	histogram *hdrhistogram.Histogram
}

// Add adds values, which must not be negative.
func (d *Distribution) Add(values ...time.Duration) {
	if len(values) == 0 {
		return
	}
	if d.count == 0 {
		d.first, d.min = values[0], values[0]
		if d.Exact == 0 {
			d.Exact = exactValues
		}
	}
	d.count += len(values)
	low, high, sum, squares := d.min, d.max, 0.0, 0.0
	for _, v := range values {
		low, high = min(low, v), max(high, v)
		distance := float64(v - d.first)
		sum += distance
		squares += distance * distance
	}
	d.min, d.max, d.sum, d.squares = low, high, d.sum+sum, d.squares+squares

	if d.count <= d.Exact {
		// One last step of growth leaves no trail of ever larger copies.
		if d.count > cap(d.values) && d.count > exactValues/16 {
			d.values = append(make([]time.Duration, 0, d.Exact), d.values...)
		}
		d.values, d.sorted = append(d.values, values...), false
		return
	}
	if d.histogram == nil {
		d.toHistogram(d.values)
	}
	d.record(values)
}

func (d *Distribution) toHistogram(values []time.Duration) {
	d.histogram, d.values = hdrhistogram.New(1, int64(histogramRange), 3), nil
	d.record(values)
}

func (d *Distribution) record(values []time.Duration) {
	for _, v := range values {
		// The only error is a value out of range.
		_ = d.histogram.RecordValue(int64(min(max(v, 0), histogramRange)))
	}
}

// clone returns a copy that keeps at most exact values as they are.
func (d *Distribution) clone(exact int) *Distribution {
	c := *d
	c.Exact, c.values = exact, nil
	switch {
	case d.histogram != nil:
		c.histogram = hdrhistogram.Import(d.histogram.Export())
	case d.count > exact:
		c.toHistogram(d.values)
	default:
		c.values = slices.Clone(d.values)
	}
	return &c
}

// Count is the number of values.
func (d *Distribution) Count() int {
	if d == nil { // a figure that a summary lacks
		return 0
	}
	return d.count
}

// Mean is the arithmetic mean.
func (d *Distribution) Mean() Number {
	if d.Count() == 0 {
		return Absent
	}
	return (Number(d.first) + Ratio(d.sum, float64(d.count))) / Number(time.Millisecond)
}

// Std is the standard deviation in its population form.
func (d *Distribution) Std() Number {
	if d.Count() == 0 {
		return Absent
	}
	n := float64(d.count)
	return Number(math.Sqrt(max(d.squares/n-d.sum/n*d.sum/n, 0))) / Number(time.Millisecond)
}

// Median is the 50th percentile.
func (d *Distribution) Median() Number { return d.Percentile(50) }

// Max is the largest value.
func (d *Distribution) Max() Number { return d.Percentile(100) }

// Percentile interpolates linearly between the two nearest ranks, as NumPy
// does. p is from 0 to 100.
func (d *Distribution) Percentile(p float64) Number {
	if d.Count() == 0 {
		return Absent
	}
	rank, fraction := math.Modf(float64(d.count-1) * p / 100)
	below, above := d.rank(int(rank)), d.rank(int(rank)+1)
	return (Number(below) + Number(fraction)*Number(above-below)) / Number(time.Millisecond)
}

// rank returns the value at an index of the sorted values, or at the nearer
// end if the index is outside them.
func (d *Distribution) rank(index int) time.Duration {
	switch {
	case index <= 0:
		return d.min
	case index >= d.count-1:
		return d.max
	case d.histogram != nil:
		// The histogram rounds the share to a count of values.
		v := d.histogram.ValueAtPercentile(100 * float64(index+1) / float64(d.count))
		return min(max(time.Duration(v), d.min), d.max)
	}
	if !d.sorted {
		sortDurations(d.values, d.min, d.max)
		d.sorted = true
	}
	return d.values[index]
}

// sortDurations sorts many values by radix, several times as fast as slices.Sort.
func sortDurations(values []time.Duration, least, most time.Duration) {
	const bits, digits = 11, 1 << 11
	if len(values) < digits {
		slices.Sort(values)
		return
	}
	from, to := values, make([]time.Duration, len(values))
	for shift := 0; uint64(most-least)>>shift > 0; shift += bits {
		var places [digits]int
		for _, v := range from {
			places[uint64(v-least)>>shift%digits]++
		}
		place := 0
		for digit, count := range places {
			places[digit], place = place, place+count
		}
		for _, v := range from {
			digit := uint64(v-least) >> shift % digits
			to[places[digit]] = v
			places[digit]++
		}
		from, to = to, from
	}
	copy(values, from)
}
