package http1

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
)

// follow feeds wire to a body in pieces of the given size.
func follow(b Body, wire []byte, piece int) (data []byte, used int, done bool, err error) {
	for used < len(wire) && !b.Done() && err == nil {
		var part []byte
		var n int
		part, n, err = b.Next(wire[used:min(used+piece, len(wire))])
		data, used = append(data, part...), used+n
	}
	return data, used, b.Done(), err
}

var chunked = Framing{Chunked: true}

func TestBodyEndsWhereItsFramingSays(t *testing.T) {
	for _, c := range []struct {
		framing    Framing
		wire, data string
	}{
		{Framing{Length: -1}, "", ""},
		{Framing{Length: 5}, "hello", "hello"},
		{chunked, "0\r\n\r\n", ""},
		{chunked, "5\r\nhello\r\n00A\r\n, 0\r\n\r\n!!!\r\n0\r\n\r\n", "hello, 0\r\n\r\n!!!"},
		{chunked, "1 ;a=\"b c\"\r\nx\r\n0;last\r\nX-Sum: 1\r\nY:\r\n\r\n", "x"},
	} {
		for piece := 1; piece <= len(c.wire)+4; piece++ {
			data, used, done, err := follow(c.framing.Body(), []byte(c.wire+"NEXT"), piece)
			if string(data) != c.data || used != len(c.wire) || !done || err != nil {
				t.Errorf("%q in pieces of %d: data %q, used %d, done %v, error %v", c.wire, piece, data, used, done, err)
			}
		}
	}
}

var badChunks = []string{
	"\r\n", "zz\r\n", "-1\r\n", "+1\r\n", "0x1\r\n", " 1\r\n", "1 1\r\n", "1\nx", "1;a\nx", "1\rx",
	"1\r\nxx", "1\r\nx\n", "1\r\nx\r\r", "8000000000000000\r\n", "10000000000000001\r\n",
	"0\r\n\n", "0\r\nGET / HTTP/1.1\r\n\r\n", "0\r\nA: b\n\r\n", "0\r\n folded: x\r\n\r\n",
	"1;" + strings.Repeat("e", maxSizeLine), strings.Repeat("0", maxSizeLine+1),
	"0\r\n" + strings.Repeat("A: b\r\n", MaxHead/6+1),
}

func TestBadChunksAreRefused(t *testing.T) {
	for _, wire := range badChunks {
		if _, _, _, err := follow(chunked.Body(), []byte(wire), len(wire)); err == nil {
			t.Errorf("%.40q was accepted", wire)
		}
	}
}

func TestChunksOfTheStandardLibraryComeBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var wire, want bytes.Buffer
		chunks := httputil.NewChunkedWriter(&wire)
		for range random.IntN(20) {
			fmt.Fprint(io.MultiWriter(chunks, &want), strings.Repeat("0\r\n", 1+random.IntN(3000)))
		}
		chunks.Close()
		wire.WriteString("\r\n")
		data, used, done, err := follow(chunked.Body(), wire.Bytes(), 1+random.IntN(5000))
		if !bytes.Equal(data, want.Bytes()) || used != wire.Len() || !done || err != nil {
			t.Fatalf("%d of %d bytes, done %v, error %v", len(data), want.Len(), done, err)
		}
	}
}

func FuzzChunks(f *testing.F) {
	f.Add([]byte("5\r\nhello\r\n1;x=y\r\n!\r\n0\r\nA: b\r\n\r\nNEXT"), uint8(3))
	for _, wire := range badChunks[:19] {
		f.Add([]byte(wire), uint8(0))
	}
	f.Fuzz(func(t *testing.T, wire []byte, piece uint8) {
		data, used, done, err := follow(chunked.Body(), wire, len(wire))
		data2, used2, done2, err2 := follow(chunked.Body(), wire, int(piece)+1)
		if !bytes.Equal(data, data2) || used != used2 || done != done2 || (err == nil) != (err2 == nil) {
			t.Fatalf("whole: %q %d %v %v; in pieces: %q %d %v %v", data, used, done, err, data2, used2, done2, err2)
		}
		// Where net/http accepts the body too, the two must see the same bytes.
		theirs, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(wire)))
		if done && err == nil && !bytes.Equal(data, theirs) {
			t.Fatalf("got %q, net/http %q", data, theirs)
		}
	})
}

