package strictjson

import (
	"strings"
	"testing"
)

func TestCount(t *testing.T) {
	for text, want := range map[string][2]int{
		`1`: {0, 0}, `[1,2,3]`: {3, 1}, `[[],[]]`: {4, 2}, `{"a,[":"\",{","b":["\\",2]}`: {4, 2},
	} {
		if c := Count([]byte(text)); [2]int{c.Values, c.Depth} != want {
			t.Errorf("%s has %d values and depth %d, want %v", text, c.Values, c.Depth, want)
		}
	}
}

func TestDensityAllowsForLength(t *testing.T) {
	sparse, dense := Count([]byte(strings.Repeat("1234,", 100))), Count([]byte(strings.Repeat("123,", 100)))
	if sparse.CheckDensity(0) != nil || dense.CheckDensity(20) != nil || dense.CheckDensity(19) == nil {
		t.Error("the limit is not the free values and one for every 5 bytes")
	}
}

// FuzzCounter checks that it does not matter where the text is cut.
func FuzzCounter(f *testing.F) {
	f.Add([]byte(`["\\\",",[1,"\\\\"],"\n,"]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var bytewise Counter
		for i := range data {
			bytewise.Add(data[i : i+1])
		}
		if whole := Count(data); whole != bytewise {
			t.Errorf("whole %+v, byte by byte %+v", whole, bytewise)
		}
	})
}
