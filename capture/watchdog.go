package capture

import "time"

// hangTimeout is far more than a commit takes on a busy disk.
const hangTimeout = 5 * time.Second

// A watchdog tells of a step of the committer that does not return, which the
// committer cannot do itself. Only the committer calls its methods.
type watchdog struct {
	writer *Writer
	// timer is nil between steps, and reported is closed once it has fired.
	timer    *time.Timer
	reported chan struct{}
	began    time.Time
}

// restart ends the present step, if any, and begins the next.
func (d *watchdog) restart() {
	d.stop()
	w, reported := d.writer, make(chan struct{})
	d.began, d.reported = time.Now(), reported
	d.timer = time.AfterFunc(hangTimeout, func() {
		defer close(reported)
		d.setHung(true)
		w.options.Log.Error().Str("folder", w.dir).Msg("the capture's disk does not answer: exchanges wait in memory")
	})
}

func (d *watchdog) stop() {
	if d.timer != nil && !d.timer.Stop() {
		<-d.reported
		d.setHung(false)
		d.writer.options.Log.Info().Str("folder", d.writer.dir).Stringer("after", time.Since(d.began).Round(time.Second)).
			Msg("the capture's disk answers again")
	}
	d.timer = nil
}

func (d *watchdog) setHung(hung bool) {
	d.writer.mu.Lock()
	defer d.writer.mu.Unlock()
	d.writer.hung = hung
}
