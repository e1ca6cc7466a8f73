package testenv

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestWithCleansUpAndTellsWhatIsMissing(t *testing.T) {
	var dir string
	var order []int
	err := With(func(t T) error {
		dir = t.TempDir()
		t.Cleanup(func() { order = append(order, 1) })
		t.Cleanup(func() { order = append(order, 2) })
		Program(t, "no-such-program")
		order = append(order, 3)
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "no-such-program") {
		t.Errorf("the error is %v", err)
	}
	if _, err := os.Stat(dir); err == nil || !slices.Equal(order, []int{2, 1}) {
		t.Errorf("the folder gives %v, and the order is %v", err, order)
	}
}
