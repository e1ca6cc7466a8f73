package socket

import "sync"

// maxTried is the most plain text that a tryWrite encrypts, and so bounds what
// is held for a peer that has stopped reading.
const maxTried = 8 << 10

// secured is the transport of TLS. It adds a write that cannot wait, which
// crypto/tls lacks and without which no Loop could forward to it.
type secured struct {
	records recordWriter
	// owed is how much plain text the last tryWrite encrypted but did not report
	// as written, because its records are not all sent.
	owed int
	portable
}

// A recordWriter is the connection that crypto/tls writes its records to. A
// reader writes too, to answer a key update or to send an alert.
type recordWriter struct {
	mu     sync.Mutex // held for as long as a write waits
	trying bool       // keep what does not fit, in place of waiting
	unsent []byte
	transport
}

func (w *recordWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.trying {
		n := 0
		if w.unsent == nil {
			n = w.tryWrite(p)
		}
		w.unsent = append(w.unsent, p[n:]...)
		return len(p), nil
	}
	if w.unsent != nil {
		n, err := w.transport.Write(w.unsent)
		if err != nil {
			w.unsent = w.unsent[n:]
			return 0, err
		}
		w.unsent = nil
	}
	if len(p) == 0 {
		return 0, nil
	}
	return w.transport.Write(p)
}

// beginTrying fails while a write waits, as that holds crypto/tls's lock too.
func (w *recordWriter) beginTrying() bool {
	if !w.mu.TryLock() {
		return false
	}
	defer w.mu.Unlock()
	w.trying = w.unsent == nil
	return w.trying
}

func (w *recordWriter) endTrying() (allSent bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trying = false
	return w.unsent == nil
}

func (s *secured) tryWrite(p []byte) int {
	if s.owed > 0 || !s.records.beginTrying() {
		return 0
	}
	// An error comes again with the next write.
	n, _ := s.Conn.Write(p[:min(len(p), maxTried)])
	if !s.records.endTrying() {
		s.owed = n
		return 0
	}
	return n
}

func (s *secured) Write(p []byte) (int, error) {
	owed := min(s.owed, len(p))
	if owed > 0 {
		if _, err := s.records.Write(nil); err != nil {
			return 0, err
		}
		s.owed -= owed
	}
	n, err := s.Conn.Write(p[owed:])
	return owed + n, err
}
