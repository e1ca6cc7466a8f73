package socket

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/wire/socket/sockettest"
)

func TestTryWriteUnderTLSNeitherWaitsNorRepeats(t *testing.T) {
	c, peer := kind{tls: true}.connect(t)
	var want strings.Builder
	var rest []byte
	for i := 0; len(rest) == 0; i++ {
		piece := []byte(strings.Repeat(fmt.Sprint(i, " "), 500))
		want.Write(piece)
		rest = piece[c.TryWrite(piece):]
		if i == 0 && len(rest) > 0 {
			t.Fatal("an empty socket did not take a piece")
		}
	}
	if n := c.TryWrite(rest); n != 0 {
		t.Fatalf("%d bytes overtook those that wait", n)
	}
	wrote := make(chan error)
	go func() {
		defer c.CloseWrite()
		_ = c.Write(rest[:1])
		wrote <- c.Write(append(rest[1:], "end"...))
	}()
	got := make([]byte, want.Len()+3)
	if _, err := io.ReadFull(peer.In, got); err != nil || string(got) != want.String()+"end" {
		t.Errorf("the bytes arrived changed (%v)", err)
	}
	if err := <-wrote; err != nil {
		t.Error(err)
	}
	peer.ExpectEnd()
}

// A reader that answers a key update can be stuck in such a write, with
// crypto/tls's lock, while the Loop has a chunk for the same connection.
func TestTryWriteUnderTLSDoesNotQueueBehindAWaitingWrite(t *testing.T) {
	c, _ := kind{tls: true}.connect(t)
	s := c.top.(*secured)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = s.records.Write(make([]byte, 32<<20))
	}()
	sockettest.Eventually(t, "the write waits", c.Filled)
	if n := c.TryWrite([]byte("x")); n != 0 {
		t.Error("a full socket took a byte")
	}
	c.Shutdown()
	<-ended
}
