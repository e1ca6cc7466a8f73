package recent

import "testing"

func TestForgetsOnlyWhatIsNotUsed(t *testing.T) {
	m := Map[int, int]{Limit: 100}
	for i := range 3 * m.Limit {
		m.Put(i, i)
		if _, ok := m.Get(0); !ok {
			t.Fatalf("forgot what is in use after %d", i)
		}
	}
	if _, ok := m.Get(1); ok {
		t.Error("still holds the oldest")
	}
}
