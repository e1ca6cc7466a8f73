package job

import "github.com/tokentape/tokentape/capture"

// Runs returns the capture's runs. A proxy that is alive continues, as it does in
// its sealed segments, so no warning says that it may have died. A replay that is
// still sending does not: its figures are only a part of its load.
func (c *Capture) Runs() []capture.Run {
	runs := c.Reader.Runs()
	for i, run := range runs {
		if run.Kind == capture.ProxyRun && run.Ended.IsZero() && !run.Continues {
			runs[i].Continues = c.Writing(run.ID)
		}
	}
	return runs
}