func scan(wire []byte, piece int) (used int, done bool) {
	var s HeadScanner
	for used < len(wire) && !done {
		var n int
		n, done = s.Scan(wire[used:min(used+piece, len(wire))])
		used += n
	}
	return used, done
}

func TestHeadEndsAtItsEmptyLine(t *testing.T) {
	for _, head := range []string{"A\r\n\r\n", "A\r\nB: c\r\n\r\n", "\r\n\r\nA\r\n\r\n", "A\nB: c\n\n"} {
		for piece := 1; piece < len(head)+6; piece++ {
			if used, done := scan([]byte(head+"x\r\n\r\n"), piece); used != len(head) || !done {
				t.Errorf("%q in pieces of %d: used %d, done %v", head, piece, used, done)
			}
		}
	}
}

func TestFraming(t *testing.T) {
	for header, want := range map[string]Framing{
		"":                         {Length: -1},
		"content-LENGTH:  12 \r\n": {Length: 12},
		"Content-Length: 1\r\nContent-Length: 1\r\n":                {Length: 1},
		"Transfer-Encoding: Chunked\r\nConnection: x, Close\r\n":    {Length: -1, Chunked: true, Close: true},
		"Connection: keep-alive, Upgrade\r\nUpgrade: WebSocket\r\n": {Length: -1, KeepAlive: true, WebSocket: true},
		"Upgrade: websocket\r\n":                                    {Length: -1},
	} {
		if got, err := ParseFraming([]byte(header)); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", header, got, err)
		}
	}
}

var badHeads = []string{
	"SSH-2.0-OpenSSH", "HTTP/2 200", "HTTP/1.1 20 OK", "HTTP/1.1 2000", "HTTP/1.1 +20", "HTTP/1.1 200 O\rK",
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked",
	"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked",
	"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2",
	"HTTP/1.1 200 OK\r\nContent-Length: +1",
	"HTTP/1.1 200 OK\r\nContent-Length : 1",
	"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked",
	"HTTP/1.1 200 OK\r\nA: b\r\n c: d",
	"HTTP/1.1 200 OK\r\nA: b\rc",
	"HTTP/1.1 200 OK\r\nno colon",
}

func TestBadHeadsAreRefused(t *testing.T) {
	for _, head := range badHeads {
		if _, err := ParseReplyHead([]byte(head + "\r\n\r\n")); err == nil {
			t.Errorf("%q was accepted", head)
		}
	}
}

func FuzzHead(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\nabc"), uint8(1))
	f.Add([]byte("HTTP/1.1 200\nTransfer-Encoding: chunked\n\n"), uint8(7))
	for _, head := range badHeads {
		f.Add([]byte(head+"\r\n\r\n"), uint8(0))
	}
	f.Fuzz(func(t *testing.T, wire []byte, piece uint8) {
		used, done := scan(wire, len(wire))
		if used2, done2 := scan(wire, int(piece)+1); used != used2 || done != done2 {
			t.Fatalf("whole: %d %v; in pieces: %d %v", used, done, used2, done2)
		}
		ours, err := ParseReplyHead(wire[:used])
		if !done || err != nil {
			return
		}
		theirs, err := http.ReadResponse(bufio.NewReader(bytes.NewReader(wire[:used])), nil)
		if err != nil {
			return
		}
		if ours.Status != theirs.StatusCode ||
			ours.Status == http.StatusOK && (ours.Length != theirs.ContentLength || ours.Chunked != (theirs.TransferEncoding != nil)) {
			t.Fatalf("got %+v, net/http %+v", ours, theirs)
		}
	})
}
