package proxy

import (
	"time"

	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// tunnel copies a WebSocket both ways until either side closes.
func tunnel(c *client, engine *upstream.Conn) {
	sock := engine.Socket()
	c.waitUntil(time.Time{})
	done := make(chan struct{})
	go func() {
		defer close(done)
		// After a failed write the engine may still have a close frame to be read.
		for sock.Write(c.in) == nil {
			c.consume(len(c.in))
			if c.fill() != nil {
				engine.Abort()
				return
			}
		}
	}()
	for {
		b, err := sock.Read()
		if err != nil {
			break
		}
		err = c.sock.Write(b.Bytes)
		b.Release()
		if err != nil {
			break
		}
	}
	engine.Abort()
	c.interrupt(done)
}
