package capture

import "testing"

func TestReadableWhileWritten(t *testing.T) {
	dir := t.TempDir()
	w := create(t, dir, WriterOptions{})
	writeNumbered(t, w, 0, 3)
	early := open(t, dir)
	for n := 3; n < 3000; n += 111 {
		writeNumbered(t, w, n, n+111)
	}
	wantNumbered(t, open(t, dir), 0, 3000)
	must(t, w.Close())
	wantNumbered(t, early, 0, 3)
	wantNumbered(t, open(t, dir), 0, 3000)
}
