package proxy

import (
	"bytes"
	"strings"
	"testing"
)

func TestHeadsThatFasthttpWouldRefuseAreRelayed(t *testing.T) {
	r := start(t, Options{})
	client, engine := r.open(post("/", "first"))
	r.pass(engine, client, plainOK)
	for _, c := range []struct{ host, lines string }{
		{"a", "Trailer: X-Forwarded-For\r\n"},
		{"a", "TRAILER: Authorization, , Content-Type\r\ntrailer: X-Real-Ip\r\nTrailer-Like: x\r\n"},
		{"a", "Content-Type: application/json\r\ncontent-type: application/json; charset=utf-8\r\n"},
		{"a%41", ""},
		{"[v1.a]", ""},
	} {
		request := "POST /x HTTP/1.1\r\nHost: {host}\r\n" + c.lines + "Transfer-Encoding: chunked\r\n\r\n" + chunk("a") + "0\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n"
		client.Send(strings.Replace(request, "{host}", c.host, 1))
		engine.Expect(r.atEngine(request))
		r.pass(engine, client, plainOK)
	}
}

func FuzzDisguise(f *testing.F) {
	f.Add([]byte("A: b\r\nTrailer: c\r\ncontent-type: d\r\n\r\n"), uint8(0))
	f.Add([]byte("trailer: c\r\n\r\n"), uint8(200))
	f.Fuzz(func(t *testing.T, header []byte, piece uint8) {
		const line = "trailer / HTTP/1.1\r\n"
		var d disguise
		head := append([]byte(line), header...)
		for p := head; len(p) > 0; p = p[min(len(p), int(piece)+1):] {
			d.apply(p[:min(len(p), int(piece)+1)])
		}
		if bytes.Contains(head, []byte("\nTrailer:")) {
			t.Errorf("fasthttp would see %q", head)
		}
		if d.undo(head[len(line):]); string(head) != line+string(header) {
			t.Errorf("%q became %q", header, head)
		}
	})
}
