package arrival

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

func times(t *testing.T, p Pattern, n int) []time.Duration {
	t.Helper()
	seq, err := p.Times(t.Context(), n)
	if err != nil {
		t.Fatal(err)
	}
	return slices.Collect(seq)
}

// The expected times are in microseconds, from NumPy 2.5: numpy.random.seed, then
// the running sums of numpy.random.gamma(b, 1/(rate*b)), stretched unless ramped.
func TestTimesAreNumPys(t *testing.T) {
	for _, c := range []struct {
		pattern Pattern
		want    [5]int64
	}{
		{Pattern{Rate: 10}, [5]int64{79307, 204457, 296453, 50255830, 100000000}},
		{Pattern{Rate: 10, Burstiness: 1}, [5]int64{79307, 204457, 296453, 50255830, 100000000}},
		{Pattern{Rate: 10, Burstiness: 0.3, Seed: 7}, [5]int64{65, 22308, 26643, 55252773, 100000000}},
		{Pattern{Rate: 10, Burstiness: 4.5, Seed: 42}, [5]int64{114391, 198924, 279458, 49033551, 100000000}},
		{Pattern{Rate: 2, EndRate: 20, Ramp: Linear, Seed: 3}, [5]int64{400141, 1010397, 1179238, 88406777, 122713526}},
		{Pattern{Rate: 2, EndRate: 20, Ramp: Exponential, Seed: 3}, [5]int64{400141, 1014478, 1185570, 140201008, 188116981}},
	} {
		all := times(t, c.pattern, 1000)
		var got [5]int64
		for i, index := range []int{0, 1, 2, 499, 999} {
			got[i] = all[index].Microseconds()
		}
		if got != c.want {
			t.Errorf("%+v: got %v, want %v", c.pattern, got, c.want)
		}
	}
}

func TestTimesWithoutChance(t *testing.T) {
	const ms = time.Millisecond
	for pattern, want := range map[Pattern][]time.Duration{
		{}:                                 {0, 0, 0},
		{Rate: math.Inf(1)}:                {0, 0, 0},
		{Rate: 4, Burstiness: math.Inf(1)}: {250 * ms, 500 * ms, 750 * ms},
		{Rate: 1, EndRate: 4, Ramp: Exponential, Burstiness: math.Inf(1)}: {1000 * ms, 1500 * ms, 1750 * ms},
	} {
		if got := times(t, pattern, 3); !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", pattern, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		pattern Pattern
		want    string
	}{
		{Pattern{Rate: -1}, "rate must be above 0"},
		{Pattern{Rate: math.NaN()}, "rate must be above 0"},
		{Pattern{Rate: 1, Burstiness: -1}, "burstiness must be above 0"},
		{Pattern{Rate: 1, Burstiness: 1e-12}, "too small"},
		{Pattern{Rate: 1e-12}, "more than 20 years"},
		{Pattern{Rate: 5, EndRate: 1, Ramp: Linear}, "no lower"},
		{Pattern{Rate: 1, EndRate: 5, Ramp: "cubic"}, "neither linear"},
	} {
		if _, err := c.pattern.Times(t.Context(), 10); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.pattern, err, c.want)
		}
	}
}
