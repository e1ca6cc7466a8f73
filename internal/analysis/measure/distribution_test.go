package measure

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var checkedPercentiles = []float64{0, 1, 25, 50, 90, 99, 99.9, 100}

func logNormal(seed uint64, n int) []time.Duration {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]time.Duration, n)
	for i := range values {
		values[i] = time.Duration(math.Exp(2*random.NormFloat64()) * 2e7)
	}
	return values
}

func near(t *testing.T, what string, got Number, want, share float64) {
	t.Helper()
	if !(math.Abs(float64(got)-want) <= share*want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestStatisticsEqualNumPys(t *testing.T) {
	var samples [][]time.Duration
	for _, n := range []int{1, 2, 3, 10, 101, 5000} {
		samples = append(samples, logNormal(uint64(n), n))
	}
	input, err := json.Marshal([]any{samples, checkedPercentiles})
	if err != nil {
		t.Fatal(err)
	}
	python := exec.Command(testenv.Python(t), "-c", `
import json, sys, numpy
samples, ps = json.load(sys.stdin)
print(json.dumps([[v.mean(), v.std(), *numpy.percentile(v, ps)] for v in (numpy.array(s) / 1e6 for s in samples)]))`)
	python.Stdin = bytes.NewReader(input)
	printed, err := python.Output()
	var want [][]float64
	if err != nil || json.Unmarshal(printed, &want) != nil {
		t.Fatalf("python: %v: %s", err, printed)
	}
	for i, values := range samples {
		var d Distribution
		d.Add(values...)
		near(t, "mean", d.Mean(), want[i][0], 1e-9)
		near(t, "std", d.Std(), want[i][1], 1e-9)
		for j, p := range checkedPercentiles {
			near(t, "percentile", d.Percentile(p), want[i][2+j], 1e-9)
		}
	}
}

func TestHistogramIsWithinATenthOfAPercent(t *testing.T) {
	exact, histogram := Distribution{}, Distribution{Exact: 100}
	for _, v := range append(logNormal(1, 20_000), 0, 0) {
		exact.Add(v)
		histogram.Add(v)
	}
	if histogram.values != nil || exact.histogram != nil {
		t.Fatal("the test compares a thing with itself")
	}
	for _, p := range checkedPercentiles {
		near(t, "percentile", histogram.Percentile(p), float64(exact.Percentile(p)), 0.001)
	}
	near(t, "mean", histogram.Mean(), float64(exact.Mean()), 0)
}

func TestSmallSpreadAroundALargeMean(t *testing.T) {
	var d Distribution
	d.Add(time.Hour-time.Microsecond, time.Hour+time.Microsecond)
	near(t, "std", d.Std(), 0.001, 1e-9)
}

func TestEmptyDistributionIsAbsent(t *testing.T) {
	var d Distribution
	got, err := json.Marshal([]Number{d.Mean(), d.Std(), d.Median(), d.Max()})
	if err != nil || string(got) != "[null,null,null,null]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestSortDurations(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 0))
	for _, spread := range []int64{1, 2, 1 << 11, 1<<11 + 1, 1 << 30, 1 << 62} {
		values := make([]time.Duration, 10_000)
		for i := range values {
			values[i] = time.Duration(1e9 + random.Int64N(spread))
		}
		want := slices.Sorted(slices.Values(values))
		if sortDurations(values, want[0], want[len(want)-1]); !slices.Equal(values, want) {
			t.Errorf("values within %d ns of each other are not sorted", spread)
		}
	}
}

func TestACloneGoesItsOwnWay(t *testing.T) {
	for _, count := range []int{5, 50, 500} {
		d := Distribution{Exact: 100}
		for i := range count {
			d.Add(time.Duration(i) * time.Millisecond)
		}
		c := d.clone(10)
		d.Add(slices.Repeat([]time.Duration{time.Hour}, count)...)
		c.Add(time.Duration(count) * time.Millisecond)
		near(t, "median", c.Median(), float64(count)/2, 0.002*float64(count))
		near(t, "mean", c.Mean(), float64(count)/2, 1e-9)
	}
}
