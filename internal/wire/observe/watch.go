package observe

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Watcher follows a reply as it arrives, for a sender that has to act on it. The
// recorder's own decoding comes too late for that.
type Watcher struct {
	decoder  *dialect.Decoder
	inflater *content.Inflater
	// opaque says that any bytes have to count as work.
	opaque bool
	worked bool
}

// Watch begins to follow the reply to r. Header is raw lines. The Watcher must be closed.
func Watch(r *Request, status int, header []byte) *Watcher {
	head := capture.Reply{Status: status}
	head.Header, _ = allowedHeader(header, replyHeaders)
	w := &Watcher{decoder: r.dialect().NewWatcher(&head)}
	if !content.Plain(head.Header) {
		if w.decoder.Streamed() {
			w.inflater, _ = content.NewInflater(head.Header, w.decode)
		}
		w.opaque = w.inflater == nil
	}
	return w
}

func (w *Watcher) decode(p []byte) error {
	w.worked = w.decoder.Feed(p).Work || w.worked
	return nil
}

// Feed takes the next bytes of the body, and reports whether they were more than pings.
func (w *Watcher) Feed(p []byte) bool {
	switch w.worked = false; {
	case w.opaque:
	case w.inflater != nil:
		w.opaque = w.inflater.Feed(p) != nil
	default:
		_ = w.decode(p)
	}
	return w.worked || w.opaque
}

// Done reports whether the API's last frame has come.
func (w *Watcher) Done() bool { return w.decoder.Closed() }

// Close frees the Watcher, which may be nil.
func (w *Watcher) Close() {
	if w != nil && w.inflater != nil {
		_ = w.inflater.Close() // the recorder tells whether the reply was whole
	}
}
