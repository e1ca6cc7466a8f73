package capture

import (
	"os"
	"strings"
	"testing"
)

func openSegmentIn(t *testing.T, dir string) *Segment {
	t.Helper()
	s, err := OpenSegment(glob(t, dir, "*.seg")[0])
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func TestARunThatLosesExchangesIsFiltered(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	writeNumbered(t, w, 0, 5)
	must(t, w.Close())
	firstThree := func(x *Exchange) bool { return x.Number < 3 }
	for name, c := range map[string]struct {
		options  RewriteOptions
		kept     int
		filtered bool
	}{
		"all stay":           {RewriteOptions{}, 5, false},
		"some go":            {RewriteOptions{Keep: firstThree}, 3, true},
		"some go, in a copy": {RewriteOptions{Keep: firstThree, Copy: true}, 3, true},
		"some go elsewhere":  {RewriteOptions{Filtered: true, Copy: true}, 5, true},
	} {
		path, kept, err := openSegmentIn(t, dir).Rewrite(t.Context(), t.TempDir(), c.options)
		must(t, err)
		r := open(t, path)
		wantNumbered(t, r, 0, c.kept)
		if run := r.Runs()[0]; kept != c.kept || run.Filtered != c.filtered || (len(run.Warnings) == 1) != c.filtered {
			t.Errorf("%s: kept %d of the run %+v", name, kept, run)
		}
	}
}

func TestRewriteRefusesAFolderAndDamage(t *testing.T) {
	dir, out := t.TempDir(), t.TempDir()
	w := create(t, dir, WriterOptions{})
	body := noise(1, 100_000)
	w.Write(&Exchange{Start: epoch, Reply: Reply{Body: body}})
	must(t, w.Close())
	if _, err := OpenSegment(dir); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("opening a folder: %v", err)
	}

	// Noise does not compress, so the file holds it as it is.
	path := glob(t, dir, "*.seg")[0]
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, []byte(strings.ReplaceAll(string(data), string(body[100:104]), "oops")), 0o600))
	s := openSegmentIn(t, dir)
	if _, _, err := s.Rewrite(t.Context(), out, RewriteOptions{}); err == nil || len(s.Damage()) != 1 || len(glob(t, out, "*")) > 0 {
		t.Errorf("got %v, with the damage %v and the files %v", err, s.Damage(), glob(t, out, "*"))
	}
}
